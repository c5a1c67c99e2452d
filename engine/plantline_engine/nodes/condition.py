"""A two-way branch."""

from plantline_engine.sdk import Context, Routed, Step, Test


class Condition(Step):
    """Passes its input on, unchanged, by the `true` or the `false` port."""

    type = "condition"
    category = "Flow control"
    example = """
        node: {type: condition, test: $input.vibration > 4.5}
        input: {vibration: 6.1}
        result: {vibration: 6.1}
        ports: ["true"]
    """

    test: Test
    """What to decide by."""

    @property
    def ports(self) -> tuple[str, ...]:
        return "true", "false"

    def run(self, context: Context) -> Routed:
        return Routed(("true",) if self.test.evaluate(context) else ("false",), context.input)
