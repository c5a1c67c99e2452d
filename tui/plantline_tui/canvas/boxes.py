"""Painting nodes: steps, the frames of loops, notes and tags."""

from dataclasses import dataclass

from plantline_tui.canvas.cells import Cells, cells_of, shorten
from plantline_tui.canvas.glyphs import Weight
from plantline_tui.canvas.layout import Area, Box
from plantline_tui.canvas.overlay import Overlay, Tone
from plantline_tui.canvas.plan import Kind
from plantline_tui.canvas.sheet import Sheet
from plantline_tui.canvas.sizes import port_label, type_forms

_MARK = ("◆",)
_SHORTEST_TYPE = 6


@dataclass(slots=True)
class _Look:
    border: str
    border_ink: str
    title_ink: str
    type_ink: str = "type"
    symbol: Cells = ()
    detail: Cells = ()
    status_ink: str = Tone.MUTED
    marked: bool = False


def paint_box(sheet: Sheet, box: Box, overlay: Overlay, compact: bool) -> None:
    x, y, _, _ = box.area
    if box.kind is Kind.ITEM:
        sheet.write(x, y, box.lines[0], "label")
    elif box.kind is Kind.FAULT:
        sheet.write(x + (not box.outlets), y, box.lines[0], Tone.BAD)
    elif compact and box.kind is not Kind.LOOP:
        _paint_line(sheet, box, _look(sheet, box, overlay))
    else:
        look = _look(sheet, box, overlay)
        _paint_framed(sheet, box, look)
        outlet_glyph = sheet.glyphs.borders[look.border][-1]
        for outlet in box.outlets:
            sheet.glyph(box.area.right - 1, outlet.y, outlet_glyph, look.border_ink)
    _paint_ports(sheet, box)


def paint_border(sheet: Sheet, area: Area, border: str, ink: str) -> None:
    glyphs = sheet.glyphs.borders[border]
    across, down = glyphs[4], glyphs[5]
    left, top, right, bottom = area.x, area.y, area.right - 1, area.bottom - 1
    for y, first, last in ((top, glyphs[0], glyphs[1]), (bottom, glyphs[2], glyphs[3])):
        sheet.across(y, left, right, across, ink)
        sheet.glyph(left, y, first, ink)
        sheet.glyph(right, y, last, ink)
    for x in (left, right):
        sheet.down(x, top + 1, bottom - 1, down, ink)


def _look(sheet: Sheet, box: Box, overlay: Overlay) -> _Look:
    name, kind = box.node.name, box.kind.name.lower()
    look = _Look(kind, kind, "note" if box.kind is Kind.NOTE else "title")
    if not box.node.enabled:
        look = _Look("disabled", Tone.MUTED, "disabled", Tone.MUTED, detail=cells_of("off"))
    if status := overlay.statuses.get(name):
        look.symbol = (sheet.glyphs.symbol(status),)
        look.detail = cells_of(status.detail) or look.detail
        look.border_ink = look.status_ink = status.tone
        if status.tone in (Tone.MUTED, Tone.REMOVED):
            look.title_ink = look.type_ink = status.tone
    if name == overlay.selection:
        look.border = look.border_ink = "selected"
        look.title_ink = "cursor"
    look.marked = name in overlay.marked
    return look


def _paint_line(sheet: Sheet, box: Box, look: _Look) -> None:
    x, y, width, _ = box.area
    brackets = sheet.glyphs.brackets[look.border]
    sheet.glyph(x, y, brackets[0], look.border_ink)
    sheet.glyph(x + width - 1, y, brackets[1], look.border_ink)
    _paint_title(sheet, x + 1, y, box.lines[:1], look)
    if look.marked:
        sheet.write(x, y, _MARK, "selected")


def _paint_framed(sheet: Sheet, box: Box, look: _Look) -> None:
    x, y, width, _ = box.area
    paint_border(sheet, box.area, look.border, look.border_ink)
    if box.kind is Kind.STEP:
        _paint_title(sheet, x + 1, y + 1, box.lines, look)
        _paint_type(sheet, x + 2, y + 1 + len(box.lines), width - 4, box.node.type, look)
    else:
        title, *text = box.lines
        heading = len(title) + 2 + 2 * len(look.symbol)
        sheet.across(y, x + 2, x + 1 + heading, " ", "")
        _paint_title(sheet, x + 2 + len(look.symbol), y, (title,), look)
        if box.kind is Kind.LOOP:
            _paint_loop_type(sheet, x + 3 + heading, y, width - heading - 5, box.node.type, look)
        for row, line in enumerate(text, start=y + 1):
            sheet.write(x + 2, row, line, "note")
    if look.marked:
        sheet.write(x + 1, y, _MARK, "selected")


def _paint_title(sheet: Sheet, x: int, y: int, lines: tuple[Cells, ...], look: _Look) -> None:
    sheet.write(x, y, look.symbol, look.status_ink)
    for row, line in enumerate(lines, start=y):
        sheet.write(x + 1 + len(look.symbol), row, line, look.title_ink)


def _paint_type(sheet: Sheet, x: int, y: int, width: int, node_type: str, look: _Look) -> None:
    """The type on the left and the detail on the right, using the padding only if need be."""
    detail = shorten(look.detail, width + 1)
    text = _fit_type(node_type, width - len(detail) - bool(detail))
    sheet.write(x, y, text, look.type_ink)
    gap = max(width - len(detail), len(text) + bool(text))
    sheet.write(x + gap, y, detail, look.status_ink)


def _paint_loop_type(sheet: Sheet, x: int, y: int, width: int, node_type: str, look: _Look) -> None:
    """The type and the detail, set into the frame's top after the title."""
    detail = shorten(look.detail, width - 1) if width > _SHORTEST_TYPE else ()
    for text, ink in (
        (_fit_type(node_type, width - len(detail) - 5), look.type_ink),
        (detail, look.status_ink),
    ):
        if text:
            sheet.write(x, y, (" ", *text, " "), ink)
            x += len(text) + 3


def _fit_type(node_type: str, room: int) -> Cells:
    """As much of the type as fits, where one more cell may be taken to keep a word whole."""
    whole, short = type_forms(node_type)
    if len(whole) <= room:
        return whole
    return shorten(short, room + 1) if room + 1 >= min(len(short), _SHORTEST_TYPE) else ()


def _paint_ports(sheet: Sheet, box: Box) -> None:
    x = box.area.right
    for port, y, connected in box.outlets:
        label = port_label(port)
        if not connected:
            end = x + 1 + (len(label) + 1 if label else 0)
            sheet.across(y, x, end, sheet.glyphs.across[Weight.LIGHT], Tone.MUTED)
            sheet.write(end, y, ("○",), Tone.MUTED)
        sheet.write(x + 1, y, label, "label" if connected else Tone.MUTED)
