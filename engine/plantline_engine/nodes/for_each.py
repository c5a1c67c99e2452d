"""A loop."""

from collections.abc import Iterator
from typing import ClassVar

from pydantic import Field

from plantline_engine import expressions
from plantline_engine.model.fields import Compiled
from plantline_engine.sdk import Context, Graph, Json, NodeError, Pipeline, Step, fault


class Items(Compiled):
    """An expression, with or without the braces, or a list written out."""

    json_schema: ClassVar = {"type": ["string", "array"], "format": "plantline-expression"}
    bare = True

    def compile(self, source: Json) -> expressions.Evaluator:
        if isinstance(source, list):
            return expressions.compile_value(source)
        if not isinstance(source, str):
            raise fault("must be a list, or an expression that gives one, like $input.parts")
        return expressions.compile_expression(source)


class ForEach(Step):
    """Runs its body once for each item, and gives the results in the items' order.

    A node of the body that no edge leads to gets the item as its input. All of them see `$item`,
    `$index` and the nodes before the loop. An item's result is that of the body's last node.
    A failure stops the loop, unless the node that failed has `on_error: continue`.
    """

    type = "for_each"
    category = "Flow control"
    parks = True
    example = """
        node:
          type: for_each
          items: $input.parts
          body:
            nodes:
              number: {type: set, fields: {place: "{{ $index + 1 }}"}}
        input: {parts: [{part: A7}, {part: B2}]}
        result: [{part: A7, place: 1}, {part: B2, place: 2}]
    """

    items: Items | None = None
    """The array to go through; else the node's input."""
    concurrency: int = Field(default=1, ge=1, le=1000)
    """How many items may be under way at once."""
    body: Graph
    """The nodes and edges to run for each item."""

    def cautions(self, pipeline: Pipeline) -> Iterator[tuple[str, str]]:
        if not self.body.order:
            yield "body", "it has no nodes, so each item's result is null"

    def reorders(self) -> tuple[str, str] | None:
        if self.concurrency > 1:
            return "concurrency", "its items overlap, so what they send may swap places"
        return None

    async def run(self, context: Context) -> list[Json]:
        items = self.items.evaluate(context) if self.items else context.input
        if type(items) is not list:
            what = "items is" if self.items else "items is not set, and the input is"
            raise NodeError(f"{what} {expressions.to_text(items)[:40]}, which is not an array")
        return await context.run_body(items, self.concurrency)
