"""A topic, a tag or a register live, with no pipeline."""

import asyncio
import secrets
from collections import deque
from itertools import count

from plantline_engine.model.commissioning import Sighting, Watch
from plantline_engine.model.errors import NoEngine, PlantlineError
from plantline_tui.shell.actions import action
from plantline_tui.shell.copying import as_json, copy
from plantline_tui.shell.dialogs import Prompt
from plantline_tui.shell.listed import Listed, has_words, needs_row
from plantline_tui.sightings import compact, decodings, moment, remarks
from plantline_tui.text import visible
from plantline_tui.widgets.lines import Words
from plantline_tui.widgets.table import Column, Table

Row = tuple[int, Sighting]

_MOST_KEPT = 1000
_BETWEEN_CALLS = 0.25
_HINT = "plant/#, ns=2;s=Force, holding:10, MW2:int or a function"
_COLUMNS: list[Column[Row]] = [
    Column("TIME", lambda row: moment(row[1]), 12),
    Column("SOURCE", lambda row: row[1].source),
    Column("VALUE", lambda row: compact(row[1].value)[:400], 12, most=0),
    Column("", lambda row: (remarks(row[1]), "muted"), most=24),
]


class WatchScreen(Listed[Row]):
    about_height = 5

    def __init__(self, connection: str, target: str = "") -> None:
        super().__init__(Table(_COLUMNS, lambda row: row[0], "t chooses what to watch."))
        self.crumb = f"watch {connection}"
        self._call = Watch(secrets.token_hex(8), connection, target)
        self._seen: deque[Row] = deque(maxlen=_MOST_KEPT)
        self._numbers, self._dropped = count(), 0
        self._error: str | None = None

    def on_mount(self) -> None:
        self.run_worker(self._follow())

    async def _follow(self) -> None:
        if not self._call.target:
            await self.choose()
        while True:
            if (call := self._call).target:
                await self._take(call)
            await asyncio.sleep(_BETWEEN_CALLS)

    async def _take(self, call: Watch) -> None:
        try:
            news = await self.ask(call)
        except NoEngine:
            return  # the header says so
        except PlantlineError as error:
            self._error = str(error)
        else:
            if call is self._call:
                self._seen.extendleft(zip(self._numbers, news.seen, strict=False))
                self._dropped, self._error = self._dropped + news.dropped, news.error
        await self.load()

    async def load(self) -> None:
        if not self._call.target:
            return self.show_rows([], "")
        self.table.empty = self._error or "Nothing so far. t chooses something else to watch."
        rows = [r for r in self._seen if not self.wanted or self._matches(r[1])]
        # At the top the cursor follows what is new; further down it stays on its row.
        self.table.show(rows, cursor=None if self.table.cursor else 0)
        missed = f" · {self._dropped:,} too fast to show" * bool(self._dropped)
        state = (f"✗ {self._error}", "bad") if self._error else self._call.target + missed
        return self.show_rows(rows, state)

    def _matches(self, sighting: Sighting) -> bool:
        return has_words(self.wanted, sighting.source, compact(sighting.value))

    def about(self, row: Row) -> list[Words]:
        sighting = row[1]
        if lines := decodings(sighting):
            return [[(line, "")] for line in lines]
        facts = "  ".join(f"{key} {value}" for key, value in sighting.about.items())
        return list(filter(None, [sighting.source, facts, compact(sighting.value)]))

    @action("target", "t", footer="what to watch")
    async def choose(self) -> None:
        """Choose the topic, tag or register to watch."""
        shown = visible(self._call.target)
        if typed := await self.app.answer(Prompt("watch ", shown, _HINT)):
            target = self._call.target if typed == shown else typed.strip()
            self._call = Watch(secrets.token_hex(8), self._call.connection, target)
            self._seen.clear()
            self._dropped, self._error = 0, None
        await self.load()

    @action("copy", "y", footer="copy", unless=needs_row)
    def copy_value(self) -> None:
        """Copy the value as JSON."""
        copy(self.app, as_json(self.row[1].value), "the value")
