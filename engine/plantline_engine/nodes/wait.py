"""A pause."""

from collections.abc import Iterator

from pydantic import field_validator

from plantline_engine.model.units import format_duration, parse_duration
from plantline_engine.sdk import Context, Json, NodeError, Pipeline, Step, Text

_LONGEST = 86400


def _seconds(text: str) -> float:
    if (seconds := parse_duration(text)) > _LONGEST:
        raise ValueError(f"'{text}' is over 24h, the longest that a run may take")
    return seconds


class Wait(Step):
    """Holds the run for a while, then passes its input on.

    After a restart it waits only for what is left. The time counts toward the run's timeout.
    """

    type = "wait"
    category = "Flow control"
    parks = True
    example = """
        node: {type: wait, duration: 20ms}
        input: {part: A7}
        result: {part: A7}
    """

    duration: Text
    """Like `500ms` or `5m`; a plain number is seconds. It may hold `{{ }}`."""

    @field_validator("duration")
    @classmethod
    def _fixed_duration_is_one(cls, duration: Text) -> Text:
        if duration.constant:
            _seconds(duration.source)
        return duration

    def faults(self, pipeline: Pipeline) -> Iterator[tuple[str, str]]:
        if not self.duration.constant:
            return
        for whose, limit in (("pipeline", pipeline.timeout), ("node", self.timeout)):
            if limit and _seconds(self.duration.source) >= limit:
                timeout = f"the {whose}'s timeout of {format_duration(limit)}"
                yield "duration", f"it cannot end within {timeout}; shorten it or raise that"

    async def run(self, context: Context) -> Json:
        try:
            seconds = _seconds(self.duration.evaluate(context))
        except ValueError as error:
            raise NodeError(f"cannot wait: {error}") from None
        await context.sleep(seconds)
        return context.input
