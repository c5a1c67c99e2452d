"""Joins branches into one value."""

from collections.abc import Iterator, Mapping
from typing import Literal, Self

from pydantic import Field, model_validator

from plantline_engine.expressions import to_text
from plantline_engine.sdk import Context, Json, NodeError, Step, fault


class Merge(Step):
    """Waits for all of its branches, and makes one value of those that delivered.

    - `object`: each value under the name of the node that sent it.
    - `append`: one array of all their items. A value that is no array is one item.
    - `combine_by_position`: the first items joined into one object, then the second, and so on.
    - `combine_by_key`: items with the same `key` joined into one object; `7` matches `"7"`.

    Branches are taken in the alphabetical order of their names, and where two have the same field
    the later wins. An item with no partner is kept.
    """

    type = "merge"
    category = "Flow control"
    min_inputs = 2
    example = """
        node: {type: merge, mode: combine_by_key, key: part}
        inputs: {press: [{part: A7, force: 12.5}], quality: [{part: A7, grade: fine}]}
        result: [{part: A7, force: 12.5, grade: fine}]
    """

    mode: Literal["object", "append", "combine_by_position", "combine_by_key"] = "object"
    """How the values are put together."""
    key: str | None = Field(default=None, min_length=1)
    """For `combine_by_key`: the field to match by. `order.id` is a field inside an object."""

    @model_validator(mode="after")
    def _key_fits_the_mode(self) -> Self:
        if self.mode == "combine_by_key" and not self.key:
            raise fault("combine_by_key needs 'key', the field to match by", "mode")
        if self.mode != "combine_by_key" and self.key:
            raise fault("a key has no use unless mode is combine_by_key", "key")
        return self

    def run(self, context: Context) -> Json:
        if self.mode == "object":
            return dict(context.inputs)
        if self.mode == "append":
            return [item for _, _, item in _items(context.inputs)]
        joined: dict[int | str, dict[str, Json]] = {}
        for source, index, item in _items(context.inputs):
            if type(item) is not dict:
                raise NodeError(
                    f"item {index} from '{source}' is not an object but {to_text(item)[:40]!r}, "
                    "so it has no fields to combine"
                )
            match = _key_of(item, self.key) if self.key else index
            if match is None:
                raise NodeError(f"item {index} from '{source}' has no '{self.key}' to match by")
            joined.setdefault(match, {}).update(item)
        return list(joined.values())


def _items(inputs: Mapping[str, Json]) -> Iterator[tuple[str, int, Json]]:
    for source in sorted(inputs, key=str.casefold):
        value = inputs[source]
        for index, item in enumerate(value if type(value) is list else [value]):
            yield source, index, item


def _key_of(item: Json, key: str) -> str | None:
    for name in [key] if key in item else key.split("."):
        item = item.get(name) if type(item) is dict else None
    return None if item is None else to_text(item)
