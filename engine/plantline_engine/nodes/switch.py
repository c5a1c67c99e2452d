"""A branch with many ways."""

from itertools import islice
from typing import Literal

from pydantic import Field, field_validator

from plantline_engine.expressions import ExpressionError
from plantline_engine.sdk import Context, Name, Routed, Step, Test, fault

DEFAULT = "default"


class Switch(Step):
    """Passes its input on, unchanged, by the port of each case that holds.

    If none holds, the input leaves by the `default` port.
    """

    type = "switch"
    category = "Flow control"
    example = """
        node:
          type: switch
          mode: first
          cases: {hot: $input.value > 85, warm: $input.value > 70}
        input: {value: 71.2}
        result: {value: 71.2}
        ports: [warm]
    """

    cases: dict[Name, Test] = Field(min_length=1, max_length=100)
    """Each port's name and its test, in the order that they are tried."""
    mode: Literal["all", "first"] = "all"
    """Whether every case that holds is taken, or only the first."""

    @field_validator("cases")
    @classmethod
    def _default_is_free(cls, cases: dict[str, Test]) -> dict[str, Test]:
        if DEFAULT in cases:
            raise fault("this port takes what no case does; name the case otherwise", DEFAULT)
        return cases

    @property
    def ports(self) -> tuple[str, ...]:
        return *self.cases, DEFAULT

    @property
    def exclusive(self) -> bool:
        return self.mode == "first" or len(self.cases) == 1

    def run(self, context: Context) -> Routed:
        holding = (port for port in self.cases if self._holds(port, context))
        ports = tuple(islice(holding, 1 if self.mode == "first" else None))
        return Routed(ports or (DEFAULT,), context.input)

    def _holds(self, port: str, context: Context) -> bool:
        try:
            return bool(self.cases[port].evaluate(context))
        except ExpressionError as error:
            raise ExpressionError(f"case '{port}': {error}") from None
