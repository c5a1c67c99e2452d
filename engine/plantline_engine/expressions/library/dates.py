"""Time, always in UTC, so that a result does not depend on where the engine runs."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from ..errors import UnplacedError
from ..values import EPOCH, MILLISECOND, Date, as_number, describe
from .registry import function, method

_PARTS: dict[str, Callable[[datetime], int]] = {
    "FullYear": lambda moment: moment.year,
    "Month": lambda moment: moment.month - 1,
    "Date": lambda moment: moment.day,
    "Day": lambda moment: moment.isoweekday() % 7,
    "Hours": lambda moment: moment.hour,
    "Minutes": lambda moment: moment.minute,
    "Seconds": lambda moment: moment.second,
    "Milliseconds": lambda moment: moment.microsecond // 1000,
}


@function("Date.now")
def now() -> int:
    return time.time_ns() // 1_000_000


@function("Date.parse")
def parse(text: str) -> int:
    # Without the dashes, fromisoformat would take the digits of a timestamp for a date.
    if re.match(r"\s*\d{4}-\d\d-\d\d", text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text.strip().upper())
            return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // MILLISECOND
    raise UnplacedError(f"{describe(text)} is not an ISO 8601 time such as 2025-03-01T14:30:00Z")


@function("Date.UTC")
def from_parts(
    year: int,
    month: int = 0,
    day: int = 1,
    hours: int = 0,
    minutes: int = 0,
    seconds: int = 0,
    milliseconds: int = 0,
) -> int:
    """A part past its range carries over: day 0 is the last of the month before."""
    year, month = divmod(year * 12 + month, 12)
    if not 1 <= year <= 9999:
        raise UnplacedError(f"the year {year} is outside 1 to 9999")
    days = (datetime(year, month + 1, 1, tzinfo=UTC) - EPOCH).days + day - 1
    return (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000 + milliseconds


@function("new Date")
def new_date(*parts: Any) -> Date:
    if not parts:
        return Date(now())
    if len(parts) == 1 and isinstance(parts[0], str):
        return Date(parse(parts[0]))
    if len(parts) > 7:
        raise UnplacedError("a date has 7 parts at most, from the year to the milliseconds")
    numbers = []
    for part in parts:
        if (number := as_number(part)) is None:
            raise UnplacedError(f"the value is {describe(part)}, which is not a time")
        numbers.append(int(number))
    return Date(numbers[0] if len(numbers) == 1 else from_parts(*numbers))


@method("getTime", "valueOf")
def get_time(date: Date) -> int:
    return date.time


@method("toISOString", "toJSON")
def to_iso(date: Date) -> str:
    return str(date)


def _add_getter(name: str, read: Callable[[datetime], int]) -> None:
    @method(f"get{name}", f"getUTC{name}")
    def get(date: Date) -> int:
        return read(date.moment)


for _name, _read in _PARTS.items():
    _add_getter(_name, _read)
