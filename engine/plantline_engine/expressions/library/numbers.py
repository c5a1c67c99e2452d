"""Numbers and Math. Where JavaScript would answer NaN or Infinity, these fail."""

import math
import re
import string
import sys
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from ..errors import UnplacedError
from ..operators import power
from ..values import (
    DECIMAL,
    EXACT,
    LARGEST,
    NUMBERS,
    Number,
    as_number,
    describe,
    number_text,
    whole,
)
from .registry import function, method

CONSTANTS = {
    "Math.PI": math.pi,
    "Math.E": math.e,
    "Math.LN2": math.log(2),
    "Math.LN10": math.log(10),
    "Math.SQRT2": math.sqrt(2),
    "Number.EPSILON": sys.float_info.epsilon,
    "Number.MAX_VALUE": LARGEST,
    "Number.MAX_SAFE_INTEGER": EXACT - 1,
    "Number.MIN_SAFE_INTEGER": 1 - EXACT,
}

_DIGITS = string.digits + string.ascii_lowercase
_MOST_DIGITS = 1024  # of a finite number, in base 2
_HALF_UP = Context(prec=_MOST_DIGITS, rounding=ROUND_HALF_UP)


def _finite(calculate: Callable[..., Number], *arguments: Number) -> Number:
    try:
        result = as_number(calculate(*arguments))
    except (ValueError, OverflowError):
        result = None
    if result is None:
        raise UnplacedError(
            f"there is no finite result for {', '.join(map(number_text, arguments))}"
        )
    return result


def _check_range(name: str, value: int, least: int, most: int) -> None:
    if not least <= value <= most:
        raise UnplacedError(f"the {name} must be from {least} to {most}, not {value}")


@function("Number")
def number(value: Any) -> Number:
    result = int(value) if isinstance(value, bool) else as_number(value)
    if result is None:
        raise UnplacedError(f"the value is {describe(value)}; isNaN( ) tests for that")
    return result


@function("parseFloat", "Number.parseFloat")
def parse_float(text: str) -> Number:
    if re.match(r"\s*[+-]?[0-9]+,[0-9]", text):
        raise UnplacedError(
            f"the comma in {describe(text)} could mark decimals or thousands; replace it first"
        )
    match = re.match(rf"\s*[+-]?{DECIMAL}", text)
    return _leading(text, match and as_number(match[0]))


@function("parseInt", "Number.parseInt")
def parse_int(text: str, radix: int | None = None) -> Number:
    if radix is None:
        radix = 16 if re.match(r"\s*[+-]?0[xX]", text) else 10
    _check_range("radix", radix, 2, 36)
    prefix = "(?:0x)?+" if radix == 16 else ""
    digits = f"[{_DIGITS[:radix]}]{{1,{_MOST_DIGITS}}}+"
    match = re.match(rf"\s*[+-]?{prefix}{digits}(?!{digits})", text, re.IGNORECASE | re.ASCII)
    return _leading(text, match and as_number(int(match[0], radix)))


def _leading(text: str, found: Number | None) -> Number:
    if found is None:
        raise UnplacedError(f"{describe(text)} does not start with a finite number")
    return found


@function("isFinite")
def reads_as_number(value: Any) -> bool:
    return as_number(value) is not None


@function("isNaN")
def is_nan(value: Any) -> bool:
    return as_number(value) is None


@function("Number.isFinite")
def is_number(value: Any) -> bool:
    return type(value) in NUMBERS and reads_as_number(value)


@function("Number.isInteger")
def is_integer(value: Any) -> bool:
    return is_number(value) and value % 1 == 0


@method("toFixed")
def to_fixed(value: Number, decimals: int = 0) -> str:
    _check_range("number of decimals", decimals, 0, 100)
    return f"{_HALF_UP.quantize(Decimal(value), Decimal(f'1e-{decimals}')):f}"


@method("toExponential")
def to_exponential(value: Number, decimals: int) -> str:
    _check_range("number of decimals", decimals, 0, 100)
    rounded = Context(prec=decimals + 1, rounding=ROUND_HALF_UP).create_decimal(Decimal(value))
    return f"{rounded:.{decimals}e}" if value else f"{0:.{decimals}f}e+0"


@method("toPrecision")
def to_precision(value: Number, digits: int) -> str:
    _check_range("number of digits", digits, 1, 100)
    text = to_exponential(value, digits - 1)
    return f"{Decimal(text):f}" if -7 < int(text.partition("e")[2]) < digits else text


@method("toString")
def to_string(value: Number, radix: int = 10) -> str:
    _check_range("radix", radix, 2, 36)
    if radix == 10:
        return number_text(value)
    if value % 1:
        raise UnplacedError(f"only a whole number can be written in base {radix}, not {value}")
    rest, digits = abs(int(value)), ""
    while rest:
        rest, digit = divmod(rest, radix)
        digits = _DIGITS[digit] + digits
    return "-" * (value < 0) + (digits or "0")


@function("Math.round")
def round_(value: Number) -> Number:
    """A half goes up, where Python's would go to the even number."""
    below = math.floor(value)
    return value if value == below else below + (value - below >= 0.5)


@function("Math.abs")
def abs_(value: Number) -> Number:
    return abs(value)


@function("Math.sign")
def sign(value: Number) -> int:
    return (value > 0) - (value < 0)


@function("Math.min")
def min_(first: Number, *more: Number) -> Number:
    return min((first, *more))


@function("Math.max")
def max_(first: Number, *more: Number) -> Number:
    return max((first, *more))


@function("Math.pow")
def pow_(base: Number, exponent: Number) -> Number:
    return _finite(power, base, exponent)


@function("Math.atan2")
def atan2(y: Number, x: Number) -> Number:
    return whole(math.atan2(y, x))


@function("Math.hypot")
def hypot(*sides: Number) -> Number:
    return _finite(math.hypot, *sides)


def _adopt_rounding(rounding: Callable[[Number], int]) -> None:
    @function(f"Math.{rounding.__name__}")
    def rounded(value: Number) -> Number:
        return rounding(value) if value % 1 else value


def _adopt(calculate: Callable[[Number], float]) -> None:
    @function(f"Math.{calculate.__name__}")
    def calculated(value: Number) -> Number:
        return _finite(calculate, value)


for _name in ("floor", "ceil", "trunc"):
    _adopt_rounding(getattr(math, _name))
for _name in (
    "sqrt",
    "cbrt",
    "exp",
    "log",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
):
    _adopt(getattr(math, _name))
