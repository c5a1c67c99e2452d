"""Tells attached consoles which parts of the plant have changed."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from plantline_storage import historian
from plantline_storage.journal import Batch, Journal


class Subscriber:
    def __init__(self) -> None:
        self.topics: set[str] = set()
        self.something_changed = asyncio.Event()


class Changes:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._subscribers: set[Subscriber] = set()
        journal.on_commit.append(self._committed)

    def mark(self, topic: str) -> None:
        """Said once what has been written so far can be read."""
        if self._subscribers:
            self._journal.after_commit(lambda: self._tell(topic))

    @contextmanager
    def subscribed(self) -> Iterator[Subscriber]:
        self._subscribers.add(subscriber := Subscriber())
        try:
            yield subscriber
        finally:
            self._subscribers.remove(subscriber)

    def _committed(self, batch: Batch) -> None:
        if self._subscribers and (
            batch.records or batch.counts or historian.ADD_FINDING in batch.rows
        ):
            self._tell("runs")
            if historian.ADD in batch.rows or historian.ADD_FINDING in batch.rows:
                self._tell("topics")
            if any(name.startswith("entry:") for _, name in batch.counts):
                self._tell("buffers")

    def _tell(self, topic: str) -> None:
        for subscriber in self._subscribers:
            subscriber.topics.add(topic)
            subscriber.something_changed.set()
