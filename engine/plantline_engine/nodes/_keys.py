"""What the steps that keep state for each key share."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from plantline_engine.expressions import to_text
from plantline_engine.sdk import Context, Expression, Json, NodeError

MaxKeys = Annotated[int, Field(ge=1, le=100_000)]

_LONGEST_KEY = 500


def key_of(key: Expression | None, context: Context) -> tuple[str, Json]:
    """The key's name in the state, which starts with `:`, and its value."""
    if key is None:
        return ":", None
    value = key.evaluate(context)
    if value is None:
        raise NodeError(f"the key, {key.source}, is missing or null")
    if len(name := to_text(value)) > _LONGEST_KEY:
        raise NodeError(f"the key, {key.source}, is over {_LONGEST_KEY} characters long")
    return ":" + name, value


def fired_at(context: Context) -> float:
    """When the run's trigger fired, which a long queue does not change."""
    return datetime.fromisoformat(context.trigger["_metadata"]["timestamp"]).timestamp()
