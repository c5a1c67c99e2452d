"""How fast a buffer fills and drains, for its forecasts."""

from time import monotonic

_MEMORY = 60.0
"""Seconds that the fill rate looks back, roughly."""


class Gauge:
    def __init__(self) -> None:
        self.entries = self.bytes = 0.0
        """Handed over lately. `fade` keeps this to about the last minute."""
        self.drain_rate: float | None = None
        """Entries a second, when there are enough to fill the batches."""
        self.lost = 0
        """Entries that expired or overflowed since the buffer was last healthy and empty."""
        self._since = monotonic()
        self._largest_batch = 0

    def fade(self) -> None:
        now = monotonic()
        if (kept := _MEMORY / max(now - self._since, _MEMORY)) < 1:
            self.entries, self.bytes = self.entries * kept, self.bytes * kept
            self._since = now - _MEMORY

    def fill_rates(self) -> tuple[float, float]:
        """Entries and bytes a second."""
        seconds = max(monotonic() - self._since, 1)
        return self.entries / seconds, self.bytes / seconds

    def sent(self, entries: int, seconds: float) -> None:
        if 2 * entries >= self._largest_batch and seconds > 0:
            rate, larger = entries / seconds, entries > self._largest_batch
            self.drain_rate = (
                rate if larger or not self.drain_rate else (self.drain_rate + rate) / 2
            )
            self._largest_batch = max(self._largest_batch, entries)
