"""The characters of a drawing, in Unicode and in ASCII. Nothing is told by colour alone."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from plantline_tui.canvas.cells import Cells, cells_of
from plantline_tui.canvas.overlay import Status, Tone


class Weight(IntEnum):
    """Where wires share a cell, the greater weight shows."""

    NONE = 0
    DASHED = 1
    LIGHT = 2
    HEAVY = 3
    SELECTED = 4


# Indexed by the arms up, right, down and left, as digits: none, light or heavy; none or double.
_JOINTS = " ╴╸╷┐┑╻┒┓╶─╾┌┬┭┎┰┱╺╼━┍┮┯┏┲┳╵┘┙│┤┥╽┧┪└┴┵├┼┽┟╁╅┕┶┷┝┾┿┢╆╈╹┚┛╿┦┩┃┨┫┖┸┹┞╀╃┠╂╉┗┺┻┡╄╇┣╊╋"
_DOUBLE_JOINTS = " ═║╗══╔╦║╝║╣╚╩╠╬"
_DIGITS = {Weight.NONE: 0, Weight.DASHED: 1, Weight.LIGHT: 1, Weight.HEAVY: 2}

_SYMBOLS = {
    Tone.GOOD: "✓",
    Tone.BAD: "✗",
    Tone.WARNING: "!",
    Tone.MUTED: "·",
    Tone.ACTIVE: "●",
    Tone.ADDED: "+",
    Tone.REMOVED: "-",
    Tone.CHANGED: "~",
}
_STAND_INS = dict(zip("✓✗·●…↺▶◀▲▼○◆■", "vx.*~^><^vo*o", strict=True))


@dataclass(frozen=True, slots=True)
class Glyphs:
    ascii: bool
    across: str
    """By weight, as is `down`."""
    down: str
    borders: Mapping[str, str]
    """The four corners, a horizontal, a vertical, and an outlet."""
    brackets: Mapping[str, str]
    """What stands for a border around a one-line node."""

    def joint(self, up: Weight, right: Weight, down: Weight, left: Weight) -> str:
        arms = (up, right, down, left)
        if Weight.SELECTED in arms:
            index = sum(8 >> number for number, arm in enumerate(arms) if arm)
            return "#" if self.ascii else _DOUBLE_JOINTS[index]
        index = sum(27 // 3**number * _DIGITS[arm] for number, arm in enumerate(arms))
        return "+" if self.ascii else _JOINTS[index]

    def symbol(self, status: Status) -> str:
        symbol = status.symbol
        shows = symbol.isascii() or symbol in _STAND_INS or not self.ascii
        return symbol if shows and cells_of(symbol) == (symbol,) else _SYMBOLS[status.tone]

    def spell(self, cells: Cells) -> Cells:
        """The same text, cell for cell, in this character set."""
        return tuple(map(_ascii_cell, cells)) if self.ascii else cells


@lru_cache(maxsize=1024)
def _ascii_cell(cell: str) -> str:
    letter = _STAND_INS.get(cell) or unicodedata.normalize("NFD", cell)[:1]
    return letter if " " <= letter <= "~" else "?"


UNICODE = Glyphs(
    ascii=False,
    across=" ╌─━═",
    down=" ╎│┃║",
    borders={
        "step": "┌┐└┘─│├",
        "loop": "╭╮╰╯─│├",
        "note": "╭╮╰╯─│├",
        "disabled": "┌┐└┘╌╎├",
        "selected": "╔╗╚╝═║╟",
    },
    brackets={"step": "[]", "note": "“”", "disabled": "()", "selected": "║║"},
)
ASCII = Glyphs(
    ascii=True,
    across=" .-=#",
    down=" :||#",
    borders={
        "step": "++++-|+",
        "loop": "..''-|+",
        "note": "..''-|+",
        "disabled": "++++.:+",
        "selected": "#######",
    },
    brackets={"step": "[]", "note": '""', "disabled": "()", "selected": "##"},
)
