"""Lets an output send a batch again without the messages in it that have already arrived."""

from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from plantline_engine.sdk.services import Host

_MOST = 100_000


class Confirmed:
    """The ids that a destination has confirmed, and that their buffer has not been told of."""

    def __init__(self) -> None:
        self._ids: OrderedDict[str, None] = OrderedDict()

    def __contains__(self, identity: str) -> bool:
        return identity in self._ids

    def add(self, ids: Iterable[str]) -> None:
        self._ids.update(dict.fromkeys(ids))
        while len(self._ids) > _MOST:
            self._ids.popitem(last=False)

    def forget(self, ids: Iterable[str]) -> None:
        for identity in ids:
            self._ids.pop(identity, None)


@asynccontextmanager
async def open_confirmed(host: Host) -> AsyncIterator[Confirmed]:
    """For `host.shared`, so that it outlives a link."""
    yield Confirmed()
