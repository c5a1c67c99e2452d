"""The engine's log."""

import asyncio

from plantline_engine.model import calls
from plantline_tui.shell.actions import action
from plantline_tui.shell.app import Console
from plantline_tui.shell.copying import copy
from plantline_tui.shell.listed import Listed, has_words, needs_row
from plantline_tui.widgets.lines import Span, Words
from plantline_tui.widgets.table import Column, Table
from plantline_tui.widgets.words import counted

_LINES = 2000


def _inked(line: str) -> Span:
    start = line[:50].upper()
    return line, "bad" if "ERROR" in start or "CRITICAL" in start else "warn" * ("WARN" in start)


class LogScreen(Listed[str]):
    crumb = "Log"
    every = 1

    def __init__(self, wanted: str = "") -> None:
        table = Table([Column("", _inked, most=0)], str, "The log is empty.")
        super().__init__(table, wanted)

    async def load(self) -> None:
        # The log matters most when the engine is not there to hand it over.
        if self.app.lost:
            lines = await asyncio.to_thread(self.app.workspace.read_log, _LINES)
        else:
            lines = await self.ask(calls.ReadLog(_LINES))
        rows = [line for line in lines if has_words(self.wanted, line)]
        if rows != self.table.rows or not rows:
            is_following = self.table.cursor >= len(self.table.rows) - 1
            self.show_rows(rows, f"{counted(len(rows), 'line')}, newest last")
            if is_following:
                self.table.to_bottom()

    def about(self, line: str) -> list[Words]:
        return [line]

    @action("copy", "y", footer="copy", unless=needs_row)
    def copy_lines(self) -> None:
        """Copy the lines from the selected one on."""
        lines = self.table.rows[self.table.cursor :]
        copy(self.app, "\n".join(lines), counted(len(lines), "line"))


@action("log", "L", on=Console, aliases=("logs",))
def log(app: Console, wanted: str = "") -> None:
    """Read the engine's log."""
    app.open(LogScreen(wanted))
