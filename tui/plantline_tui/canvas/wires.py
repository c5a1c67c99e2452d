"""Painting wires. Where two cross, the vertical one passes over; only a junction has a joint."""

from collections import defaultdict
from typing import NamedTuple

from plantline_tui.canvas.glyphs import Weight
from plantline_tui.canvas.layout import Wire
from plantline_tui.canvas.overlay import Overlay, Tone
from plantline_tui.canvas.sheet import Sheet


class _Pen(NamedTuple):
    weight: Weight
    strength: int
    """Decides between pens of one weight."""
    ink: str


_NO_PEN = _Pen(Weight.NONE, 0, "")
_PLAIN = _Pen(Weight.LIGHT, 1, "wire")
_TAKEN = _Pen(Weight.HEAVY, 0, "taken")


def paint_wires(sheet: Sheet, wires: list[Wire], overlay: Overlay) -> None:
    in_view = [(_pen(wire, overlay), wire) for wire in wires if wire.area.overlaps(sheet.area)]
    in_view.sort(key=lambda pair: pair[0])
    trunks: defaultdict[tuple[int, int, bool], dict[int, _Pen]] = defaultdict(dict)
    stretches: dict[tuple[int, int, int], _Pen] = {}
    for pen, wire in in_view:
        stretches.update(dict.fromkeys(wire.stretches(), pen))
        if wire.fork is not None:
            trunks[wire.fork, wire.start_y, True][wire.lane] = pen
        if wire.join is not None:
            trunks[wire.join, wire.end_y, False][wire.lane] = pen
    for (y, first, last), pen in stretches.items():
        if sheet.area.y <= y < sheet.area.bottom:
            sheet.across(y, first, last, sheet.glyphs.across[pen.weight], pen.ink)
    for (x, pin, is_fork), lanes in trunks.items():
        if sheet.area.x <= x < sheet.area.right:
            _paint_trunk(sheet, x, pin, lanes, is_fork)
    for pen, wire in in_view:
        if sheet.area.y <= wire.end_y < sheet.area.bottom:
            sheet.write(wire.end_x, wire.end_y, ("▶",), pen.ink)
        if wire.one_way and wire.join is not None:
            sheet.write(wire.join - 1, wire.lane, ("▶",), pen.ink)
        if wire.label:
            sheet.write(wire.label_x, wire.lane, wire.label, "label" if pen is _PLAIN else pen.ink)


def _pen(wire: Wire, overlay: Overlay) -> _Pen:
    if wire.edge is None:
        # The item's wire is no edge, so it follows the node that it feeds.
        status = overlay.statuses.get(wire.target)
        return _TAKEN if overlay.taken and status and status.tone is not Tone.MUTED else _PLAIN
    edge = wire.edge.id
    if edge == overlay.selection:
        return _Pen(Weight.SELECTED, 0, "selected")
    if tone := overlay.edge_tones.get(edge):
        return _Pen(Weight.DASHED if tone is Tone.REMOVED else Weight.HEAVY, 1, tone)
    taken = overlay.taken.get(edge)
    if taken:
        return _TAKEN
    if not wire.edge.enabled:
        return _Pen(Weight.DASHED, 0, Tone.MUTED)
    return _PLAIN if taken is None else _Pen(Weight.LIGHT, 0, Tone.MUTED)


def _paint_trunk(sheet: Sheet, x: int, pin: int, lanes: dict[int, _Pen], is_fork: bool) -> None:
    """Paint the vertical that ties lanes to a pin: each part as the strongest wire that uses it."""

    def joint(y: int, up: _Pen, down: _Pen, to_pin: _Pen) -> None:
        if sheet.area.y <= y < sheet.area.bottom:
            to_lane = lanes.get(y, _NO_PEN)
            left, right = (to_pin, to_lane) if is_fork else (to_lane, to_pin)
            glyph = sheet.glyphs.joint(up.weight, right.weight, down.weight, left.weight)
            sheet.glyph(x, y, glyph, max(up, right, down, left).ink)

    def towards_pin(rows: list[int]) -> _Pen:
        outer = _NO_PEN
        for y, nearer in zip(rows, [*rows[1:], pin], strict=False):
            inner = max(outer, lanes[y])
            glyph = sheet.glyphs.down[inner.weight]
            sheet.down(x, min(y, nearer) + 1, max(y, nearer) - 1, glyph, inner.ink)
            up, down = (outer, inner) if y < pin else (inner, outer)
            joint(y, up, down, _NO_PEN)
            outer = inner
        return outer

    above = towards_pin(sorted(y for y in lanes if y < pin))
    below = towards_pin(sorted((y for y in lanes if y > pin), reverse=True))
    joint(pin, above, below, max(lanes.values()))
