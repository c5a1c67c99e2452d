"""Themes, and the ASCII form of whatever is drawn."""

import os
import unicodedata
from dataclasses import replace
from functools import cache

from rich.cells import cell_len
from rich.segment import Segment
from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.filter import LineFilter
from textual.theme import BUILTIN_THEMES, Theme

# Black, red, green, yellow, blue, magenta, cyan and white, which the inks are made of.
_DARK = "#14181d #f47067 #6bc46d #e3b341 #6cb6ff #dcbdfb #56d4dd #d5dbe1"
_LIGHT = "#fbfbf9 #c4232d #1a7f37 #8a5d00 #0860ca #8250df #0f717a #1f2328"
_CURSORS = {"input-cursor-text-style": "reverse", "block-cursor-text-style": "reverse"} | {
    f"{cursor}-cursor-{ground}": "ansi_default"
    for cursor in ("input", "block")
    for ground in ("foreground", "background")
}


def _theme(name: str, palette: str) -> Theme:
    paper, red, green, yellow, blue, magenta, cyan, ink = palette.split()
    return Theme(
        name, blue, magenta, yellow, red, green, cyan, ink, paper, paper, dark=name == "dark"
    )


def _terminal_theme(palette: str) -> TerminalTheme:
    colours = [Color.parse(colour).rgb for colour in palette.split()]
    return TerminalTheme(colours[0], colours[-1], colours)


_ansi = BUILTIN_THEMES["ansi-dark"]
THEMES = {
    "terminal": replace(
        _ansi, name="terminal", accent="ansi_cyan", variables=_ansi.variables | _CURSORS
    ),
    "dark": _theme("dark", _DARK),
    "light": _theme("light", _LIGHT),
}
DARK_PALETTE, LIGHT_PALETTE = _terminal_theme(_DARK), _terminal_theme(_LIGHT)

_STAND_INS = {
    **dict(zip("✓✗·●○◆■▲▼▶◀▸▾›…×→←↑↓↺–—•“”’", 'vx.*o*#^v><+->~x><^v^--*""\'', strict=True)),
    **dict(zip("▁▂▃▄▅▆▇█░▒▓▌▏", "_.-=+*%#.:%||", strict=True)),
    **dict.fromkeys("─━╌", "-"),
    **dict.fromkeys("│┃║╎", "|"),
    "═": "=",
    "µ": "u",
}


def has_unicode() -> bool:
    # Python itself sets LC_CTYPE to C.UTF-8 where it finds the C locale.
    ctype = os.environ.get("LC_CTYPE", "").replace("C.UTF-8", "")
    chosen = os.environ.get("LC_ALL") or ctype or os.environ.get("LANG", "")
    return "utf8" in chosen.lower().replace("-", "")


@cache
def _stand_in(character: str) -> str:
    if character in _STAND_INS:
        return _STAND_INS[character]
    if "─" <= character <= "╿":
        return "+"
    letter = unicodedata.normalize("NFD", character)[0]
    return letter if letter.isascii() else "?"


def _in_ascii(text: str) -> str:
    width = cell_len(text)
    return "".join(_stand_in(one) * cell_len(one) for one in text)[:width].ljust(width)


class Ascii(LineFilter):
    """Keeps every cell in its place."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            one if one.text.isascii() else one._replace(text=_in_ascii(one.text))
            for one in segments
        ]
