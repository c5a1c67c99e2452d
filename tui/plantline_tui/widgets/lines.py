"""Lines of inked text, and the widgets that draw them.

Whatever goes through here is data: it meets no markup parser, and its controls become escapes.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import zip_longest

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from plantline_tui.text import visible

Span = tuple[str, str]
"""Text, and the names of its inks."""
Line = list[Span]
Words = str | Span | Line

_INKS = {
    "good": "green",
    "bad": "red",
    "warn": "yellow",
    "active": "blue",
    "accent": "cyan",
    "key": "bold cyan",
    "muted": "dim",
    "strong": "bold",
    "cursor": "reverse",
    "bars": "none",
}


@cache
def _style(base: Style, inks: str) -> Style:
    return Style.chain(base, *(Style.parse(_INKS[ink]) for ink in inks.split()))


def line_of(words: Words) -> Line:
    if isinstance(words, list):
        return words
    return [(words, "")] if isinstance(words, str) else [words]


def width_of(words: Words) -> int:
    return sum(cell_len(visible(text[:500])) for text, _ in line_of(words))


def fit(words: Words, width: int, *, right: bool = False) -> Line:
    """Exactly `width` cells: padded, or cut with an ellipsis."""
    line = [(visible(text[: 2 * width + 2]), ink) for text, ink in line_of(words) if text]
    spare = width - sum(cell_len(text) for text, _ in line)
    if spare >= 0:
        padding = [(" " * spare, "")] if spare else []
        return padding + line if right else line + padding
    kept: Line = []
    room = width
    for text, ink in line:
        if cell_len(text) >= room:
            return [*kept, (set_cell_size(text, room - 1) + "…", ink)] if room > 0 else []
        kept.append((text, ink))
        room -= cell_len(text)
    return kept


def spread(left: Words, right: Words, width: int) -> Line:
    """One at each end. The left one gives way."""
    kept = min(width_of(right), width)
    return fit(left, width - kept) + fit(right, kept)


def joined(parts: Iterable[Words | None], between: str = " · ") -> Line:
    line: Line = []
    for part in filter(None, parts):
        line += [(between, "muted")] * bool(line) + line_of(part)
    return line


def rule(title: Words, width: int) -> Line:
    line = [("─ ", "muted"), *line_of(title), (" ", "")] if title else []
    return fit([*line, ("─" * (width - width_of(line)), "muted")], width)


def wrap(text: str, width: int, ink: str = "") -> list[Line]:
    """Broken at spaces where it can be, and at its own line ends."""
    lines: list[str] = []
    width = max(width, 2)
    for paragraph in text.split("\n"):
        line = None
        for word in visible(paragraph).split(" "):
            if line is not None and cell_len(line) + 1 + cell_len(word) <= width:
                line += " " + word
                continue
            lines += [] if line is None else [line]
            *full, line = chop_cells(word, width) or [""]
            lines += full
        lines.append(line or "")
    return [[(line, ink)] for line in lines]


def under_cursor(line: Line, *, focused: bool = True) -> Line:
    if focused:
        # Bars in reverse would read as their opposite.
        return [(text, ink if "bars" in ink else "cursor") for text, ink in line]
    marked = [("›", "key"), *line[1:]] if line[0][0] == " " else line
    return [(text, f"{ink} strong") for text, ink in marked]


def _merged(line: Line) -> Line:
    """Each span costs escape codes on the link, and a blank looks the same in any ink but one."""
    spans = line[:1]
    for text, ink in line[1:]:
        before, last = spans[-1]
        if ink == last or (text.isspace() and "cursor" not in ink + last):
            spans[-1] = before + text, last
        else:
            spans.append((text, ink))
    return spans


class Lines(Widget):
    """Draws what `paint` gives, and sends only the lines that have changed."""

    ALLOW_SELECT = False

    def __init__(self, *, classes: str | None = None) -> None:
        super().__init__(classes=classes)
        self._painted: list[Line] = []
        self._painted_size: Size | None = None

    def paint(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def repaint(self) -> None:
        if self._painted_size != self.size:
            self.refresh()
            return
        before, self._painted = self._painted, self.paint(*self.size)
        for y, (old, new) in enumerate(zip_longest(before, self._painted)):
            if old != new and y < self.size.height:
                self.refresh(Region(0, y, self.size.width, 1))

    def render_line(self, y: int) -> Strip:
        size = self.size
        if self._painted_size != size:
            self._painted, self._painted_size = self.paint(*size), size
        line, base = self._painted[y] if y < len(self._painted) else [], self.rich_style
        segments = [
            Segment(text, _style(base, ink)) for text, ink in _merged(fit(line, size.width))
        ]
        return Strip(segments, size.width)


class Note(Lines):
    """A few lines, as high as they need. They may depend on the width."""

    DEFAULT_CSS = "Note { height: auto; }"

    def __init__(
        self,
        lines: Sequence[Words] | Callable[[int], Sequence[Words]] = (),
        *,
        classes: str | None = None,
    ) -> None:
        super().__init__(classes=classes)
        self._source = lines
        self._height = 0

    def show(self, lines: Sequence[Words] | Callable[[int], Sequence[Words]]) -> None:
        self._source = lines
        self.repaint()

    def paint(self, width: int, height: int) -> list[Line]:
        source = self._source
        return [line_of(words) for words in (source(width) if callable(source) else source)]

    def repaint(self) -> None:
        if len(self.paint(self.size.width or self.app.size.width, 0)) != self._height:
            self._painted_size = None
            self.refresh(layout=True)
        else:
            super().repaint()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self._height = len(self.paint(width, 0))
        return self._height
