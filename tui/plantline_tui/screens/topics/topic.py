"""One topic: its trend, its history, and the pipelines around it."""

from datetime import timedelta

from textual.app import ComposeResult

from plantline_engine.model.namespace import GetTopic, ListReadings, Reading, TopicDetail
from plantline_engine.model.units import parse_duration
from plantline_engine.model.values import encode
from plantline_tui.screens.topics import words
from plantline_tui.screens.topics.findings import FindingsScreen
from plantline_tui.screens.topics.plot import Trend
from plantline_tui.shell.actions import action
from plantline_tui.shell.app import Console
from plantline_tui.shell.copying import as_json, copy
from plantline_tui.shell.dialogs import Choice, Picker, Reader
from plantline_tui.shell.view import View
from plantline_tui.widgets.lines import Line, Note, joined, rule, wrap
from plantline_tui.widgets.table import Column, Table
from plantline_tui.widgets.words import age, clock

_SPANS = ("1m", "10m", "1h", "8h", "24h", "7d", "all")
_PAGE, _MOST = 100, 10_000
_COLUMNS: list[Column[Reading]] = [
    Column("TIME", lambda one: f"{clock(one.at)}.{one.at.microsecond // 1000:03}", 12),
    Column("QUALITY", lambda one: words.quality(one.quality), 7, most=24),
    Column("VALUE", lambda one: words.value(_start(one), one.unit), 20, most=0),
]


def _start(reading: Reading) -> str:
    return encode(reading.value)[:500].decode(errors="ignore")


def _no_reading(view: "TopicScreen") -> str | None:
    return None if view.history.rows else "it has no history"


class TopicScreen(View):
    DEFAULT_CSS = "TopicScreen .facts { padding: 0 1; }"

    watches = ("topics",)
    every = 1

    def __init__(self, topic: str) -> None:
        super().__init__()
        self.crumb = self.topic = topic
        self.facts = Note(self._facts, classes="facts")
        empty = "No history is kept for this topic. Its latest value stays."
        self.history = Table(_COLUMNS, lambda reading: reading.cursor, empty)
        self._detail: TopicDetail | None = None
        self._trend: Trend | None = None
        self._span, self._limit = _SPANS.index("1h"), _PAGE

    def body(self) -> ComposeResult:
        yield from (self.facts, self.history)

    def command_line(self) -> list[str]:
        return ["--open", f"topic {self.topic}"]

    async def load(self) -> None:
        detail, span = await self.ask(GetTopic(self.topic)), _SPANS[self._span]
        length = None if span == "all" else timedelta(seconds=parse_duration(span))
        trend = await Trend.fetch(self, detail, length)
        self._detail, self._trend = detail, trend
        self.facts.repaint()
        readings = await self.ask(ListReadings(self.topic, limit=self._limit))
        self.history.show(readings, cursor=None if self.history.cursor else 0)

    def on_listing_moved(self) -> None:
        if self._limit - _PAGE // 4 < self.history.cursor and self._limit < _MOST:
            self._limit += _PAGE
            self.reload()

    def _facts(self, width: int) -> list[Line]:
        if (detail := self._detail) is None or (row := detail.row).at is None:
            return []
        now = [(text, ink or "strong") for text, ink in words.value(row.preview, row.unit)]
        lines = [
            joined([now, words.quality(row.quality), f"{age(row.at)} ago", words.state(row)]),
            words.rules(detail.schema),
            words.lineage(detail),
        ]
        if trend := self._trend:
            span = _SPANS[self._span]
            title = f"{'all history' if span == 'all' else f'last {span}'} · {trend.figures}"
            height = max((self.app.size.height - 6) // 2, 3)
            lines += [rule(title, width), *trend.draw(width, height, self.app.ascii_only)]
        return [*lines, rule("history", width)]

    @action("shorter", "[", footer="shorter", unless=lambda v: not v._span and "it is the shortest")
    def shorter(self) -> None:
        """Show the trend of a shorter time."""
        self._span -= 1
        self.reload()

    @action(
        "longer",
        "]",
        footer="longer",
        unless=lambda view: view._span == len(_SPANS) - 1 and "all history is shown",
    )
    def longer(self) -> None:
        """Show the trend of a longer time."""
        self._span += 1
        self.reload()

    @action("violations", "v", footer="violations")
    def violations(self, below: str = "") -> None:
        """List this topic's violations."""
        self.app.open(FindingsScreen("violations", below or self.topic))

    @action("alerts", "a", footer="alerts")
    def alerts(self, below: str = "") -> None:
        """List this topic's alerts."""
        self.app.open(FindingsScreen("alerts", below or self.topic))

    @action("lineage", "p", footer="pipelines")
    async def lineage(self) -> None:
        """Open a pipeline that publishes to it, or subscribes to it."""
        detail = await self.ask(GetTopic(self.topic))
        roles = {"publishes": detail.publishers, "subscribes": detail.subscribers}
        choices = [Choice(name, name, (role, "muted")) for role in roles for name in roles[role]]
        if name := await self.app.answer(Picker(f"Pipelines of {self.topic}", choices)):
            self.app.run_command(f"edit {name}")

    @action("show", "enter", unless=_no_reading)
    async def show_value(self) -> None:
        """Read the whole value."""
        reading = self.history.rows[self.history.cursor]
        text = as_json(reading.value)[:200_000]
        await self.app.answer(Reader(clock(reading.at), lambda width: wrap(text, width)))

    @action("copy", "y", unless=_no_reading)
    def copy_value(self) -> None:
        """Copy the value as JSON."""
        copy(self.app, as_json(self.history.rows[self.history.cursor].value), "the value")


@action("topic", on=Console)
async def open_topic(app: Console, name: str = "") -> None:
    """Open a topic by its whole name."""
    await app.engine.ask(ListReadings(name, limit=1))  # so that a wrong name opens nothing
    app.open(TopicScreen(name))
