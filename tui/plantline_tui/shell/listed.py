"""The commonest view: a table, with a filter above it and more about the selected row below."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from textual.app import ComposeResult

from plantline_tui.shell.actions import action, actions_of
from plantline_tui.shell.dialogs import Prompt
from plantline_tui.shell.view import TALL, View, paragraphs
from plantline_tui.widgets.lines import Line, Note, Words, line_of, rule, spread
from plantline_tui.widgets.table import Listing

T = TypeVar("T")


def needs_row(view: "Listed[Any]") -> str | None:
    return None if view.table.rows else "nothing is selected"


def has_words(wanted: str, *texts: str | None) -> bool:
    text = " ".join(filter(None, texts)).casefold()
    return all(word in text for word in wanted.casefold().split())


class Listed(View, Generic[T]):
    DEFAULT_CSS = "Listed .about { padding: 0 1; }"

    filter_hint: ClassVar[str] = "words"
    about_height = 3
    """It is fixed, so that the table holds still."""

    def __init__(self, table: Listing[T], wanted: str = "") -> None:
        super().__init__()
        self.table, self._when_empty = table, table.empty
        self.summary: Words = ""
        self.bar = Note(self._bar)
        self.details = Note(self._details, classes="about")
        self.set_filter(wanted)

    @property
    def row(self) -> T:
        """For an action that has `unless=needs_row`."""
        return self.table.rows[self.table.cursor]

    def body(self) -> ComposeResult:
        yield from (self.bar, self.table, self.details)

    def about(self, row: T) -> Sequence[Words]:
        return ()

    def filter_words(self) -> Iterable[str]:
        """What Tab completes in the filter."""
        return ()

    def set_filter(self, wanted: str) -> None:
        """A view that reads more than words in it raises `BadInput` here."""
        self.wanted = wanted.strip()
        nothing = "Nothing matches this filter. / changes it, and esc clears it."
        self.table.empty = nothing if self.wanted else self._when_empty

    def show_rows(self, rows: Sequence[T], summary: Words) -> None:
        self.summary = summary
        self.table.show(rows)
        self.bar.repaint()

    def command_line(self) -> list[str]:
        name = self.crumb.lower()
        is_command = any(one.name == name for one in actions_of(type(self.app)))
        return ["--open", f"{name} {self.wanted}".strip()] if is_command else []

    def _bar(self, width: int) -> list[Line]:
        left = [(" / ", "key"), (self.wanted, "accent") if self.wanted else ("filter", "muted")]
        return [spread(left, [("  ", ""), *line_of(self.summary), (" ", "")], width)]

    def _details(self, width: int) -> list[Line]:
        row, height = self.table.selected, self.about_height * (1 + (self.app.size.height >= TALL))
        if row is None or not height:
            return [[]] * (height and height + 1)
        lines = paragraphs(*self.about(row))(width) + [[]] * height
        return [rule("", width), *lines[:height]]

    def on_listing_moved(self) -> None:
        self.details.repaint()

    @action("filter", "/", complete=lambda view: view.filter_words())
    async def change_filter(self, wanted: str = "") -> None:
        """Filter this list."""
        if wanted:
            self.set_filter(wanted)
        else:
            typed = self.wanted and f"{self.wanted} "
            words = list(self.filter_words())
            prompt = Prompt("/", typed, self.filter_hint, lambda _: words, self.set_filter)
            await self.app.answer(prompt)
        self.bar.repaint()
        self.reload()

    def _no_filter(self) -> str | None:
        is_top = len(self.app.views) == 1
        return None if self.wanted and is_top else "this is the top; q leaves the console"

    @action("clear", "escape", footer="clear", unless=_no_filter)
    def clear_filter(self) -> None:
        """Clear the filter."""
        self.set_filter("")
        self.bar.repaint()
        self.reload()
