"""Structured conditions: groups (`operator`, `conditions`) of tests (`type_id`, `config`)."""

import re
from collections.abc import Callable, Iterator

from plantline_engine.expressions import ExpressionError, Scope, to_number, to_text
from plantline_engine.model.errors import Path, hint
from plantline_engine.model.values import Json

Check = Callable[[Json], bool]
Fault = Callable[..., Exception]

_MISSING = object()


def _same(found: Json, wanted: Json) -> bool:
    """Equal, where a value written as text (`"5"`, `"true"`) also matches what it spells."""
    if isinstance(wanted, str) and isinstance(found, int | float):
        return to_text(found) == wanted
    return bool(found == wanted) and isinstance(found, bool) == isinstance(wanted, bool)


def _contains(found: Json, wanted: Json) -> bool:
    if isinstance(found, list):
        return any(_same(item, wanted) for item in found)
    return isinstance(found, str) and to_text(wanted) in found


_OPERATORS: dict[str, Callable[[Iterator[bool]], bool]] = {
    "always": lambda _: True,
    "never": lambda _: False,
    "and": all,
    "or": any,
    "nor": lambda results: not any(results),
    "xor": lambda results: sum(results) == 1,
}
_TESTS: dict[str, Callable[[Json, Json], bool]] = {
    "key_exists": lambda _found, _: True,
    "equals": _same,
    "key_values": lambda found, wanted: any(_same(found, one) for one in wanted),
    "contains": _contains,
    "starts_with": lambda found, text: isinstance(found, str) and found.startswith(to_text(text)),
    "ends_with": lambda found, text: isinstance(found, str) and found.endswith(to_text(text)),
    "greater_than": lambda found, wanted: to_number(found) > to_number(wanted),
    "less_than": lambda found, wanted: to_number(found) < to_number(wanted),
}
_NUMERIC = ("greater_than", "less_than")


def compile_condition(condition: dict[str, Json], fault: Fault) -> Callable[[Scope], bool]:
    if "operator" not in condition:
        raise fault("a structured condition starts with a group: {operator: and, conditions: [..]}")
    check = _compile(condition, (), fault)
    return lambda scope: check(scope.input)


def _compile(condition: Json, path: Path, fault: Fault) -> Check:
    if isinstance(condition, dict) and "operator" in condition:
        _only(condition, ("operator", "conditions"), path, fault)
        name, parts = str(condition["operator"]), condition.get("conditions") or []
        if name not in _OPERATORS:
            raise fault(f"unknown operator '{name}'{hint(name, _OPERATORS)}", *path, "operator")
        if not isinstance(parts, list) or not (parts or name in ("always", "never")):
            raise fault(f"'{name}' needs a list of conditions", *path)
        combine = _OPERATORS[name]
        checks = [_compile(part, (*path, "conditions", n), fault) for n, part in enumerate(parts)]
        return lambda value: combine(check(value) for check in checks)
    if not isinstance(condition, dict) or not isinstance(condition.get("config"), dict):
        raise fault("a condition is {operator, conditions} or {type_id, config}", *path)
    _only(condition, ("type_id", "config"), path, fault)
    name = str(condition.get("type_id"))
    if name not in _TESTS:
        raise fault(f"unknown test '{name}'{hint(name, _TESTS)}", *path, "type_id")
    return _test(name, condition["config"], (*path, "config"), fault)


def _only(mapping: dict[str, Json], keys: tuple[str, ...], path: Path, fault: Fault) -> None:
    for key in mapping:
        if key not in keys:
            raise fault(f"unknown key '{key}'{hint(key, keys)}", *path, key)


def _test(name: str, config: dict[str, Json], path: Path, fault: Fault) -> Check:
    needed = ("key",) if name == "key_exists" else ("key", "value")
    _only(config, needed, path, fault)
    if len(config) < len(needed):
        raise fault(f"'{name}' needs {' and '.join(needed)}", *path)
    key, wanted, test = str(config["key"]), config.get("value"), _TESTS[name]
    if name == "key_values" and not isinstance(wanted, list):
        raise fault("'key_values' needs a list as its value", *path, "value")
    if name in _NUMERIC:
        try:
            to_number(wanted)
        except ExpressionError:
            raise fault(f"'{name}' needs a number as its value", *path, "value") from None
    steps = re.findall(r"[^.\[\]]+", key.removeprefix("$."))

    def check(value: Json) -> bool:
        found = _look_up(value, steps)
        if found is _MISSING:
            if name in _NUMERIC:  # a dead sensor must not read as "fine"
                raise ExpressionError(f"{key} is missing, so it cannot be compared with {wanted}")
            return False
        try:
            return test(found, wanted)
        except ExpressionError as error:
            raise ExpressionError(f"{key}: {error}") from None

    return check


def _look_up(value: Json, steps: list[str]) -> Json:
    for step in steps:
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return _MISSING
    return value
