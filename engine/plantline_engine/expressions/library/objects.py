"""Objects and JSON."""

from typing import Any

import msgspec

from ..errors import UnplacedError
from ..limits import TOO_DEEP
from ..operators import interpolate
from ..values import state, to_json, to_text, truthy
from .registry import Callback, function, method


@function("Boolean")
def boolean(value: Any) -> bool:
    return truthy(value)


@method("toString")
def to_string(value: Any) -> str:
    return to_text(value)


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {str(position): item for position, item in enumerate(value)}
    if not isinstance(value, dict):
        raise UnplacedError(f"{state('the value', value)}, but an object is needed")
    return value


@function("Object.keys")
def keys(value: Any) -> list[Any]:
    return list(_fields(value))


@function("Object.values")
def values(value: Any) -> list[Any]:
    return list(_fields(value).values())


@function("Object.entries")
def entries(value: Any) -> list[Any]:
    return [list(entry) for entry in _fields(value).items()]


@function("Object.fromEntries")
def from_entries(pairs: list[Any]) -> dict[str, Any]:
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise UnplacedError("each item must be a pair, [key, value]")
    return {interpolate("a key", key): value for key, value in pairs}


@function("Object.assign")
def assign(first: dict[str, Any], *more: Any) -> dict[str, Any]:
    merged = dict(first)
    for fields in more:
        merged |= _fields(fields or {})
    return merged


@function("Object.groupBy")
def group_by(items: list[Any], key: Callback) -> dict[str, Any]:
    groups: dict[str, Any] = {}
    for position, item in enumerate(items):
        groups.setdefault(interpolate("a key", key(item, position)), []).append(item)
    return groups


@function("Object.hasOwn")
@method("hasOwnProperty")
def has_own(fields: dict[str, Any], key: str) -> bool:
    return key in fields


@function("JSON.stringify")
def stringify(value: Any, _replacer: None = None, indent: int = 0) -> str:
    return to_json(value, min(max(indent, 0), 10))


@function("JSON.parse")
def parse(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        raise UnplacedError(f"{state('the value', text)}, which is not JSON ({error})") from None
    except RecursionError:
        raise UnplacedError(f"the JSON is {TOO_DEEP}") from None
