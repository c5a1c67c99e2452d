"""The values of the language: plain JSON, plus a missing field and a date while it runs."""

import re
import sys
from datetime import UTC, datetime, timedelta
from json.encoder import encode_basestring
from math import isfinite
from typing import Any

from .errors import ExpressionError, UnplacedError, shorten
from .limits import MAX_DEPTH, TOO_DEEP, check_size

Number = int | float

# Tested with `type(x) in NUMBERS`, because to isinstance a boolean is an int.
NUMBERS = frozenset({int, float})
EXACT = 2**53  # from here on, floats skip whole numbers
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)

DECIMAL = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_NUMERIC = re.compile(
    rf"(?P<integer>[+-]?[0-9]+)|(?P<float>[+-]?{DECIMAL})"
    r"|(?P<prefixed>0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+)"
)
_LONGEST_NUMBER = 1100

quote = encode_basestring


class Missing:
    """JavaScript's `undefined`. It remembers where it arose, so that an error can say so."""

    __slots__ = ("cause", "field")

    def __init__(self, field: str = "", cause: str = "") -> None:
        self.field = field
        self.cause = cause

    def __bool__(self) -> bool:
        return False


UNDEFINED = Missing()
ABSENT = frozenset({Missing, type(None)})


class Date:
    """An instant in UTC, to the millisecond."""

    __slots__ = ("moment", "time")

    def __init__(self, time: int) -> None:
        try:
            self.moment = EPOCH + time * MILLISECOND
        except OverflowError:
            raise UnplacedError(
                f"{time} ms after 1970 is outside the years 1 to 9999; is it in another unit?"
            ) from None
        self.time = time

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Date) and self.time == other.time

    def __str__(self) -> str:
        return self.moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def truthy(value: Any) -> bool:
    return bool(value) or isinstance(value, (list, dict))


def describe(value: Any) -> str:
    match value:
        case Missing():
            return f"missing ({value.cause})" if value.cause else "missing"
        case None | bool():
            return to_text(value)
        case str():
            return f"the text {shorten(quote(value[:1000]), 40)}" if value else "empty text"
        case float() if not isfinite(value):
            return "not a finite number"
        case int() | float():
            return f"the number {shorten(number_text(value), 40)}"
        case list():
            return "an array"
        case Date():
            return "a date"
    return "an object"


def state(name: str, value: Any) -> str:
    """How an error begins: `$input.value is missing`."""
    if type(value) is Missing:
        name = value.field or name
    return f"{name} is {describe(value)}"


def as_number(value: Any) -> Number | None:
    """The finite number that a value is or spells, if any."""
    if isinstance(value, str):
        value = _read_number(value.strip())
    elif type(value) is Date:
        return value.time
    if type(value) in NUMBERS and abs(value) <= sys.float_info.max:
        return whole(value)
    return None


def _read_number(text: str) -> Number | None:
    match = _NUMERIC.fullmatch(text) if len(text) <= _LONGEST_NUMBER else None
    if not match:
        return None
    if match["float"]:
        return float(text)
    return int(text, 0 if match["prefixed"] else 10)


def whole(number: Number) -> Number:
    """68 for 68.0. A float too large to be exact stays one, or it would gain invented digits."""
    if isinstance(number, float) and number.is_integer() and abs(number) <= EXACT:
        return int(number)
    return number


def to_number(value: Any) -> Number:
    """A number, or text that spells one. Null, empty text and booleans are not numbers."""
    number = as_number(value)
    if number is None:
        raise UnplacedError(f"a number is needed, but the value is {describe(value)}")
    return number


def number_text(number: Number) -> str:
    """A number as JavaScript prints it."""
    number = whole(number)
    text = repr(number)
    if isinstance(number, int):
        return text
    if not isfinite(number):
        raise UnplacedError(f"{text} is not a finite number")
    mantissa, _, exponent = text.partition("e")
    if not exponent:
        return text.removesuffix(".0")
    power = int(exponent)
    if not -7 < power < 21:
        return f"{mantissa}e{power:+}"
    sign, digits = "-" * (number < 0), mantissa.lstrip("-").replace(".", "")
    if power < 0:
        return f"{sign}0.{'0' * (-power - 1)}{digits}"
    return sign + digits.ljust(power + 1, "0")


def to_text(value: Any) -> str:
    """Text as it is, a date in ISO 8601, and anything else as JSON."""
    if type(value) in NUMBERS:
        return number_text(value)
    if isinstance(value, (str, Date)):
        return str(value)
    return to_json(value)


def to_json(value: Any, indent: str = "") -> str:
    return _write(plain(value), indent, "\n" if indent else "")


def _write(value: Any, indent: str, margin: str) -> str:
    if type(value) in NUMBERS:
        return number_text(value)
    if isinstance(value, str):
        return quote(value)
    inner = margin + indent
    if isinstance(value, list):
        brackets, parts = "[]", [_write(item, indent, inner) for item in value]
    elif isinstance(value, dict):
        colon = ": " if indent else ":"
        brackets = "{}"
        parts = [quote(key) + colon + _write(item, indent, inner) for key, item in value.items()]
    else:
        return "null" if value is None else "true" if value else "false"
    if not parts:
        return brackets
    return brackets[0] + inner + f",{inner}".join(parts) + margin + brackets[1]


def plain(value: Any) -> Any:
    """The value as strict JSON within the limits: missing becomes null, and a date its text."""
    if type(value) is float and isfinite(value):
        return value
    return _clean(value, 0, {})[0]


def _clean(value: Any, depth: int, seen: dict[tuple[int, int], tuple[Any, int]]) -> tuple[Any, int]:
    """The plain value, and the least size of its JSON."""
    if isinstance(value, str):
        return value, len(value) + 1
    if value is None or isinstance(value, int) or (isinstance(value, float) and isfinite(value)):
        return value, 2
    if not isinstance(value, (list, dict)):
        return _stand_in(value), 2
    if depth == MAX_DEPTH:
        raise UnplacedError(f"the result is {TOO_DEEP}")
    # An array that holds one array twice, which holds one twice, and so on, is small in memory
    # and vast as JSON. Each is visited once.
    if known := seen.get((id(value), depth)):
        return known
    size = 2 + (sum(map(len, value)) if isinstance(value, dict) else 0)
    items = []
    for item in value.values() if isinstance(value, dict) else value:
        cleaned, item_size = _clean(item, depth + 1, seen)
        items.append(cleaned)
        size += item_size
    check_size(size)
    result = dict(zip(value, items, strict=True)) if isinstance(value, dict) else items
    seen[id(value), depth] = result, size
    return result, size


def _stand_in(value: Any) -> str | None:
    if type(value) is Missing:
        return None
    if type(value) is Date:
        return str(value)
    raise ExpressionError(f"{shorten(repr(value))} is not a value that JSON can hold")
