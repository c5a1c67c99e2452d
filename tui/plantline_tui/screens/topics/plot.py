"""A trend, drawn as a band from each column's lowest reading to its highest."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from plantline_engine.model.namespace import Bucket, GetTrend, TopicDetail
from plantline_engine.model.values import Json
from plantline_tui.shell.view import View
from plantline_tui.widgets.lines import Line, Span, fit, spread
from plantline_tui.widgets.words import clock

_AXIS = 10
_HALVES, _ASCII_HALVES = " ▄▀█", " .'|"
_THRESHOLDS = {
    "warn_below": "warn",
    "warn_above": "warn",
    "critical_below": "bad",
    "critical_above": "bad",
}


@dataclass
class Trend:
    since: datetime
    until: datetime
    buckets: Sequence[Bucket]
    schema: dict[str, Json]

    @classmethod
    async def fetch(cls, view: View, detail: TopicDetail, span: timedelta | None) -> "Trend | None":
        """The last `span` of a topic's history, or all of it. None if that holds no number."""
        if detail.extent is None:
            return None
        since, last = detail.extent
        since = last - span if span and last - since > span else since
        call = GetTrend(detail.row.topic, since, None, max(view.size.width - 2 - _AXIS, 1))
        buckets = await view.ask(call)
        return cls(since, last, buckets, detail.schema or {}) if buckets else None

    @property
    def lowest(self) -> float:
        return min(bucket.min for bucket in self.buckets)

    @property
    def highest(self) -> float:
        return max(bucket.max for bucket in self.buckets)

    @property
    def figures(self) -> str:
        count = sum(bucket.count for bucket in self.buckets)
        average = sum(bucket.average * (bucket.count / count) for bucket in self.buckets)
        return f"{count:,} values · min {self.lowest:g} · mean {average:.5g} · max {self.highest:g}"

    def draw(self, width: int, height: int, ascii_only: bool) -> list[Line]:
        """The last line is the time axis."""
        rows, columns = max(height - 1, 1), max(width - _AXIS, 1)
        low, high = self.lowest, self.highest

        def step(value: float) -> int:
            """In half rows from the bottom."""
            return round((value - low) / (high - low) * (2 * rows - 1)) if high > low else rows

        grid: list[list[Span]] = [[(" ", "")] * columns for _ in range(rows)]
        labels = {0: (low, "muted"), rows - 1: (high, "muted")} if high > low else {}
        labels = labels or {rows // 2: (low, "muted")}
        for name, ink in _THRESHOLDS.items():
            if (
                self.schema.get(name) is not None
                and low < (limit := float(self.schema[name])) < high
            ):
                grid[step(limit) // 2] = [("╌", ink)] * columns
                labels.setdefault(step(limit) // 2, (limit, ink))
        glyphs = _ASCII_HALVES if ascii_only else _HALVES
        for x, (bottom, top, ink) in self._bands(columns).items():
            halves = range(step(bottom), step(top) + 1)
            for y in range(halves[0] // 2, halves[-1] // 2 + 1):
                grid[y][x] = glyphs[(2 * y in halves) + 2 * (2 * y + 1 in halves)], ink
        lines = [[*_label(labels.get(y)), *_merged(grid[y])] for y in reversed(range(rows))]
        times = spread((clock(self.since), "muted"), (clock(self.until), "muted"), columns)
        return [*lines, [(" " * _AXIS, ""), *times]]

    def _bands(self, columns: int) -> dict[int, tuple[float, float, str]]:
        """A column with no reading carries the one before it on, dimmed."""
        length = self.until - self.since or timedelta.resolution
        bands: dict[int, tuple[float, float, str]] = {}
        before = self.buckets[0]
        for bucket in self.buckets:
            x = min(max(round((bucket.start - self.since) / length * columns), 0), columns - 1)
            for gap in range(next(reversed(bands), x) + 1, x):
                bands[gap] = before.average, before.average, "muted"
            reach = bucket.min, bucket.max, *bands.get(x, ())[:2]
            # It reaches to the column before, so that a jump is a line and not two dots.
            bands[x] = min(*reach, before.max), max(*reach, before.min), "accent"
            before = bucket
        return bands


def _label(label: tuple[float, str] | None) -> Line:
    if label is None:
        return [(" " * (_AXIS - 1) + "│", "muted")]
    value, ink = label
    text = next(t for digits in (7, 4, 1) if len(t := f"{value:.{digits}g}") <= _AXIS - 2)
    return [*fit((text, ink), _AXIS - 2, right=True), (" ┤", "muted")]


def _merged(cells: list[Span]) -> Line:
    by_ink = groupby(cells, key=lambda cell: cell[1])
    return [("".join(glyph for glyph, _ in run), ink) for ink, run in by_ink]
