"""Sorts an array's items into groups."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from plantline_engine.expressions import to_text
from plantline_engine.expressions.values import describe
from plantline_engine.sdk import Context, Expression, Json, NodeError, Step, listed


class GroupBy(Step):
    """Turns an array of objects into an object of arrays, with one level for each field.

    Groups and their items keep the order in which they came.
    """

    type = "group_by"
    category = "Transforms"
    example = """
        node: {type: group_by, by: line}
        input: [{line: L1, part: A1}, {line: L2, part: A2}, {line: L1, part: A3}]
        result: {L1: [{part: A1}, {part: A3}], L2: [{part: A2}]}
    """

    by: Annotated[
        list[Annotated[str, Field(min_length=1)]],
        Field(min_length=1, max_length=10),
        BeforeValidator(listed, json_schema_input_type=list[str] | str),
    ]
    """A field, or a list of them."""
    items: Expression | None = None
    """The array; else the input."""
    dotted: bool = True
    """A name like `tool.id` is a field inside an object."""
    missing: Literal["empty", "null", "skip", "fail"] | None = "empty"
    """An item whose field is missing or null goes in the group `""` or `"null"`, is left out, or
    fails the run."""
    keep_fields: bool = False
    """Leave the fields in the items."""

    @cached_property
    def paths(self) -> list[list[str]]:
        return [name.split(".") if self.dotted else [name] for name in self.by]

    def run(self, context: Context) -> Json:
        items = self.items.evaluate(context) if self.items else context.input
        if type(items) is not list:
            raise NodeError(f"an array is needed, not {describe(items)}; set items to one")
        groups: dict[str, Json] = {}
        for index, item in enumerate(items):
            if type(item) is not dict:
                raise NodeError(f"item {index} is {describe(item)}, not an object")
            keys = [_at(item, path) for path in self.paths]
            if None in keys and self.missing == "fail":
                raise NodeError(f"item {index} has no {self.by[keys.index(None)]}")
            if None in keys and self.missing == "skip":
                continue
            *outer, inner = map(self._name, keys)
            group = groups
            for name in outer:
                group = group.setdefault(name, {})
            for path in () if self.keep_fields else self.paths:
                item = _without(item, path)
            group.setdefault(inner, []).append(item)
        return groups

    def _name(self, key: Json) -> str:
        return "" if key is None and self.missing == "empty" else to_text(key)


def _at(value: Json, path: list[str]) -> Json:
    for step in path:
        value = value.get(step) if type(value) is dict else None
    return value


def _without(value: Json, path: list[str]) -> Json:
    if type(value) is not dict or path[0] not in value:
        return value
    if len(path) > 1:
        return value | {path[0]: _without(value[path[0]], path[1:])}
    return {name: item for name, item in value.items() if name != path[0]}
