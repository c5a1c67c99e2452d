"""The trigger for times of day and for intervals."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from time import monotonic_ns, time_ns
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from plantline_engine.expressions import has_expression, to_text
from plantline_engine.model.units import parse_zone
from plantline_engine.sdk import Duration, Intake, Json, Pipeline, Skipped, Trigger, between, fault

if TYPE_CHECKING:
    from plantline_engine.nodes._cron import Cron

RECHECK = 5.0
"""The longest sleep, in seconds, between two looks at the wall clock."""
_STEP = 500
"""The wall clock was set, if it gains or loses this many milliseconds between two looks."""
_CORRECTION = 3 * 3600 * 1000
"""A step this large means that the old time was wrong, so nothing that went by it counts."""


@dataclass(frozen=True)
class Interval:
    period: int

    def after(self, instant: int) -> int:
        return instant + self.period

    def due(self, last: int, now: int) -> tuple[int, int]:
        count = max((now - last) // self.period, 0)
        return count, last + count * self.period


def wall_clock() -> int:
    """Milliseconds since 1970, as all instants here are."""
    return time_ns() // 10**6


def _look() -> tuple[int, int]:
    """The time, and its lead over the monotonic clock, which changes only when it is set."""
    now = wall_clock()
    return now, now - monotonic_ns() // 10**6


class ScheduleTrigger(Trigger):
    """Fires at the times of a `cron` expression, or after each `interval`.

    A fire is skipped, and counted, while the run before it is unfinished. The metadata has
    `scheduledAt`, and `catchUp` for a run that makes up for missed fires.

    A time of day that daylight saving repeats fires the first time; one that it leaves out fires
    as the clock jumps. An interval does not drift, and goes on evenly when the clock is set.
    """

    type = "schedule.trigger"
    triggered_by = "schedule"
    answers_callers = True
    example = """
        node: {type: schedule.trigger, cron: "0 6 * * mon-fri", timezone: Europe/Berlin}
        input: null
        result: null
    """

    cron: str | None = Field(default=None, max_length=500)
    """`minute hour day month weekday`, with an optional second first; or a word like `@daily`."""
    timezone: str | None = None
    """The zone of `cron`, like Europe/Berlin; else UTC."""
    interval: Annotated[Duration, between("100ms", "365d")] | None = None
    """The time from one fire to the next, in place of `cron`."""
    missed: Literal["skip", "run_once"] = "skip"
    """For fires that fell while the engine was down: count them, or also run the latest."""
    payload: Json = None
    """The result of each fire, exactly as it is written."""

    @model_validator(mode="after")
    def _can_fire(self) -> Self:
        if self.cron is None and self.interval is None:
            raise fault("say when: set cron, like '0 6 * * *', or interval, like 10s")
        if self.cron is not None and self.interval:
            raise fault("set cron or interval, not both", "interval")
        if self.interval and self.timezone:
            raise fault(
                "an interval has no use for a time zone; for times of day use cron", "timezone"
            )
        if has_expression(to_text(self.payload)):
            raise fault("it takes no {{ }}; compute that in a set node", "payload")
        self.timetable  # noqa: B018
        return self

    @cached_property
    def timetable(self) -> "Cron | Interval":
        if self.interval:
            return Interval(round(self.interval * 1000))
        from plantline_engine.nodes._cron import Cron

        try:
            zone = parse_zone(self.timezone or "UTC")
        except ValueError as error:
            raise fault(str(error), "timezone") from None
        try:
            return Cron(self.cron or "", zone)
        except ValueError as error:
            raise fault(str(error), "cron") from None

    def cautions(self, pipeline: Pipeline) -> Iterator[tuple[str, str]]:
        cron = self.timetable
        if isinstance(cron, Interval):
            return
        if cron.names_day_and_weekday:
            slot, fires = wall_clock(), []
            for _ in range(3):
                slot = cron.after(slot)
                fires.append(f"{datetime.fromtimestamp(slot / 1000, cron.zone):%a %Y-%m-%d %H:%M}")
            yield "cron", f"it fires on the day and also on the weekday: {', '.join(fires)}, ..."
        if cron.names_hours and not self.timezone:
            yield "cron", "its hours are in UTC; set timezone, like Europe/Berlin, or to UTC"

    async def listen(self, intake: Intake) -> None:
        now, lead = _look()
        last = self._resume(intake, now)
        slot = self.timetable.after(last)
        intake.listening()
        while True:
            await asyncio.sleep(min(max(slot - now, 1) / 1000, RECHECK))
            lead_before, (now, lead) = lead, _look()
            if stepped := abs(lead - lead_before) > _STEP:
                if self.interval:
                    last = self._keep(intake, last + lead - lead_before)
                elif now < last - _CORRECTION:
                    last = self._keep(intake, now)
            elif now < slot:
                continue
            count, latest = self.timetable.due(last, now)
            if count and now - latest > _CORRECTION:
                last = self._miss(intake, count, latest)
            elif count:
                if count > 1:
                    intake.skip("missed" if stepped else "busy", count - 1)
                last = self._fire(intake, latest)
            slot = self.timetable.after(last)

    def _resume(self, intake: Intake, now: int) -> int:
        """The instant to go on from, once the fires missed since the last are dealt with."""
        rule = [self.cron, self.timezone, self.interval]
        last: int = intake.state.get("last", now)
        leeway = 0 if self.interval else _CORRECTION
        if not intake.after_downtime or intake.state.get("rule") != rule or last > now + leeway:
            intake.state["rule"] = rule
            return self._keep(intake, now)
        count, latest = self.timetable.due(last, now)
        return self._miss(intake, count, latest) if count else last

    def _miss(self, intake: Intake, count: int, latest: int) -> int:
        catches_up = self.missed == "run_once"
        if count > catches_up:
            intake.skip("missed", count - catches_up)
        return (
            self._fire(intake, latest, catchUp=True) if catches_up else self._keep(intake, latest)
        )

    def _fire(self, intake: Intake, slot: int, **metadata: Json) -> int:
        if intake.busy:
            intake.skip("busy")
        else:
            at = datetime.fromtimestamp(slot / 1000, UTC).isoformat(timespec="milliseconds")
            with suppress(Skipped):
                intake.fire(self.payload, {"scheduledAt": at.replace("+00:00", "Z"), **metadata})
        return self._keep(intake, slot)

    def _keep(self, intake: Intake, last: int) -> int:
        """It commits with the fire, so no instant fires twice, even across a crash."""
        intake.state["last"] = last
        return last
