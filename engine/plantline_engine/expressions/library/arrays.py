"""Arrays. None of these changes the array that it is given."""

from collections.abc import Iterable
from functools import cmp_to_key
from typing import Any

from ..errors import UnplacedError
from ..limits import MAX_DEPTH, check_size
from ..operators import interpolate, same
from ..values import NUMBERS, UNDEFINED, as_number, describe, plain, state, to_number, truthy
from .registry import Callback, function, method

_MOST_GENERATED = 1_000_000
_NOT_GIVEN = object()


@function("Array.isArray")
def is_array(value: Any) -> bool:
    return isinstance(value, list)


@function("Array.from")
def from_(source: Any, transform: Callback | None = None) -> list[Any]:
    if isinstance(source, dict) and "length" in source:
        length = to_number(source["length"])
        if length > _MOST_GENERATED:
            raise UnplacedError(f"the length may be {_MOST_GENERATED:,} at most")
        source = [UNDEFINED] * int(max(length, 0))
    elif not isinstance(source, (list, str)):
        raise UnplacedError(f"{state('the value', source)}, not an array, text or {{length: n}}")
    return [transform(item, at) for at, item in enumerate(source)] if transform else list(source)


@method("at", selects=True)
def at(items: list[Any], position: int) -> Any:
    return items[position] if -len(items) <= position < len(items) else UNDEFINED


@method("slice", selects=True)
def slice_(items: list[Any], start: int = 0, end: int | None = None) -> list[Any]:
    return items[start:end]


def _splice(parts: Iterable[Any]) -> list[Any]:
    """The parts in one array, with those that are arrays opened."""
    result: list[Any] = []
    for part in parts:
        if isinstance(part, list):
            check_size(len(result) + len(part))
            result += part
        else:
            result.append(part)
    return result


@method("concat")
def concat(items: list[Any], *more: Any) -> list[Any]:
    return _splice((items, *more))


@method("flat")
def flat(items: list[Any], depth: int = 1) -> list[Any]:
    if depth > 1:
        plain(items)  # refuses at once what would pass the size limit only after many rounds
    for _ in range(min(depth, MAX_DEPTH)):
        if list not in map(type, items):
            break
        items = _splice(items)
    return items


@method("join")
def join(items: list[Any], separator: str = ",") -> str:
    parts, size = [], -len(separator)
    for position, item in enumerate(items):
        if type(item) is not str:
            item = "" if item is None else interpolate(f"item {position} of the array", item)
        parts.append(item)
        size += len(separator) + len(item)
        check_size(size)
    return separator.join(parts)


@method("reverse", "toReversed", selects=True)
def reverse(items: list[Any]) -> list[Any]:
    return items[::-1]


@method("sort", "toSorted", selects=True)
def sort(items: list[Any], compare: Callback | None = None) -> list[Any]:
    if compare is None:
        kinds = set(map(type, items))
        if not (kinds <= NUMBERS or kinds == {str}):
            raise UnplacedError("without a function, the items must be all numbers or all text")
        return sorted(items)

    def order(left: Any, right: Any) -> Any:
        if (number := as_number(answer := compare(left, right))) is None:
            raise UnplacedError(
                f"the function gave {describe(answer)}, but must give a number, "
                "as (a, b) => a - b does"
            )
        return number

    return sorted(items, key=cmp_to_key(order))


@method("indexOf")
def index_of(items: list[Any], wanted: Any, start: int = 0) -> int:
    return next((at for at in range(len(items))[start:] if same(items[at], wanted)), -1)


@method("lastIndexOf")
def last_index_of(items: list[Any], wanted: Any) -> int:
    return next((at for at in reversed(range(len(items))) if same(items[at], wanted)), -1)


@method("includes")
def includes(items: list[Any], wanted: Any, start: int = 0) -> bool:
    if type(wanted) is str:
        return wanted in items[start:]
    return index_of(items, wanted, start) >= 0


@method("map")
def map_(items: list[Any], transform: Callback) -> list[Any]:
    return [transform(item, at, items) for at, item in enumerate(items)]


@method("flatMap")
def flat_map(items: list[Any], transform: Callback) -> list[Any]:
    return _splice(transform(item, at, items) for at, item in enumerate(items))


@method("filter", selects=True)
def filter_(items: list[Any], test: Callback) -> list[Any]:
    return [item for at, item in enumerate(items) if truthy(test(item, at, items))]


@method("findIndex")
def find_index(items: list[Any], test: Callback) -> int:
    return next((at for at, item in enumerate(items) if truthy(test(item, at, items))), -1)


@method("findLastIndex")
def find_last_index(items: list[Any], test: Callback) -> int:
    return next(
        (at for at in reversed(range(len(items))) if truthy(test(items[at], at, items))), -1
    )


@method("find", selects=True)
def find(items: list[Any], test: Callback) -> Any:
    return UNDEFINED if (found := find_index(items, test)) < 0 else items[found]


@method("findLast", selects=True)
def find_last(items: list[Any], test: Callback) -> Any:
    return UNDEFINED if (found := find_last_index(items, test)) < 0 else items[found]


@method("some")
def some(items: list[Any], test: Callback) -> bool:
    return find_index(items, test) >= 0


@method("every")
def every(items: list[Any], test: Callback) -> bool:
    return all(truthy(test(item, at, items)) for at, item in enumerate(items))


@method("reduce")
def reduce(items: list[Any], combine: Callback, total: Any = _NOT_GIVEN) -> Any:
    remaining = enumerate(items)
    if total is _NOT_GIVEN:
        if not items:
            raise UnplacedError("the array is empty, so reduce needs a value to start from")
        _, total = next(remaining)
    for position, item in remaining:
        total = combine(total, item, position, items)
    return total
