"""The messages in a buffer: those that wait, or those refused for one cause."""

from typing import Literal

from textual.app import ComposeResult

from plantline_engine.model import calls
from plantline_engine.model.records import SHORT_ID, Entry
from plantline_engine.model.status import BufferStatus, RefusalGroup
from plantline_engine.model.values import encode
from plantline_tui.screens.buffers import decisions
from plantline_tui.shell.actions import action
from plantline_tui.shell.copying import as_json, copy
from plantline_tui.shell.listed import Listed, has_words, needs_row
from plantline_tui.widgets.lines import Words
from plantline_tui.widgets.table import Column, Table
from plantline_tui.widgets.viewer import Pane
from plantline_tui.widgets.words import clock, counted

_MOST = 200


def _text(entry: Entry) -> str:
    return encode(entry.message).decode()


_COLUMNS: list[Column[Entry]] = [
    Column("PRODUCED", lambda entry: clock(entry.produced)),
    Column("RUN", lambda entry: (entry.run[:SHORT_ID], "muted")),
    Column("MESSAGE", _text, 30, most=0),
]


def _not_refused(view: "MessagesScreen") -> str | None:
    return needs_row(view) if view.state == "refused" else "these are retried by themselves"


class MessagesScreen(Listed[Entry]):
    watches = ("buffers",)

    def __init__(self, buffer: BufferStatus, refusal: RefusalGroup | None = None) -> None:
        self.state: Literal["refused", "waiting"] = "refused" if refusal else "waiting"
        super().__init__(Table(_COLUMNS, lambda entry: entry.id, f"✓ No message is {self.state}."))
        self._pipeline, self._node = buffer.pipeline, buffer.node
        self._cause = refusal.cause if refusal else None
        self.crumb = "refused" if refusal else f"{buffer.pipeline} › {buffer.node} › waiting"
        self.about_height = 2 if refusal else 0
        self._message = Pane("message")

    def body(self) -> ComposeResult:
        yield from (*super().body(), self._message)

    async def load(self) -> None:
        call = calls.ListEntries(self._pipeline, self._node, self.state, _MOST, self._cause)
        entries = await self.ask(call)
        rows = [one for one in entries if has_words(self.wanted, _text(one), one.reason, one.run)]
        shown = f"the oldest {_MOST}" if len(entries) == _MOST else counted(len(rows), "message")
        self.show_rows(rows, shown)

    def about(self, entry: Entry) -> list[Words]:
        return [(entry.reason or "", "bad")]

    def on_listing_moved(self) -> None:
        self._message.display = bool(self.table.rows)
        if self.table.rows:
            self._message.show("message", self.row.message)

    def _chosen(self, entry: str | None) -> calls.ActOnEntries:
        return calls.ActOnEntries("retry", self._pipeline, self._node, self.state, entry)

    @action("replay", "enter", footer="replay", unless=needs_row)
    def replay(self) -> None:
        """Replay the run that produced it."""
        self.app.run_command(f"run {self.row.run}")

    @action("try", "t", footer="try", changes=True, unless=_not_refused)
    async def try_one(self) -> None:
        """Send this message again."""
        await decisions.try_one(self.app, self._chosen(self.row.id))

    @action("discard", "x", footer="discard", changes=True, unless=needs_row)
    async def discard(self) -> None:
        """Give up this message."""
        await decisions.discard(self.app, self._chosen(self.row.id), 1)

    @action(
        "discard-all",
        "X",
        footer="discard all",
        changes=True,
        unless=lambda view: "do that from the list of causes" if view._cause else needs_row(view),
    )
    async def discard_all(self) -> None:
        """Give up the whole backlog."""
        buffers = await self.ask(calls.ListBuffers(self._pipeline))
        waiting = sum(buffer.waiting for buffer in buffers if buffer.node == self._node)
        await decisions.discard(self.app, self._chosen(None), waiting)

    @action("copy", "y", footer="copy", unless=needs_row)
    def copy_message(self) -> None:
        """Copy the message as JSON."""
        copy(self.app, as_json(self.row.message), "the message")
