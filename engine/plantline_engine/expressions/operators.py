"""The operators in full. Generated code settles common cases itself, and calls these for the rest.

Each takes a `Site` first, which holds the user's words for an error.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from .errors import ExpressionError
from .limits import check_size
from .values import (
    ABSENT,
    NUMBERS,
    Missing,
    Number,
    as_number,
    state,
    to_text,
)


class Site(NamedTuple):
    """One use of an operator, as the user wrote it."""

    symbol: str
    whole: str
    left: str
    right: str = ""

    def number(self, name: str, value: Any) -> Number:
        number = as_number(value)
        if number is None:
            raise ExpressionError(f"{state(name, value)}, so {self.whole} cannot be calculated")
        return number

    def fail(self, problem: str) -> NoReturn:
        raise ExpressionError(f"{self.whole} {problem}") from None


def divide(left: Number, right: Number) -> Number:
    if isinstance(left, int) and isinstance(right, int) and left % right == 0:
        return left // right
    return left / right


def remainder(left: Number, right: Number) -> Number:
    """With the sign of the left side, where Python's has that of the right."""
    magnitude = abs(left) % abs(right)
    return -magnitude if left < 0 else magnitude


def power(base: Number, exponent: Number) -> Number:
    # As floats first: that overflows at once, where integers would grow without end.
    estimate = math.pow(base, exponent)
    if isinstance(base, int) and isinstance(exponent, int) and exponent >= 0:
        exact: int = base**exponent
        return exact
    return estimate


ARITHMETIC: dict[str, Callable[[Number, Number], Number]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "%": remainder,
    "**": power,
}


def calculate(site: Site, left: Any, right: Any) -> Number:
    left, right = site.number(site.left, left), site.number(site.right, right)
    try:
        result = as_number(ARITHMETIC[site.symbol](left, right))
    except ZeroDivisionError:
        site.fail("divides by zero" + ("" if site.right == "0" else f": {site.right} is 0"))
    except OverflowError:
        result = None
    except ValueError:
        site.fail("has no finite result")
    return site.fail("is too large a number") if result is None else result


def add(site: Site, left: Any, right: Any) -> Number | str:
    """`+`, where the expression itself does not show that one side is text."""
    texts = isinstance(left, str), isinstance(right, str)
    if any(texts) and as_number(left) is not None and as_number(right) is not None:
        subject = state(site.left, left) if texts[0] else state(site.right, right)
        raise ExpressionError(
            f"{subject}, so {site.whole} could add or join; "
            "put Number( ) around the text to add, or String( ) to join"
        )
    if all(texts):
        return concatenate(left, right)
    if any(texts):
        for name, value in (site.left, left), (site.right, right):
            if type(value) in ABSENT:
                site.number(name, value)
    return calculate(site, left, right)


def concatenate(*parts: str) -> str:
    check_size(sum(map(len, parts)))
    return "".join(parts)


def interpolate(name: str, value: Any) -> str:
    if type(value) in ABSENT:
        raise ExpressionError(f"{state(name, value)}, so it cannot be put into text")
    return to_text(value)


def sign(site: Site, value: Any) -> Number:
    number = site.number(site.left, value)
    return -number if site.symbol == "-" else number


def _fits_32_bits(word: int) -> bool:
    return -(2**31) <= word < 2**32


def _signed(word: int) -> int:
    return (word + 2**31) % 2**32 - 2**31


BITWISE: dict[str, Callable[[int, int], int]] = {
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
SHIFTS = ("<<", ">>", ">>>")


def combine_bits(site: Site, left: Any, right: Any) -> int:
    """Signed 32 bits as in JavaScript, except that a wider word is not cut."""
    left, right = int(site.number(site.left, left)), int(site.number(site.right, right))
    word = BITWISE[site.symbol](left, right)
    return _signed(word) if _fits_32_bits(left) and _fits_32_bits(right) else word


def invert_bits(site: Site, value: Any) -> int:
    word = int(site.number(site.left, value))
    return _signed(~word) if _fits_32_bits(word) else ~word


def shift_bits(site: Site, left: Any, right: Any) -> int:
    word, count = int(site.number(site.left, left)), int(site.number(site.right, right))
    if count < 0:
        site.fail("shifts by a negative count")
    narrow = _fits_32_bits(word) and count < 32
    if site.symbol == "<<":
        if not narrow:
            site.fail("goes past the 32 bits of <<; multiply by 2 ** n instead")
        return _signed(word << count)
    if site.symbol == ">>":
        return (_signed(word) if narrow else word) >> count
    if word < 0:
        word %= 2**32 if narrow else 2**64
    return word >> count


ORDER: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def compare(site: Site, left: Any, right: Any) -> bool:
    numbers = as_number(left), as_number(right)
    if None not in numbers:
        return ORDER[site.symbol](*numbers)
    if isinstance(left, str) and isinstance(right, str):
        return ORDER[site.symbol](left, right)
    if numbers[0] is None and not (isinstance(left, str) and numbers[1] is None):
        subject, other = state(site.left, left), site.right
    else:
        subject, other = state(site.right, right), site.left
    raise ExpressionError(f"{subject}, so it cannot be compared with {other}")


def type_name(value: Any) -> str:
    if type(value) in NUMBERS:
        return "number"
    if isinstance(value, str):
        return "string"
    if isinstance(value, bool):
        return "boolean"
    return "undefined" if type(value) is Missing else "object"


def same(left: Any, right: Any) -> bool:
    """`===`. Arrays and objects are compared by content: JSON has no identity."""
    if isinstance(left, (list, dict)):
        return _same_content(left, right)
    if left == right:
        return (type(left) is bool) == (type(right) is bool)
    return type(left) is type(right) is Missing


def _same_content(left: Any, right: Any) -> bool:
    pending, seen = [(left, right)], set()
    while pending:
        left, right = pending.pop()
        if not isinstance(left, (list, dict)):
            if not same(left, right):
                return False
        elif left is not right and (id(left), id(right)) not in seen:
            seen.add((id(left), id(right)))
            if isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
                pending += zip(left, right, strict=True)
            elif isinstance(left, dict) and isinstance(right, dict) and left.keys() == right.keys():
                pending += ((value, right[key]) for key, value in left.items())
            else:
                return False
    return True


def alike(left: Any, right: Any) -> bool:
    """`==`. Empty text is not 0."""
    if type(left) in ABSENT or type(right) in ABSENT:
        return type(left) in ABSENT and type(right) in ABSENT
    if type_name(left) == type_name(right):
        return same(left, right)
    left, right = (int(side) if type(side) is bool else as_number(side) for side in (left, right))
    return left is not None and left == right


def has_field(site: Site, key: Any, container: Any) -> bool:
    if isinstance(container, dict):
        return interpolate(site.left, key) in container
    advice = "; use .includes( )" if isinstance(container, (list, str)) else ""
    raise ExpressionError(f"{state(site.right, container)}, but `in` needs an object{advice}")
