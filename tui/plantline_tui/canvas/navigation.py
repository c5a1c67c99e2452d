"""Where the selection goes next."""

from collections.abc import Iterable
from typing import Literal

from plantline_tui.canvas.graph import EdgeId, Selection
from plantline_tui.canvas.layout import Box, Layout

Direction = Literal["left", "right", "up", "down"]

_CELLS_PER_ROW = 4  # a box is about four times as wide as it is tall


def move(
    layout: Layout, selection: Selection, direction: Direction, came_from: Selection | None = None
) -> Selection:
    """Follow an edge left or right, or go to the neighbour above or below. At an end, stay.

    Of several edges, the one back to `came_from` is taken; else the shortest, so that no column
    is skipped; else the straightest.
    """
    if not isinstance(selection, str):
        return _from_edge(layout, selection, direction)
    box = layout.nodes[selection]
    if direction in ("up", "down"):
        return _above_or_below(layout, box, 1 if direction == "down" else -1) or selection
    choices = _after(layout, box) if direction == "right" else _before(layout, box)
    if came_from in choices:
        return came_from
    if choices:
        return min(choices, key=lambda name: _remoteness(box, layout.nodes[name]))
    return _beside(layout, box, 1 if direction == "right" else -1) or selection


def edges_at(layout: Layout, name: str) -> list[EdgeId]:
    """The edges that leave a node and then those that reach it, each from the top."""
    edges = sorted(layout.edges, key=lambda edge: layout.edges[edge].lane)
    leaving = [edge for edge in edges if edge.source == name]
    return leaving + [edge for edge in edges if edge.target == name != edge.source]


def reading_order(layout: Layout) -> list[str]:
    return sorted(layout.nodes, key=lambda name: layout.nodes[name].area[:2])


def successor(before: Layout, after: Layout, gone: Selection) -> str | None:
    """What to select once an edit has removed the selection: its new name, or a node near it."""
    if isinstance(gone, str):
        box = before.nodes[gone]
        in_its_place = (
            name
            for name, other in after.nodes.items()
            if name not in before.nodes and other.area.overlaps(box.area)
        )
        near = [*in_its_place, *_before(before, box), *_after(before, box)]
    else:
        near = [gone.source, gone.target]
    x, y, _, _ = before.area_of(gone)

    def distance(name: str) -> int:
        area = after.nodes[name].area
        return abs(area.x - x) + _CELLS_PER_ROW * abs(area.y - y)

    return next(iter(_known(after, near)), min(after.nodes, key=distance, default=None))


def _from_edge(layout: Layout, edge: EdgeId, direction: Direction) -> Selection:
    if direction in ("left", "right"):
        end = edge.source if direction == "left" else edge.target
        return end if end in layout.nodes else edge
    # Among the edges of its source or, if it is the only one there, of its target.
    family = [other for other in edges_at(layout, edge.source) if other.source == edge.source]
    if len(family) == 1:
        family = [other for other in edges_at(layout, edge.target) if other.target == edge.target]
    place = family.index(edge) + (1 if direction == "down" else -1)
    return family[place] if 0 <= place < len(family) else edge


def _after(layout: Layout, box: Box) -> list[str]:
    """A loop leads into its body, and the end of a body to whatever follows the loop."""
    name = box.node.name
    fed = {edge.target for edge in layout.edges}
    body = [inner for inner, at in layout.nodes.items() if at.loop == name and inner not in fed]
    if body:
        return body
    for outer in _outwards(layout, box):
        name = outer.node.name
        if after := _known(layout, (edge.target for edge in layout.edges if edge.source == name)):
            return after
    return []


def _before(layout: Layout, box: Box) -> list[str]:
    sources = (edge.source for edge in layout.edges if edge.target == box.node.name)
    return _known(layout, sources) or _known(layout, [box.loop])


def _above_or_below(layout: Layout, box: Box, sign: int) -> str | None:
    """The nearest in the same column, else in any; first within a loop, then outside it."""
    x = box.area.x
    for outer in _outwards(layout, box):
        found = [
            (
                other.area.x != outer.area.x,
                gap * _CELLS_PER_ROW + abs(other.area.x - x),
                name,
            )
            for name, other in layout.nodes.items()
            if other.loop == outer.loop and (gap := _gap(outer, other, sign)) >= 0
        ]
        if found:
            return min(found)[-1]
    return None


def _gap(box: Box, other: Box, sign: int) -> int:
    return other.area.y - box.area.bottom if sign > 0 else box.area.y - other.area.bottom


def _beside(layout: Layout, box: Box, sign: int) -> str | None:
    """With no edge to follow, as between notes: the next node on the same rows."""
    found = [
        (distance, name)
        for name, other in layout.nodes.items()
        if other.loop == box.loop
        and max(_gap(box, other, 1), _gap(box, other, -1)) < 0
        and (distance := sign * (other.area.x - box.area.x)) > 0
    ]
    return min(found)[1] if found else None


def _outwards(layout: Layout, box: Box) -> Iterable[Box]:
    """A box and then each loop around it."""
    while True:
        yield box
        # A draft may give a loop's name to a node inside it as well.
        if box.loop is None or layout.nodes[box.loop].area.x >= box.area.x:
            return
        box = layout.nodes[box.loop]


def _known(layout: Layout, names: Iterable[str | None]) -> list[str]:
    return [name for name in names if name is not None and name in layout.nodes]


def _remoteness(box: Box, other: Box) -> tuple[int, int]:
    return abs(other.area.x - box.area.x), abs(_level(other) - _level(box))


def _level(box: Box) -> int:
    return box.outlets[0].y if box.outlets else box.area.y + (box.area.height > 1)
