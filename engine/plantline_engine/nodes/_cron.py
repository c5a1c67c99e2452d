"""The instants of a cron expression in a time zone, in milliseconds since 1970.

croniter only ever sees wall times with no zone. Daylight saving is worked out here, by the rule of
Unix cron: a job at a fixed time of day fires once on the day of a change, and one with `*` in its
minute or hour follows the clock as it is.
"""

import re
from bisect import bisect_left, bisect_right
from datetime import UTC, datetime
from operator import itemgetter
from zoneinfo import ZoneInfo

from croniter import CroniterBadDateError, CroniterError, croniter

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = {
    "second": "0 to 59",
    "minute": "0 to 59",
    "hour": "0 to 23",
    "day": "1 to 31, or L",
    "month": "1 to 12, or jan to dec",
    "weekday": "0 to 7, or sun to sat",
}
_HOUR, _DAY = 3600, 86400


class Cron:
    def __init__(self, expression: str, zone: ZoneInfo) -> None:
        fields = _MACROS.get(expression.strip().lower(), expression).lower().split()
        if len(fields) not in (5, 6):
            raise ValueError(
                "write 5 fields (minute hour day month weekday), or 6 with the second first, "
                "like '30 6 * * mon-fri'"
            )
        fields = ["0", *fields][-6:]
        self.zone = zone
        try:
            self._cron = _parse(fields)
        except ValueError as error:
            raise _blame(fields) or error from None
        _, minute, hour, day, _, weekday = fields
        self.names_hours = hour != "*"
        self.names_day_and_weekday = not {day, weekday} & {"*", "?"}
        if self.names_day_and_weekday and re.search("#|l", weekday):
            raise ValueError(f"'{weekday}' picks a day of the month already, so make the day *")
        self._fixed_time = "*" not in (minute[0], hour[0])
        self._minutes, self._hours, self._seconds = (
            range(60) if values == ["*"] else list(map(int, values))
            for values in itemgetter(0, 1, 5)(self._cron.expanded)
        )
        try:
            self._next_wall(0)
        except CroniterBadDateError:
            raise ValueError("it never fires, since no year has such a date") from None

    def after(self, instant: int) -> int:
        return self._after(instant // 1000) * 1000

    def due(self, last: int, now: int) -> tuple[int, int]:
        """How many fires fall after `last` and up to `now`, and the latest. It counts by hours."""
        marks = [60 * minute + second for minute in self._minutes for second in self._seconds]
        count, latest, until = 0, last // 1000, now // 1000
        while (slot := self._after(latest)) <= until:
            count, latest = count + 1, slot
            hour, into = divmod((slot + self._offset(slot)) % _DAY, _HOUR)
            first, end = bisect_right(marks, into), bisect_right(marks, into + until - slot)
            if hour in self._hours and end > first:
                count, latest = count + end - first, slot - into + marks[end - 1]
        return count, latest * 1000

    def _after(self, moment: int) -> int:
        while True:
            offset = self._offset(moment + 1)
            slot = self._next_wall(moment + offset) - offset
            if self._fixed_time and self._skips_a_fire(moment + 1):
                return moment + 1
            if slot - moment > 3 * _DAY:  # so that at most one change lies between the two
                moment = slot - 2 * _DAY
            elif self._offset(slot) != offset:
                ahead = range(moment + 1, slot + 1)
                moment += bisect_left(ahead, True, key=lambda s: self._offset(s) != offset)
            elif self._fixed_time and datetime.fromtimestamp(slot, self.zone).fold:
                moment = slot
            else:
                return slot

    def _skips_a_fire(self, moment: int) -> bool:
        """Whether the clock jumps forward at this moment, over a time that matches."""
        before, after = self._offset(moment - 1), self._offset(moment)
        return after > before and self._next_wall(moment - 1 + before) < moment + after

    def _next_wall(self, wall: int) -> int:
        return round(self._cron.get_next(float, datetime.fromtimestamp(wall, UTC)))

    def _offset(self, moment: int) -> int:
        offset = datetime.fromtimestamp(moment, self.zone).utcoffset()
        return round(offset.total_seconds()) if offset else 0


def _parse(fields: list[str]) -> croniter:
    if any(re.match(r"[rh]\b", field) for field in fields):
        raise CroniterError("a random time would change at each restart")
    return croniter(" ".join(fields), 0, second_at_beginning=True)


def _blame(fields: list[str]) -> ValueError | None:
    for n, (name, allowed) in enumerate(_FIELDS.items()):
        try:
            _parse([field if place == n else "*" for place, field in enumerate(fields)])
        except ValueError:
            return ValueError(f"'{fields[n]}' cannot be the {name}, which is {allowed}")
    return None
