"""Runs a node's body once for each item."""

import asyncio
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING

from plantline_engine.model.limits import VISITS
from plantline_engine.model.records import Visit
from plantline_engine.model.units import format_size
from plantline_engine.model.values import Json, encode
from plantline_engine.runtime.run import DATA_BUDGET
from plantline_engine.sdk import NodeError

if TYPE_CHECKING:
    from plantline_engine.runtime.context import NodeContext
    from plantline_engine.runtime.walk import Walk

_TURN = 0.005
"""Seconds of work after which other pipelines get their turn."""


class Loop:
    """Each iteration is recorded as a visit of the loop's node, with the item as its result."""

    def __init__(self, context: "NodeContext", items: list[Json], concurrency: int) -> None:
        self._context, self._items, self._concurrency = context, items, concurrency
        self._execution = context.walk.execution
        self._results: list[Json] = [None] * len(items)
        self._open: dict[Walk, Visit] = {}
        self._failure: NodeError | None = None
        self._room = DATA_BUDGET
        self._one_ended = asyncio.Event()

    async def run(self) -> list[Json]:
        try:
            await self._start_all()
            await self._until_fewer_than(1)
        finally:
            for walk in self._open:
                walk.halt()
            while self._open:  # a write under way in the body finishes first
                with suppress(asyncio.CancelledError):
                    await self._until_fewer_than(1)
        if self._failure:
            raise self._failure
        return self._results

    async def _start_all(self) -> None:
        turn_ends = monotonic() + _TURN
        visits, name = self._execution.run.visits, self._context.station.name
        for index, item in enumerate(self._items):
            await self._until_fewer_than(self._concurrency)
            if monotonic() > turn_ends:
                await asyncio.sleep(0)
                turn_ends = monotonic() + _TURN
            if len(visits) > VISITS and (name, (*self._context.walk.at, index)) not in visits:
                self._fail(NodeError(f"the run is over the limit of {VISITS:,} steps", final=True))
            if self._failure:
                return
            self._start(index, item)

    def _start(self, index: int, item: Json) -> None:
        outer, station, run = self._context.walk, self._context.station, self._execution.run
        at = (*outer.at, index)
        if (visit := run.visits.get((station.name, at))) is None:
            visit = Visit(station.name, "running", self._execution.elapsed_us(), at=at, result=item)
            run.visits[station.name, at] = visit
        walk = type(outer)(self._execution, station.body, item, self._ended, outer, at)
        self._open[walk] = visit
        walk.advance()
        self._execution.save(visit if walk in self._open else None)

    def _ended(self, walk: "Walk") -> None:
        visit, index = self._open.pop(walk), walk.at[-1]
        self._one_ended.set()
        self._results[index] = result = walk.result()
        self._room -= len(encode(result))
        if walk.failure:
            self._fail(NodeError(f"item {index}: {walk.failure}", final=walk.failure.final))
        elif self._room < 0:
            self._fail(
                NodeError(f"the results are over {format_size(DATA_BUDGET)} by item {index}")
            )
        if visit.status != "completed" and not self._execution.frozen:
            visit.status = "failed" if walk.failure else "cancelled" if walk.halted else "completed"
            visit.took_us = self._execution.elapsed_us() - visit.offset_us
            self._execution.save(visit)

    def _fail(self, failure: NodeError) -> None:
        self._failure = self._failure or failure
        self._failure.final |= failure.final
        for walk in self._open:
            walk.halt()

    async def _until_fewer_than(self, count: int) -> None:
        while len(self._open) >= count:
            self._one_ended.clear()
            self._execution.add_work(-1)  # the body's nodes say whether the run works or waits
            try:
                await self._one_ended.wait()
            finally:
                self._execution.add_work(1)
