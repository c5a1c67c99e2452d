"""Two versions side by side: the difference on the canvas, and in the YAML."""

import difflib
from collections.abc import Sequence

from textual.app import ComposeResult

from plantline_tui.canvas import Graph, Overlay
from plantline_tui.canvas.steering import SteeredCanvas
from plantline_tui.editor.changes import Changes
from plantline_tui.editor.draft import State
from plantline_tui.editor.library import Library
from plantline_tui.shell.actions import action
from plantline_tui.shell.view import Dialog, paragraphs
from plantline_tui.widgets.lines import Line, Note, Words, rule
from plantline_tui.widgets.table import Pager

_INKS = {"+": "good", "-": "bad"}


def diff_lines(before: str, after: str) -> list[Line]:
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=2, lineterm=""))
    return [
        [("  …", "muted") if line[0] == "@" else (f"{line[0]} {line[1:]}", _INKS.get(line[0], ""))]
        for line in lines[3:]
    ] or [[("no difference", "muted")]]


class Review(Dialog[str]):
    """A subclass's actions dismiss it with the user's decision."""

    AUTO_FOCUS = "Pager"
    DEFAULT_CSS = """
    Review > #box { width: 100%; height: 100%; }
    Review SteeredCanvas { height: 1fr; }
    """

    def __init__(
        self, heading: str, before: State, after: State, library: Library, *notes: Words
    ) -> None:
        super().__init__(heading)
        changes = Changes.between(before.outline, after.outline, library)
        is_drawn = bool(changes.nodes or changes.edges)
        self._overlay = changes.overlay() if is_drawn else Overlay()
        self._canvas = SteeredCanvas(
            changes.graph() if is_drawn else Graph(), ascii=self.app.ascii_only
        )
        self._canvas.display = is_drawn
        self._notes: Sequence[Words] = notes
        self._lines, self._pager = diff_lines(before.text, after.text), Pager()

    def body(self) -> ComposeResult:
        yield Note(paragraphs(*self._notes))
        yield from (self._canvas, Note(lambda width: [rule("YAML", width)]), self._pager)

    def on_mount(self) -> None:
        self._canvas.styles.max_height = max(self._canvas.drawn_height, 3) + 1
        self._canvas.set_overlay(self._overlay)
        self._pager.show(self._lines)

    @action("next-pane", "tab", footer="canvas/YAML")
    def next_pane(self) -> None:
        self.focus_next()
