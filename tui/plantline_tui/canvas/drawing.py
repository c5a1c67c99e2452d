"""A layout and an overlay become cells: a window for the console, or all of it as text."""

from plantline_tui.canvas.boxes import paint_box
from plantline_tui.canvas.glyphs import ASCII, UNICODE, Glyphs
from plantline_tui.canvas.graph import Graph
from plantline_tui.canvas.layout import Area, Layout, lay_out
from plantline_tui.canvas.overlay import Overlay
from plantline_tui.canvas.sheet import Sheet
from plantline_tui.canvas.sizes import LONGEST_STUB
from plantline_tui.canvas.wires import paint_wires

_BAND = 500_000  # cells painted at a time, which bounds the memory that a huge drawing takes


def paint(layout: Layout, overlay: Overlay, window: Area, glyphs: Glyphs) -> Sheet:
    sheet = Sheet(window, glyphs)
    paint_wires(sheet, layout.wires, overlay)
    # The names of a box's ports may reach into the window from its left.
    reach = window._replace(x=window.x - LONGEST_STUB, width=window.width + LONGEST_STUB)
    for box in layout.boxes:
        if box.area.overlaps(reach):
            paint_box(sheet, box, overlay, layout.compact)
    return sheet


def draw(
    graph: Graph,
    overlay: Overlay | None = None,
    *,
    ascii: bool = False,  # noqa: A002 (the name of the console's option)
    compact: bool = False,
) -> str:
    """The whole drawing as plain text, with no newline at its end."""
    layout = lay_out(graph, compact=compact)
    lines = []
    rows = 1 + _BAND // max(layout.width, 1)
    for top in range(0, layout.height, rows):
        band = Area(0, top, layout.width, min(rows, layout.height - top))
        lines += paint(layout, overlay or Overlay(), band, ASCII if ascii else UNICODE).lines()
    return "\n".join(lines)
