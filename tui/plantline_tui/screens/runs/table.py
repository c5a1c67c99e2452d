"""The table of runs: a window on a history of any length, which follows or holds still."""

from collections.abc import Callable
from datetime import tzinfo

from msgspec.structs import replace

from plantline_engine.model import calls
from plantline_engine.model.records import SHORT_ID, RunPage, RunSummary
from plantline_tui.screens.runs.query import Order, Query
from plantline_tui.shell.actions import action
from plantline_tui.shell.app import Console
from plantline_tui.widgets.lines import Line, Span, Words, joined
from plantline_tui.widgets.table import Column, Table
from plantline_tui.widgets.words import badge, clock, seconds_since, took

_PAGE = 150
_MOST_HELD = 1000
_MOST_COUNTED = 1000
_SLOW_MS = 60_000


def status_of(run: RunSummary) -> Span:
    if run.rejected:
        return f"{badge(run.status)[0][0]} rejected", "warn"
    return ("✓ no output", "muted") if run.silent and not run.error else badge(run.status)


def duration_of(run: RunSummary) -> Span:
    if run.duration_ms is not None:
        return took(run.duration_ms), "warn" if run.duration_ms > _SLOW_MS else "good"
    return (f"{took(seconds_since(run.started) * 1000)}…" if run.started else ""), "active"


def marks_of(run: RunSummary) -> Line:
    marks = {
        "rejected by a validation rule": run.rejected,
        "dead letter": run.dead_letter,
        "no output": run.silent,
    }
    return joined((mark, "warn") for mark, applies in marks.items() if applies)


def error_of(run: RunSummary) -> Span:
    return run.error or "", "bad" if run.status == "failed" else ""


def _columns(order: Order, zone: tzinfo | None) -> list[Column[RunSummary]]:
    def heading(text: str, by: str) -> str:
        return text + (" ▼" if order.descending else " ▲") * (order.by == by)

    def ended(run: RunSummary) -> Words:
        still = "still running" if run.status == "running" else ""
        return clock(run.ended, zone) or (still, "muted")

    # Where there is room for only one of the times, it is the one that the table is sorted by.
    started_from, ended_from = (100, 0) if order.by == "ended" else (0, 100)
    return [
        Column("STATUS", status_of, 13),
        Column("ID", lambda run: (run.id[:SHORT_ID], "muted"), SHORT_ID),
        Column("PIPELINE", lambda run: run.pipeline, 12),
        Column("VER", lambda run: (f"v{run.version}", "muted"), 3),
        Column(
            heading("STARTED", "started"),
            lambda run: clock(run.started, zone),
            8,
            from_width=started_from,
            whole=True,
        ),
        Column(heading("ENDED", "ended"), ended, 8, from_width=ended_from, whole=True),
        Column(heading("TOOK", "duration"), duration_of, 6, right=True, whole=True),
        Column("BY", lambda run: (run.triggered_by, "muted"), 8),
        Column("NOTE", error_of, most=0, from_width=110),
    ]


class RunsTable(Table[RunSummary]):
    app: Console

    def __init__(self, wants_rows: Callable[[], None]) -> None:
        empty = "No runs yet. They appear here as triggers fire; on 2 Pipelines, f fires one."
        super().__init__(_columns(Query().order, None), lambda run: run.id, empty)
        self._wants_rows = wants_rows
        self._asked = Query()
        self._jump: str | None = "top"
        """The end of the list to fetch next, in place of the rows held."""
        self._has_earlier = self._has_later = False
        self.is_following = True
        self.count = ""

    def ask_for(self, query: Query) -> None:
        self._asked, self.columns = query, _columns(query.order, query.zone)
        # A search reads the runs' data, which is too much to do on every change.
        self.is_following, self._jump, self.count = not query.words, "top", "searching…"

    async def fetch(self) -> None:
        """Whatever is due: an end of the list, a page next to the cursor, or runs under way."""
        query, jump, wanted = self._asked, self._jump, self._asked.filter()
        forwards = calls.ListRuns(wanted, query.order.by, query.order.descending, limit=_PAGE)
        backwards = replace(forwards, descending=not forwards.descending)
        rows, was_following = list(self.rows), self.is_following
        if jump or was_following:
            call = backwards if jump == "bottom" else forwards
            # Following needs a screenful and no more.
            page = await self.app.engine.ask(call if jump else replace(call, limit=self.page + 1))
            count = await self._count(wanted, page)
            if (query, jump, was_following) != (self._asked, self._jump, self.is_following):
                return
            self._jump, self.count = None, count
            if jump == "bottom":
                self._has_earlier, self._has_later = page.more, False
                self.show(page.runs[::-1], cursor=len(page.runs) - 1)
            else:
                self._has_earlier, self._has_later = False, page.more
                self.show(page.runs, cursor=0)
            return
        earlier, later = self._has_earlier, self._has_later
        if self._needs_later:
            page = await self.app.engine.ask(replace(forwards, after=rows[-1].cursor))
            rows, later = rows + self._new(page), page.more
            rows, earlier = rows[-_MOST_HELD:], earlier or len(rows) > _MOST_HELD
        elif self._needs_earlier:
            page = await self.app.engine.ask(replace(backwards, after=rows[0].cursor))
            rows, earlier = self._new(page)[::-1] + rows, page.more
            rows, later = rows[:_MOST_HELD], later or len(rows) > _MOST_HELD
        else:
            for n, run in enumerate(rows[self.top : self.top + self.page], self.top):
                if not run.ended:
                    found = await self.app.engine.ask(calls.ListRuns(calls.RunFilter(id=run.id)))
                    rows[n] = replace(found.runs[0], cursor=run.cursor) if found.runs else run
        if query is self._asked and not self._jump:
            self._has_earlier, self._has_later = earlier, later
            self.show(rows)
            self._fetch_ahead()

    def _new(self, page: RunPage) -> list[RunSummary]:
        """A run moves in the order when it starts or ends, and so may come twice."""
        held = {run.id for run in self.rows}
        return [run for run in page.runs if run.id not in held]

    async def _count(self, wanted: calls.RunFilter, page: RunPage) -> str:
        count, more = len(page.runs), page.more
        if more and not wanted.search:
            count = await self.app.engine.ask(calls.CountRuns(wanted, _MOST_COUNTED))
            more = count == _MOST_COUNTED
        return f"{count:,}{'+' * more} run{'s' * (count != 1)}"

    @property
    def _needs_later(self) -> bool:
        return self._has_later and self.cursor + 2 * self.page >= len(self.rows)

    @property
    def _needs_earlier(self) -> bool:
        return self._has_earlier and self.cursor < 2 * self.page

    def steer(self, cursor: int) -> None:
        if cursor < 0 == self.cursor and not self._has_earlier:
            return self.to_top()
        self.is_following = self.is_following and not self.rows
        self.move_to(cursor)
        return self._fetch_ahead()

    def _fetch_ahead(self) -> None:
        if self._needs_later or self._needs_earlier:
            self._wants_rows()

    @action("top", "home", "g", minor=True, about="Go to the top, and follow")
    def to_top(self) -> None:
        self.is_following, self._jump = True, "top"
        self._wants_rows()

    @action("bottom", "end", "G", minor=True, about="Go to the very last run")
    def to_bottom(self) -> None:
        self.is_following, self._jump = False, "bottom"
        self._wants_rows()

    def refetch(self) -> None:
        """After the user has changed runs, so that they may no longer match."""
        self._jump = "top"
        self._wants_rows()
