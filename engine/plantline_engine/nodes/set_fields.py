"""Builds an object."""

from functools import cached_property

from pydantic import field_validator

from plantline_engine.expressions import to_text
from plantline_engine.sdk import Context, Json, NodeError, Step, ValueMapping


class SetFields(Step):
    """Sets fields on a copy of its input, or on a new object.

    A dotted name, like `tool.grade`, sets a field inside an object and keeps its neighbours.
    """

    type = "set"
    category = "Transforms"
    example = """
        node:
          type: set
          fields: {fahrenheit: "{{ $input.value * 9 / 5 + 32 }}", source.line: 1}
        input: {value: 20}
        result: {value: 20, fahrenheit: 68, source: {line: 1}}
    """

    fields: ValueMapping
    """Each field's name and value."""
    keep_input: bool = True
    """Start from the input, which must then be an object or null."""

    @field_validator("fields")
    @classmethod
    def _names_have_no_gaps(cls, fields: ValueMapping) -> ValueMapping:
        for name in fields.source:
            if "" in name.split("."):
                raise ValueError(f"'{name}' has an empty part; write it like tool.grade")
        return fields

    @cached_property
    def nested(self) -> bool:
        return any("." in name for name in self.fields.source)

    def run(self, context: Context) -> Json:
        fields = self.fields.evaluate(context)
        start = context.input if self.keep_input else None
        if start is not None and type(start) is not dict:
            raise NodeError(
                f"the input is not an object but {to_text(start)[:40]!r}, so it has no fields to "
                "keep; set keep_input to false"
            )
        if not self.nested:
            return start | fields if start else fields
        for name, value in fields.items():
            start = _with(start, name.split("."), value)
        return start


def _with(parent: Json, path: list[str], value: Json) -> Json:
    if not path:
        return value
    if parent is not None and type(parent) is not dict:
        raise NodeError(f"cannot set '{'.'.join(path)}' inside {to_text(parent)[:40]!r}")
    parent = parent or {}
    return parent | {path[0]: _with(parent.get(path[0]), path[1:], value)}
