"""Finding one's way in a drawing that is larger than the window."""

from collections import Counter

from plantline_tui.canvas.boxes import paint_border
from plantline_tui.canvas.cells import cells_of
from plantline_tui.canvas.glyphs import Weight
from plantline_tui.canvas.layout import Area, Layout
from plantline_tui.canvas.overlay import Overlay, Tone
from plantline_tui.canvas.sheet import Sheet

_URGENT = (Tone.ACTIVE, Tone.ADDED, Tone.REMOVED, Tone.CHANGED, Tone.WARNING, Tone.BAD)


class Minimap:
    """The whole drawing in the window's bottom right corner, with the window marked on its rim."""

    def __init__(self, layout: Layout, window: Area) -> None:
        self._layout = layout
        self._window = window
        cell_width, cell_height = (6, 1) if layout.compact else (9, 4)
        self._width = max(min(-(-layout.width // cell_width), window.width // 3), 1)
        self._height = max(min(-(-layout.height // cell_height), window.height // 3), 1)
        width, height = self._width + 4, self._height + 2
        self.area = Area(window.right - width, window.bottom - height, width, height)

    def point_at(self, x: int, y: int) -> tuple[int, int]:
        """The place in the drawing that a cell of the map stands for."""
        return (
            int((x - self.area.x - 1.5) * self._layout.width / self._width),
            int((y - self.area.y - 0.5) * self._layout.height / self._height),
        )

    def paint(self, sheet: Sheet, overlay: Overlay) -> None:
        sheet.clear(self.area)
        paint_border(sheet, self.area, "loop", "loop")
        window, glyphs = self._window, sheet.glyphs
        left, top = self._cell(window.x, window.y)
        right, bottom = self._cell(window.right - 1, window.bottom - 1)
        for y in (self.area.y, self.area.bottom - 1):
            sheet.across(y, left, right, glyphs.across[Weight.SELECTED], "selected")
        for x in (self.area.x, self.area.right - 1):
            sheet.down(x, top, bottom, glyphs.down[Weight.SELECTED], "selected")

        # Where several nodes fall on one cell, the one that matters most shows.
        dots: dict[tuple[int, int], tuple[int, str, str]] = {}
        for name, box in self._layout.nodes.items():
            status = overlay.statuses.get(name)
            if name == overlay.selection:
                dot = (len(_URGENT) + 2, "◆", "selected")
            elif status and status.tone in _URGENT:
                dot = (_URGENT.index(status.tone) + 2, glyphs.symbol(status), status.tone)
            elif box.area.overlaps(window):
                dot = (1, "■", status.tone if status else "step")
            else:
                dot = (0, "·", status.tone if status else "step")
            cell = self._cell(*box.area.centre)
            dots[cell] = max(dot, dots.get(cell, dot))
        for (x, y), (_, glyph, ink) in dots.items():
            sheet.write(x, y, (glyph,), ink)

    def _cell(self, x: int, y: int) -> tuple[int, int]:
        column = x * self._width // self._layout.width
        row = y * self._height // self._layout.height
        return (
            self.area.x + 2 + min(max(column, 0), self._width - 1),
            self.area.y + 1 + min(max(row, 0), self._height - 1),
        )


def paint_whats_beyond(sheet: Sheet, layout: Layout) -> None:
    """Say in the corner how many nodes lie wholly outside the window, and which way."""
    window = sheet.area
    left, top, right, bottom = window.x, window.y, window.right, window.bottom
    beyond: Counter[str] = Counter()
    for box in layout.nodes.values():
        x, y, width, height = box.area
        if x + width <= left or x >= right:
            beyond["▶" if x >= right else "◀"] += 1
        elif y + height <= top or y >= bottom:
            beyond["▼" if y >= bottom else "▲"] += 1
    if beyond:
        counts = "  ".join(f"{way} {beyond[way]}" for way in "◀▲▼▶" if way in beyond)
        text = cells_of(f" more: {counts} ")
        sheet.write(right - len(text), bottom - 1, text, "type")
