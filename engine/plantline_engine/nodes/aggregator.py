"""Statistics over windows of runs, from a few running numbers."""

import math
import time
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from plantline_engine.expressions import ExpressionError, to_number
from plantline_engine.expressions.values import Date, whole
from plantline_engine.nodes._keys import MaxKeys, fired_at, key_of
from plantline_engine.sdk import (
    HOLD,
    Context,
    Duration,
    Expression,
    Json,
    NodeError,
    State,
    Step,
    between,
    fault,
)

# Beside the keys' tallies, the state has these, in Unix milliseconds.
_OPEN = "open"  # the start and end of the open time window
_CLOSED = "closed"  # the end of the last one


class _Tally(NamedTuple):
    key: Json
    values: int
    total: float
    least: float
    most: float
    first: float
    last: float

    def plus(self, value: float) -> "_Tally":
        least, most = min(self.least, value), max(self.most, value)
        return _Tally(self.key, self.values + 1, self.total + value, least, most, self.first, value)


class Aggregator(Step):
    """Sums up a number over a count of runs, or over a period of time.

    A run that closes no window ends here. A summary has `count`, `sum`, `avg`, `min`, `max`,
    `first` and `last`; that of a period has its `start` and `end` too. With a `key`, the result is
    an array of summaries, each with its `key`. One that goes on early, because of `max_keys` or
    because the node was removed, has `partial: true`.

    Periods follow the clock in UTC, so `15m` closes on each quarter hour. A value belongs to the
    period in which its trigger fired, however long its run was queued. A period with no values
    gives nothing. One that ends in silence starts a run of its own at this node; in that run
    `$trigger.result` is null.
    """

    type = "aggregator"
    category = "Transforms"
    stateful = True
    top_level_only = True
    example = """
        node: {type: aggregator, value: $input.vibration, count: 3}
        before: [{vibration: 4}, {vibration: 7}]
        input: {vibration: 4}
        result: {count: 3, sum: 15, avg: 5, min: 4, max: 7, first: 4, last: 4}
    """

    value: Expression | None = None
    """The number; else the input. Anything but a number fails the run, and is not counted."""
    count: int | None = Field(default=None, ge=1)
    """A window closes after this many values."""
    every: Annotated[Duration, between("100ms", "30d")] | None = None
    """Instead of `count`: the length of a period."""
    key: Expression | None = None
    """Each value of this has a summary of its own."""
    max_keys: MaxKeys = 1000
    """With one key more, the summary that has been open longest goes on early."""

    @model_validator(mode="after")
    def _one_kind_of_window(self) -> Self:
        if self.count and self.every:
            raise fault("a window has either a count or a period, not both", "every")
        if not (self.count or self.every):
            raise fault("say when a window closes: count: 10, or every: 1m")
        return self

    def run(self, context: Context) -> Json:
        state, (name, key), value = context.state, key_of(self.key, context), self._number(context)
        period = self._period(context, round(self.every * 1000)) if self.every else None
        ended = _OPEN in state and state[_OPEN] != period
        tally = _Tally(key, 0, 0, value, value, value, value)
        if name in state and not ended:
            tally = _Tally(*state[name])
        tally = tally.plus(value)
        if abs(tally.total) > 1e308:
            raise NodeError("the sum has grown past the largest number")

        summaries = self._close_all(state, partial=False) if ended else []
        if period and _OPEN not in state:
            state[_OPEN] = period
        if (
            name not in state
            and len(state) - (_OPEN in state) - (_CLOSED in state) >= self.max_keys
        ):
            oldest = next(other for other in state if other.startswith(":"))
            summaries.append(self._close(state, oldest, partial=True))
        state[name] = tuple(tally)
        if self.count and tally.values >= self.count:
            summaries.append(self._close(state, name, partial=False))
        context.show("counted", tally.values)
        return self._result(summaries)

    def _number(self, context: Context) -> float:
        value = self.value.evaluate(context) if self.value else context.input
        try:
            return to_number(value)
        except ExpressionError as error:
            raise NodeError(
                f"{self.value.source if self.value else 'the input'}: {error}"
            ) from None

    def _period(self, context: Context, length: int) -> list[int]:
        """A value that comes late joins the oldest period that can still take it."""
        state, now = context.state, time.time() * 1000
        opened: list[int] | None = state.get(_OPEN)
        earliest = opened[0] if opened else state.get(_CLOSED, 0)
        at = max(fired_at(context) * 1000, min(earliest, now))  # the clock may have been set back
        if opened and opened[0] <= at < opened[1]:
            return opened
        start = math.floor(at / length) * length
        return [start, start + length]

    def _close(self, state: State, name: str, *, partial: bool) -> Json:
        tally = _Tally(*state.pop(name))
        summary = {} if tally.key is None else {"key": tally.key}
        if period := state.get(_OPEN):
            summary |= {"start": str(Date(period[0])), "end": str(Date(period[1]))}
        summary |= {
            "count": tally.values,
            "sum": whole(tally.total),
            "avg": whole(tally.total / tally.values),
            "min": tally.least,
            "max": tally.most,
            "first": tally.first,
            "last": tally.last,
        }
        return summary | {"partial": True} if partial else summary

    def _close_all(self, state: State, *, partial: bool) -> list[Json]:
        names = sorted(name for name in state if name.startswith(":"))
        summaries = [self._close(state, name, partial=partial) for name in names]
        if period := state.pop(_OPEN, None):
            state[_CLOSED] = period[1]
        return summaries

    def _result(self, summaries: list[Json]) -> Json:
        if not summaries:
            return HOLD
        # Without a key there are several only just after an edit, and none may be lost.
        return summaries if self.key or len(summaries) > 1 else summaries[0]

    def due(self, state: State) -> float | None:
        return state[_OPEN][1] / 1000 if _OPEN in state else None

    def holding(self, state: State) -> int:
        return sum(_Tally(*state[name]).values for name in state if name.startswith(":"))

    def flush(self, context: Context, *, everything: bool) -> Json:
        # By the flush's own place in the queue: values that fired after it are still behind it.
        due = self.due(context.state)
        ended = due is not None and due <= fired_at(context)
        if not (ended or everything):
            return HOLD
        return self._result(self._close_all(context.state, partial=not ended))
