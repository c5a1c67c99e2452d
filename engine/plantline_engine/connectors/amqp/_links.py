"""Links to an address. Each has a session to itself, since a broker may end that over one link."""

import asyncio
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Self

import proton
from proton import Delivery, Endpoint, Terminus

from plantline_engine.connectors.amqp._messages import Received, Unreadable, read
from plantline_engine.connectors.amqp._wire import Wire, said
from plantline_engine.model.limits import PAYLOAD_BYTES
from plantline_engine.sdk import Down

_ENVELOPE_BYTES = 64 * 1024
_DRAIN_WAIT = 5.0


class NoAddress(Down):
    """The broker is up, but has no such address for us."""


class Link:
    def __init__(self, wire: Wire, address: str | None) -> None:
        self.wire, self.address = wire, address
        self._closed = False

    def _create(self, session: Any, name: str) -> Any:
        raise NotImplementedError

    def _far_end(self) -> Any:
        raise NotImplementedError

    async def attach(self) -> Self:
        self._session = await self.wire.begin()
        self.link = self._create(self._session, f"plantline-{secrets.token_hex(7)}")
        self.link.open()
        try:
            # A broker that refuses attaches with no terminus, and then detaches with its reason.
            await self.wire.until(
                lambda: self.fault or self._far_end().type != Terminus.UNSPECIFIED
            )
            if fault := self.fault:
                raise NoAddress(fault)
        except BaseException:
            self.close()
            raise
        return self

    @property
    def fault(self) -> str | None:
        if self._closed:
            return f"the link to '{self.address}' was closed"
        for end in (self.link, self._session):
            # A detach that does not close the link leaves only its reason behind.
            if (condition := end.remote_condition) or end.state & Endpoint.REMOTE_CLOSED:
                place = f"'{self.address}'" if self.address else "a temporary queue"
                return f"the broker closed the link to {place}: {said(condition)}"
        return None

    async def until(self, condition: Callable[[], object], failure: type[Down] = Down) -> None:
        await self.wire.until(lambda: self._closed or condition() or self.fault, failure)
        if self._closed or not condition():
            raise failure(str(self.fault))

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.link.close()
            self.wire.end(self._session)


class Sender(Link):
    one_by_one = 0
    """How many more messages go alone. At a full queue, one could else overtake another."""

    def _create(self, session: Any, name: str) -> Any:
        link = session.sender(name)
        link.target.address = self.address
        link.snd_settle_mode = proton.Link.SND_UNSETTLED
        return link

    def _far_end(self) -> Any:
        return self.link.remote_target

    async def until_credit(self) -> None:
        await self.until(lambda: self.link.credit > 0)

    def send(self, data: bytes) -> Delivery:
        delivery: Delivery = self.link.delivery(self.link.delivery_tag())
        self.link.stream(data)
        self.link.advance()
        return delivery


class Receiver(Link):
    """With no address, the broker makes a queue that lasts as long as the link."""

    def _create(self, session: Any, name: str) -> Any:
        link = session.receiver(name)
        link.snd_settle_mode = proton.Link.SND_UNSETTLED
        if self.address:
            link.source.address = self.address
        else:
            link.source.dynamic = True
            link.source.expiry_policy = Terminus.EXPIRE_WITH_LINK
            capabilities = link.source.capabilities
            capabilities.put_array(False, proton.Data.SYMBOL)
            capabilities.enter()
            capabilities.put_symbol("temporary-queue")
        return link

    def _far_end(self) -> Any:
        return self.link.remote_source

    @property
    def ready(self) -> bool:
        """Whether a whole message has arrived."""
        delivery = self.link.current
        return bool(delivery) and (not delivery.partial or delivery.aborted)

    def take(self) -> Iterator[tuple[Delivery, Received | Unreadable]]:
        """Each message that has arrived. It stays the broker's until it is settled."""
        link = self.link
        while (delivery := link.current) and (not delivery.partial or delivery.aborted):
            size = delivery.pending
            if delivery.aborted:
                delivery.settle()
                link.flow(1)
            elif size > PAYLOAD_BYTES + _ENVELOPE_BYTES:
                link.advance()
                yield delivery, Unreadable("too_large", "it is over the limit of 16 MiB")
            else:
                data = link.recv(size) or b""
                link.advance()
                yield delivery, read(data)

    def settle(self, taken: Iterable[tuple[Delivery, Received | Unreadable]]) -> None:
        """Accept what was read, and reject the rest to the broker's dead-letter queue."""
        if self._closed:
            return
        for delivery, message in taken:
            if isinstance(message, Unreadable):
                delivery.local.condition = proton.Condition("amqp:decode-error", message.why)
                delivery.update(Delivery.REJECTED)
            else:
                delivery.update(Delivery.ACCEPTED)
            delivery.settle()

    async def drain(self, credit: int) -> None:
        """Have the broker send what it holds now, up to our credit, and give up the rest."""
        self.link.drain(credit)
        with suppress(TimeoutError):  # not every broker answers a drain
            async with asyncio.timeout(_DRAIN_WAIT):
                await self.until(lambda: not self.link.draining())
        self.link.drain_mode = False
        await self.until(lambda: self.ready or not self.link.queued)

    def close(self) -> None:
        """Release what arrived and was not taken, so that it counts as no failed delivery."""
        while not self._closed and (delivery := self.link.current) and not delivery.partial:
            delivery.update(Delivery.RELEASED)
            delivery.settle()
        self.wire.flush()
        super().close()
