"""Counts over time: the last 24 hours from storage, and the last minutes from memory."""

import time
from collections import Counter, defaultdict

from plantline_engine.model.records import ENDED
from plantline_engine.model.status import SKIP_REASONS, Metrics, Skip, SkipTimeline
from plantline_engine.runtime import clock
from plantline_storage import counters
from plantline_storage.journal import Batch, Journal

DAY = 86400
PERIOD, PERIODS = 10, 30


class Meter:
    def __init__(self, journal: Journal) -> None:
        self._database = journal.database
        self.runs_finished = 0
        self._skipped: Counter[str] = Counter()
        self._periods: defaultdict[int, Counter[str]] = defaultdict(Counter)
        journal.on_commit.append(self._count)

    def _count(self, batch: Batch) -> None:
        period = int(time.monotonic() // PERIOD)
        if period not in self._periods:
            for old in [old for old in self._periods if old < period - PERIODS]:
                del self._periods[old]
        for (pipeline, name), count in batch.counts.items():
            if name in ENDED:
                self._periods[period][pipeline] += count
                self.runs_finished += count
            elif name.startswith(counters.SKIP):
                self._skipped[pipeline] += count

    def rate(self, pipeline: str) -> list[int]:
        now = int(time.monotonic() // PERIOD)
        periods = (self._periods.get(period) for period in range(now - PERIODS + 1, now + 1))
        return [counts[pipeline] if counts else 0 for counts in periods]

    async def metrics(self, pipeline: str | None, skips_window: float) -> defaultdict[str, Metrics]:
        now = int(time.time())
        day = skips = await counters.totals(self._database, now - DAY, pipeline)
        if skips_window != DAY:
            skips = await counters.totals(self._database, now - int(skips_window), pipeline)
        found: defaultdict[str, Metrics] = defaultdict(Metrics)
        for name, counts in day.items():
            metrics = found[name]
            for counter in (*ENDED, "fires", "rejected", "silent", "unchanged"):
                setattr(metrics, counter, counts.get(counter, 0))
            if timed := metrics.runs - metrics.cancelled:
                metrics.average_ms = counts.get("took_us", 0) / timed / 1000
            metrics.entries = _under("entry:", counts)
        for name, counts in skips.items():
            by_reason = _under(counters.SKIP, counts).items()
            found[name].skips = {SKIP_REASONS[reason]: count for reason, count in by_reason}
        return found

    async def skips(self, pipeline: str, window: float) -> SkipTimeline:
        rows = await counters.skips(self._database, pipeline, int(time.time() - window))
        skips = [
            Skip(clock.moment(at * clock.SECOND), SKIP_REASONS[name.split(":")[1]], count)
            for at, name, count in rows
        ]
        return SkipTimeline(skips, self._skipped[pipeline])


def _under(prefix: str, counts: dict[str, int]) -> dict[str, int]:
    return {name.removeprefix(prefix): n for name, n in counts.items() if name.startswith(prefix)}
