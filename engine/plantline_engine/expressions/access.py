"""Reading fields, nodes and spreads. Only keys and positions are ever looked up, no attribute."""

from typing import Any

from .errors import ExpressionError
from .library import METHODS
from .scope import Scope
from .values import ABSENT, Missing, describe, quote, state, to_text


def read_field(parent_name: str, name: str, parent: Any, key: Any) -> Any:
    if type(parent) in ABSENT:
        raise ExpressionError(
            f"{state(parent_name, parent)}, so {name} cannot be read; write ?. if that is expected"
        )
    if type(key) in ABSENT:
        return Missing(name, state("its key", key))
    if isinstance(parent, dict):
        return parent.get(to_text(key), Missing(name))
    if isinstance(parent, (list, str)):
        if key == "length":
            return len(parent)
        if (position := _position(key)) is not None:
            if 0 <= position < len(parent):
                return parent[position]
            return Missing(name, f"the length of {parent_name} is {len(parent)}")
    if isinstance(key, str) and type(parent) in METHODS.get(key, ()):
        raise ExpressionError(f"{name} is a method; write ( ) after it")
    return Missing(name, state(parent_name, parent))


def _position(key: Any) -> int | None:
    if type(key) is int:
        return key
    text = to_text(key)
    return int(text) if text.isdecimal() and len(text) < 20 and str(int(text)) == text else None


def read_node(name: str, scope: Scope, key: Any) -> Any:
    if not isinstance(key, str):
        raise ExpressionError(f"{name} needs the name of a node, but that is {describe(key)}")
    record = scope.node(key)
    return Missing(name, f"the node {quote(key)} has not run") if record is None else record


def items_of(name: str, value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    if isinstance(value, str):
        return list(value)
    raise ExpressionError(f"{state(name, value)}, but an array is needed")


def fields_of(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if not value:  # as in `...(test && {a: 1})`
        return {}
    raise ExpressionError(f"{state(name, value)}, but an object is needed")
