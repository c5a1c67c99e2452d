"""What differs between a run and the last good run of its pipeline."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec import UNSET

from plantline_engine.model import calls
from plantline_engine.model.errors import NotNow
from plantline_engine.model.records import SHORT_ID, NodeRun, RunDetail
from plantline_engine.model.values import Json, encode
from plantline_tui.shell.actions import action
from plantline_tui.shell.app import Console
from plantline_tui.shell.listed import Listed, has_words
from plantline_tui.widgets.lines import Words
from plantline_tui.widgets.table import Column, Table
from plantline_tui.widgets.words import badge, clock, counted, took

_MOST_FOR_A_NODE = 200
_SLOWER, _NOTICED_MS = 2, 20


class Difference(NamedTuple):
    node: str
    what: str
    good: str
    this: str
    is_grave: bool = True
    """More than another reading: a field is gone or has another type, or the run went otherwise."""


async def last_good(app: Console, detail: RunDetail) -> RunDetail:
    """The last before this run or, if history has none, the latest."""
    run = detail.run
    for until in (run.started or run.received, None):
        wanted = calls.RunFilter(run.pipeline, ("completed",), until=until, kept_in_full=True)
        for good in (await app.engine.ask(calls.ListRuns(wanted, limit=2))).runs:
            if good.id != run.id:
                return await app.engine.ask(calls.GetRun(good.id))
    raise NotNow(f"history holds no other good run of '{run.pipeline}' with its data")


def differences(good: RunDetail, this: RunDetail) -> list[Difference]:
    found = []
    if good.run.version != this.run.version:
        found.append(Difference("", "version", f"v{good.run.version}", f"v{this.run.version}"))
    before, after = ({visit.node: visit for visit in run.nodes} for run in (good, this))
    seen: set[tuple[str, ...]] = set()
    for name in after | before:
        for one in islice(_of_node(name, before.get(name), after.get(name)), _MOST_FOR_A_NODE):
            # A field that is passed along differs at every node. It is listed where it began.
            if not (one.what.startswith("result") and one[1:4] in seen):
                found.append(one)
            seen.add(one[1:4])
    return found


def _of_node(name: str, good: NodeRun | None, this: NodeRun | None) -> Iterator[Difference]:
    was, now = (badge(visit.status)[0] if visit else "not reached" for visit in (good, this))
    if was != now:
        yield Difference(name, "status", was, now)
    if not (good and this):
        return
    if this.error:
        yield Difference(name, "error", good.error or "", this.error)
    if was == now and good.ports != this.ports:
        yield Difference(name, "left by", ", ".join(good.ports), ", ".join(this.ports))
    if this.took_ms > _SLOWER * good.took_ms + _NOTICED_MS:
        yield Difference(name, "took", took(good.took_ms), took(this.took_ms))
    if good.result is not UNSET and this.result is not UNSET:
        yield from _of_values(name, "result", good.result, this.result)


def _of_values(node: str, path: str, good: Json, this: Json) -> Iterator[Difference]:
    kinds = [float if type(value) is int else type(value) for value in (good, this)]
    if kinds == [dict, dict]:
        for key in good | this:
            yield from _of_values(node, f"{path}.{key}", good.get(key, UNSET), this.get(key, UNSET))
    elif kinds == [list, list]:
        for n in range(max(len(good), len(this))):
            items = (value[n] if n < len(value) else UNSET for value in (good, this))
            yield from _of_values(node, f"{path}[{n}]", *items)
    elif good != this or kinds[0] != kinds[1]:
        yield Difference(node, path, _short(good), _short(this), kinds[0] != kinds[1])


def _short(value: Json) -> str:
    return "(missing)" if value is UNSET else encode(value).decode()[:500]


class DiffScreen(Listed[Difference]):
    crumb = "diff"

    def __init__(self, good: RunDetail, this: RunDetail) -> None:
        columns: list[Column[Difference]] = [
            Column("", lambda one: ("!", "bad") if one.is_grave else ("~", "muted"), 1),
            Column("NODE", lambda one: one.node, 8, most=24),
            Column("WHAT", lambda one: one.what, 16),
            Column("LAST GOOD", lambda one: (one.good, "good"), 13),
            Column("THIS RUN", lambda one: (one.this, "bad" if one.is_grave else ""), 20, most=0),
        ]
        super().__init__(Table(columns, id, "Nothing differs in what history kept of the two."))
        self._good, self._all = good.run, differences(good, this)

    async def load(self) -> None:
        rows = [one for one in self._all if has_words(self.wanted, *one[:4])]
        good = f"{self._good.id[:SHORT_ID]} of {clock(self._good.started)}"
        self.show_rows(rows, f"{counted(len(rows), 'difference')} from good run {good}")

    def about(self, row: Difference) -> list[Words]:
        return [f"{row.node} {row.what}".strip() + f" was {row.good or 'none'}", f"now {row.this}"]

    @action("replay-good", "o", footer="replay the good run")
    def replay_good(self) -> None:
        """Replay the good run."""
        self.app.run_command(f"run {self._good.id}")
