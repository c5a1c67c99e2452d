"""A field that holds JavaScript, and the `script` document that shares some."""

import re
from typing import ClassVar

from pydantic_core import PydanticKnownError

from plantline_engine.model.fields import Written
from plantline_engine.sdk import Json, Resource, fault

PLACE = re.compile(r"<input>:(\d+)")
"""How QuickJS names a line."""


class Code(Written):
    """JavaScript declarations. They are compiled to check them, and never run in the engine."""

    json_schema: ClassVar = {"type": "string", "format": "plantline-code"}
    frame: ClassVar = "{}"

    def __init__(self, source: Json) -> None:
        if not isinstance(source, str):
            raise PydanticKnownError("string_type")
        super().__init__(source)
        self.program = self.frame.format(source)
        if "\0" in source:
            raise fault("it holds a NUL character; write that as \\0")
        if error := _syntax_error(self.program):
            message = error.partition("\n")[0].removeprefix("SyntaxError: ")
            line = int(found[1]) if (found := PLACE.search(error)) else 1
            if line > len(source.splitlines()):
                raise fault("the code ends too early; is a bracket or a quote left open?")
            raise fault(f"{message} (line {line} of the code)")


class Body(Code):
    """The body of a function."""

    frame: ClassVar = "(function () {{ {}\n}})"


def _syntax_error(program: str) -> str | None:
    # A context must end on the thread that made it, so no traceback may keep it alive.
    import _quickjs

    try:
        _quickjs.Context().compile(program)
    except _quickjs.JSException as error:
        return str(error)
    return None


class Script(Resource):
    """Functions and constants for `javascript` nodes to share.

    A node that lists it under `scripts` can use all that it declares. A new version takes effect
    in every such node at once.
    """

    kind = "script"
    example = """
        code: |
          const WORN = 4.5;
          function grade(vibration) {
            return vibration > WORN ? "worn" : "fine";
          }
    """

    code: Code
    """The declarations."""
