"""A pipeline's numbers: its outcomes over 24 hours, and the fires that it skipped."""

from collections import Counter

from plantline_engine.model.status import Metrics, PipelineStatus, SkipTimeline
from plantline_tui.widgets.lines import Line, Note, Span, joined, rule, spread
from plantline_tui.widgets.words import clock, counted, seconds_since, took

SKIP_SECONDS = 300
PERIOD_SECONDS = 10
"""Of each count in `PipelineStatus.rate`."""


def _outcomes(metrics: Metrics) -> list[tuple[int, str, str, str]]:
    return [
        (metrics.completed, "clean", "good", "━"),
        (metrics.completed_with_errors, "with errors", "warn", "▒"),
        (metrics.failed, "failed", "bad", "█"),
    ]


def _percent(part: int, whole: int) -> str:
    """Never rounded to all or to none."""
    if 0 < part < whole / 100:
        return "<1%"
    return f"{min(round(100 * part / whole), 99 + (part == whole))}%"


def health_words(metrics: Metrics) -> Span:
    if not (ended := metrics.runs - metrics.cancelled):
        return "no runs", "muted"
    ink = (
        "good"
        if metrics.completed == ended
        else "warn"
        if metrics.completed > 0.9 * ended
        else "bad"
    )
    return f"{_percent(metrics.completed, ended)} clean", ink


def rate_words(rate: list[int]) -> str:
    """Of the period under way and the one before, the busier."""
    per_second = max(rate[-2:], default=0) / PERIOD_SECONDS
    return f"{per_second:,.0f}/s" if per_second >= 10 else f"{per_second:g}/s"


def queue_words(pipeline: PipelineStatus) -> str:
    queue = f"{pipeline.load.queued:,} in queue"
    if pipeline.run_order == "in_order":
        return f"In order · {queue}"
    return queue * bool(pipeline.load.queued)


class MetricsPanel(Note):
    def show_status(self, pipeline: PipelineStatus) -> None:
        self.show(lambda width: _metrics_lines(pipeline.metrics, width))


def _metrics_lines(metrics: Metrics, width: int) -> list[Line]:
    average = metrics.average_ms is not None and f"average {took(metrics.average_ms)}"
    cancelled = metrics.cancelled and f"{metrics.cancelled:,} cancelled"
    facts = ["Last 24 h", counted(metrics.runs, "run"), average or None, cancelled or None]
    title = rule(joined(facts), width)
    if not (ended := metrics.runs - metrics.cancelled):
        return [title, [("No run has ended in the last 24 hours.", "muted")], []]
    outcomes = _outcomes(metrics)
    cells = [max(count * width // ended, count > 0) for count, *_ in outcomes]
    cells[cells.index(max(cells))] += width - sum(cells)
    bar = [(glyph * n, ink) for n, (*_, ink, glyph) in zip(cells, outcomes, strict=True)]
    shares = [
        (f"{_percent(count, ended)} {name} ({count:,})", ink if count else "muted")
        for count, name, ink, _ in outcomes
    ]
    return [title, bar, joined(shares)]


class SkipPanel(Note):
    def show_skips(self, timeline: SkipTimeline) -> None:
        """Of the last `SKIP_SECONDS`."""
        self.show(lambda width: _skip_lines(timeline, width))


def _skip_lines(timeline: SkipTimeline, width: int) -> list[Line]:
    reasons, cells = Counter[str](), Counter[int]()
    for skip in timeline.skips:
        reasons[skip.reason] += skip.count
        place = int((1 - seconds_since(skip.at) / SKIP_SECONDS) * width)
        cells[max(min(place, width - 1), 0)] += skip.count
    total, lifetime = reasons.total(), f"{timeline.lifetime:,} lifetime"
    if not total:
        nothing = [("No fire was skipped in the last 5 minutes.", "muted")]
        return [rule(joined(["Skipped fires", lifetime]), width), nothing, [], []]
    rate = f"{total / SKIP_SECONDS * 60:,.1f} per min"
    title = joined(["Skipped fires", (f"{total:,} total", "warn"), rate, lifetime])
    # One by one while they can be told apart, and else by their density.
    most = max(cells.values())
    marks = "│" if most == 1 else "░▒▓█"
    lane = [
        (marks[(cells[n] * len(marks) - 1) // most], "warn") if cells[n] else ("·", "muted")
        for n in range(width)
    ]
    last = max(timeline.skips, key=lambda skip: skip.at)
    primary = f"primary: {reasons.most_common(1)[0][0]}"
    latest = f"last at {clock(last.at)}" + f": {last.reason}" * (len(reasons) > 1)
    axis = spread(("5 min ago", "muted"), ("now", "muted"), width)
    return [rule(title, width), lane, axis, joined([primary, latest])]
