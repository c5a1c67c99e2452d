"""The lists of violations and of alerts."""

from typing import Literal

from plantline_engine.model.namespace import Finding, ListFindings
from plantline_engine.model.records import SHORT_ID
from plantline_tui.screens.topics import words
from plantline_tui.shell.actions import action
from plantline_tui.shell.app import Console
from plantline_tui.shell.copying import as_json, copy
from plantline_tui.shell.listed import Listed, needs_row
from plantline_tui.widgets.lines import Words
from plantline_tui.widgets.table import Column, Table
from plantline_tui.widgets.words import clock

_PAGE, _MOST = 200, 10_000
_EMPTY = {
    "violations": "No violations. A schema notes each value of the wrong type or unit, each that "
    "is out of range, and each topic that goes silent.",
    "alerts": "No alerts. A schema notes each time that a value crosses one of its thresholds.",
}


class FindingsScreen(Listed[Finding]):
    watches = ("topics",)
    filter_hint = "a topic or a branch, like plant/line1"

    def __init__(self, of_list: Literal["violations", "alerts"], below: str = "") -> None:
        what: Column[Finding] = (
            Column("LEVEL", lambda one: words.level(one.what), 10)
            if of_list == "alerts"
            else Column("RULE", lambda one: (one.what, "warn" if one.stored else "bad"), 5)
        )
        columns: list[Column[Finding]] = [
            Column("WHEN", lambda one: clock(one.at), 8),
            what,
            Column("TOPIC", lambda one: one.topic.removeprefix(f"{self.wanted}/"), 12, most=60),
            Column("WHY", lambda one: one.message, 28, most=0),
        ]
        super().__init__(Table(columns, lambda one: one.key, _EMPTY[of_list]), below)
        self.crumb, self._list, self._limit = of_list.capitalize(), of_list, _PAGE

    async def load(self) -> None:
        found = await self.ask(ListFindings(self._list, self.wanted, limit=self._limit))
        self.table.empty = _EMPTY[self._list]
        following = not self.table.cursor
        self.show_rows(found, "newest first")
        if following:
            self.table.move_to(0)

    def on_listing_moved(self) -> None:
        if self._limit - _PAGE // 4 < self.table.cursor and self._limit < _MOST:
            self._limit += _PAGE
            self.reload()

    def about(self, one: Finding) -> list[Words]:
        fate = "" if one.stored else " · the value was rejected, and is not stored"
        run = f" · run {one.run[:SHORT_ID]}" if one.run else ""
        return [f"{one.topic}: {one.message}", (f"schema {one.schema}{run}{fate}", "muted")]

    def _no_run(self) -> str | None:
        return needs_row(self) or (None if self.row.run else "a silence has no run")

    @action("replay", "enter", footer="replay", unless=_no_run)
    def replay(self) -> None:
        """Open the run that published it."""
        self.app.run_command(f"run {self.row.run}")

    @action("copy", "y", footer="copy", unless=needs_row)
    def copy_finding(self) -> None:
        """Copy it as JSON."""
        copy(self.app, as_json(self.row), "the row")


@action("violations", on=Console)
def violations(app: Console, below: str = "") -> None:
    """List faulty data in the namespace."""
    app.open(FindingsScreen("violations", below))


@action("alerts", on=Console)
def alerts(app: Console, below: str = "") -> None:
    """List the crossings of thresholds in the namespace."""
    app.open(FindingsScreen("alerts", below))
