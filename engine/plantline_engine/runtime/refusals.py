"""The messages that a destination refused, and what people decide about them."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

from plantline_engine.model.status import RefusalGroup
from plantline_engine.runtime import clock
from plantline_storage import entries
from plantline_storage.database import Found
from plantline_storage.run_ids import id_of

if TYPE_CHECKING:
    from plantline_engine.runtime.outlet import Outlet

_PAGE = 2000
_MOST_GROUPS = 100
# Three digits may be a status code, which is part of the cause.
_PARTICULARS = re.compile(r"'[^']*'|=\([^)]*\)|(?<![\w.])(?!\d{3}\b(?!\.))\d[\d.]*")


def cause_of(reason: str) -> str:
    """A reason without the values that differ from one message to the next."""
    return _PARTICULARS.sub("...", reason)


class Refusals:
    def __init__(self, outlet: "Outlet") -> None:
        self._outlet, self._journal = outlet, outlet.journal
        self.count = self.bytes = 0
        self.first: int | None = None
        """The oldest one's key. On an in-order output nothing behind it is sent."""
        self.releasing: asyncio.Task[None] | None = None

    def add(self, key: int, size: int, count: int = 1) -> None:
        self.count, self.bytes = self.count + count, self.bytes + size
        self.first = min(key, self.first or key)

    async def _find_first(self) -> None:
        await self._journal.committed()
        rows = await entries.refused(self._journal.database, self._outlet.owner, 0, 1)
        self.first = rows[0].key if rows else None

    async def groups(self) -> list[RefusalGroup]:
        groups: dict[str, RefusalGroup] = {}
        async for rows in self._pages(lambda _: True):
            for row in rows:
                cause, at = cause_of(row.reason), clock.moment(row.produced)
                if cause not in groups and len(groups) < _MOST_GROUPS:
                    groups[cause] = RefusalGroup(cause, row.reason, id_of(row.key), 0, at, at)
                if group := groups.get(cause):
                    group.count, group.last = group.count + 1, at
        return sorted(groups.values(), key=lambda group: -group.count)

    async def matching(self, key: int | None, cause: str | None) -> list[int]:
        def wanted(row: Found) -> bool:
            return key in (None, row.key) and cause in (None, cause_of(row.reason))

        return [row.key async for rows in self._pages(wanted) for row in rows]

    async def decide(self, keys: list[int], state: str, reason: str | None) -> None:
        """Make these `waiting` again, or `discarded`."""
        outlet, journal = self._outlet, self._journal
        for start in range(0, len(keys), _PAGE):
            async with outlet.courier.paused:
                await journal.committed()
                rows = await entries.still_refused(journal.database, keys[start : start + _PAGE])
                batch, count = journal.batch(), len(rows)
                batch.statements.append(entries.set_state([r.key for r in rows], state, reason))
                batch.counts[outlet.lane.name, "entry:refused"] -= count
                size, backlog = sum(row.size for row in rows), outlet.backlog
                self.count, self.bytes = self.count - count, self.bytes - size
                if state == "waiting":  # they go back to their old places, at the front
                    backlog.restart(backlog.count + count, backlog.bytes + size)
                else:
                    batch.counts[outlet.lane.name, f"entry:{state}"] += count
                await self._find_first()
            outlet.check_bound()
            outlet.courier.wake()

    def release_slowly(self, keys: list[int], rate: float) -> None:
        """If the engine stops first, the rest simply stay refused."""

        async def release() -> None:
            step = max(int(rate), 1)
            for start in range(0, len(keys), step):
                await asyncio.sleep(step / rate if start else 0)
                await self.decide(keys[start : start + step], "waiting", None)

        self.stop_releasing()
        self.releasing = self._outlet.lane.engine.spawn(release())

    def stop_releasing(self) -> None:
        if self.releasing:
            self.releasing.cancel()

    async def _pages(self, wanted: Callable[[Found], bool]) -> AsyncIterator[list[Found]]:
        await self._journal.committed()
        after = 0
        while rows := await entries.refused(
            self._journal.database, self._outlet.owner, after, _PAGE
        ):
            yield [row for row in rows if wanted(row)]
            after = rows[-1].key
