"""The trigger for runs that a person, or another pipeline, starts."""

from plantline_engine.sdk import Trigger


class ManualTrigger(Trigger):
    """Starts a run from `plantline trigger`, the console or a `call` node.

    The result is the input that was given, or null.
    """

    type = "manual.trigger"
    triggered_by = "manual"
    example = """
        node: {type: manual.trigger}
        input: {part: A7}
        result: {part: A7}
    """
