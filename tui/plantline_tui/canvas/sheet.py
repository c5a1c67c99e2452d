"""A window onto the drawing: the only cells that ever exist."""

from collections.abc import Iterator
from itertools import groupby

from plantline_tui.canvas.cells import Cells
from plantline_tui.canvas.glyphs import Glyphs
from plantline_tui.canvas.layout import Area


class Sheet:
    """Takes the drawing's coordinates, and drops whatever falls outside its area.

    Each cell has an ink: the name of a style, or the empty string for none.
    """

    def __init__(self, area: Area, glyphs: Glyphs) -> None:
        self.area = area
        self.glyphs = glyphs
        self._cells = [[" "] * area.width for _ in range(area.height)]
        self._inks = [[""] * area.width for _ in range(area.height)]

    def across(self, y: int, first: int, last: int, glyph: str, ink: str) -> None:
        first, last = max(first, self.area.x), min(last, self.area.right - 1)
        self._put(first, y, (glyph,) * (last - first + 1), ink)

    def down(self, x: int, first: int, last: int, glyph: str, ink: str) -> None:
        left, top, width, height = self.area
        if left <= x < left + width:
            for row in range(max(first - top, 0), min(last - top + 1, height)):
                self._cells[row][x - left] = glyph
                self._inks[row][x - left] = ink

    def glyph(self, x: int, y: int, glyph: str, ink: str) -> None:
        self._put(x, y, (glyph,), ink)

    def write(self, x: int, y: int, text: Cells, ink: str) -> None:
        self._put(x, y, self.glyphs.spell(text), ink)

    def clear(self, area: Area, ink: str = "") -> None:
        for y in range(area.y, area.bottom):
            self.across(y, area.x, area.right - 1, " ", ink)

    def lines(self) -> list[str]:
        return ["".join(cells).rstrip() for cells in self._cells]

    def spans(self, row: int) -> Iterator[tuple[str, str]]:
        """The text of a row, counted from the sheet's top, in pieces of one ink."""
        start = 0
        for ink, same in groupby(self._inks[row]):
            end = start + len(list(same))
            yield "".join(self._cells[row][start:end]), ink
            start = end

    def _put(self, x: int, y: int, text: Cells, ink: str) -> None:
        left, top, width, height = self.area
        x -= left
        start, end = max(x, 0), min(x + len(text), width)
        if start >= end or not top <= y < top + height:
            return
        cells = self._cells[y - top]
        # Half of a wide character, covered or cut off, would shift the rest of the row.
        if not cells[start]:
            cells[start - 1] = " "
        if end < width and not cells[end]:
            cells[end] = " "
        cells[start:end] = text[start - x : end - x]
        if not cells[start]:
            cells[start] = " "
        if end - x < len(text) and not text[end - x]:
            cells[end - 1] = " "
        self._inks[y - top][start:end] = [ink] * (end - start)
