"""What the nodes do on an open connection: publish, request and receive."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from proton import Delivery, Endpoint

from plantline_engine.connectors.amqp._links import NoAddress, Receiver, Sender
from plantline_engine.connectors.amqp._messages import Received, Unreadable
from plantline_engine.connectors.amqp._wire import Wire, said
from plantline_engine.model.limits import PAYLOAD_BYTES
from plantline_engine.model.units import format_size
from plantline_engine.sdk import Broke, Down, Host, NodeError, Refused

if TYPE_CHECKING:
    from plantline_engine.connectors.amqp.connection import Amqp

# RabbitMQ allows a connection 64 sessions, and each link has one.
_SENDERS = 32
_ADDRESSES_AT_ONCE = 16
_RECEIVERS = 16
_REPLY_CREDIT = 100
_AFTER_FULL = 1000


@asynccontextmanager
async def open_client(broker: "Amqp", host: Host) -> AsyncIterator["Client"]:
    wire, tls = Wire(broker, host), broker.tls.context(host) if broker.tls else None
    try:
        try:
            await asyncio.get_running_loop().create_connection(
                lambda: wire, *broker.endpoint, ssl=tls
            )
        except OSError as error:
            raise Down(f"{broker.address}: {str(error) or 'it closed; check tls'}") from None
        await wire.until(lambda: wire.is_open)
        yield Client(wire)
    finally:
        try:  # a socket that is closed with input unread is reset, which could lose our accepts
            wire.connection.close()
            with suppress(Down, TimeoutError):
                async with asyncio.timeout(1 if wire.is_open else 0):
                    await wire.until(lambda: wire.connection.state & Endpoint.REMOTE_CLOSED)
        finally:
            wire.close()


class Client:
    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self._senders: OrderedDict[str, Sender] = OrderedDict()
        self._inboxes: dict[str | None, Inbox] = {}
        self._attaching = asyncio.Lock()
        self._receiving = asyncio.Semaphore(_RECEIVERS)

    async def publish(
        self,
        messages: Iterable[tuple[str, bytes]],
        accepted: Callable[[list[int]], None] = lambda _: None,
    ) -> list[NodeError | None]:
        """What became of each of the first (address, message): None if it was accepted.

        `accepted` is given the positions of those, even if the wait for the others is cut short.
        """
        sent: list[tuple[Sender, Delivery]] = []
        unsent: list[NodeError | None] = []
        try:
            try:
                await self._send(messages, sent)
            except (Refused, Down) as error:
                unsent.append(error)
            outcomes = [await _outcome(sender, delivery) for sender, delivery in sent]
        finally:
            accepted([n for n, (_, one) in enumerate(sent) if one.remote_state == one.ACCEPTED])
        for _, delivery in sent:
            delivery.settle()
        return outcomes + unsent

    async def _send(
        self, messages: Iterable[tuple[str, bytes]], sent: list[tuple[Sender, Delivery]]
    ) -> None:
        senders: dict[str, Sender] = {}
        for address, data in messages:
            if address not in senders:
                if len(senders) == _ADDRESSES_AT_ONCE:
                    return
                senders[address] = await self._sender(address)
                if not sent:
                    await senders[address].until_credit()
                elif senders[address].link.credit <= 0:  # what has gone must not wait for it
                    return
            sender = senders[address]
            if 0 < (largest := sender.link.remote_max_message_size) < len(data):
                raise Refused(f"the broker takes at most {format_size(largest)}")
            sent.append((sender, sender.send(data)))
            if sender.one_by_one:
                sender.one_by_one -= 1
                return

    async def _sender(self, address: str) -> Sender:
        async with self._attaching:
            sender = self._senders.pop(address, None)
            if sender and sender.fault:
                sender.close()
            if not sender or sender.fault:
                idle = (a for a, other in self._senders.items() if not other.link.unsettled)
                if len(self._senders) >= _SENDERS and (oldest := next(idle, None)):
                    self._senders.pop(oldest).close()
                sender = await Sender(self.wire, address).attach()
            self._senders[address] = sender
        return sender

    async def inbox(self, address: str | None) -> "Inbox":
        async with self._attaching:
            inbox = self._inboxes.get(address)
            if not inbox or inbox.receiver.fault:
                if inbox:
                    inbox.receiver.close()
                inbox = self._inboxes[address] = Inbox(await Receiver(self.wire, address).attach())
            return inbox

    async def receive(
        self, address: str, most: int, wait: float
    ) -> tuple[list[Received | Unreadable], Callable[[], None]]:
        """Messages, and a function that settles them. Until then the broker keeps them."""
        async with self._receiving:
            receiver = await Receiver(self.wire, address).attach()
            try:
                receiver.link.flow(most)
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await receiver.until(lambda: receiver.ready)
                await receiver.drain(0)
            except BaseException:
                receiver.close()
                raise
        taken, room = [], PAYLOAD_BYTES
        for delivery, message in receiver.take():
            taken.append((delivery, message))
            if isinstance(message, Received) and (room := room - message.size) <= 0:
                break

        def settle() -> None:
            receiver.settle(taken)
            receiver.close()

        return [message for _, message in taken], settle


async def _outcome(sender: Sender, delivery: Delivery) -> NodeError | None:
    if not delivery.settled:
        try:
            await sender.until(lambda: delivery.settled or delivery.remote_state, Broke)
        except Broke as error:
            return error
    state = delivery.remote_state
    if state == Delivery.ACCEPTED:
        return None
    if state == Delivery.RELEASED:
        return NoAddress(f"the broker has no queue that takes messages for '{sender.address}'")
    condition = delivery.remote.condition
    if state == Delivery.REJECTED and condition and "resource-limit" not in condition.name:
        return Refused(f"the broker rejected it: {said(condition)}")
    sender.one_by_one = _AFTER_FULL
    # With no reason given, this is how RabbitMQ says that a queue is full or unavailable.
    return Down(f"'{sender.address}' takes no more now, and may be full: {said(condition)}")


class Inbox:
    """Where replies arrive, each found by its correlation id. One that is late is dropped."""

    def __init__(self, receiver: Receiver) -> None:
        self.receiver = receiver
        self.address: str = receiver.address or receiver.link.remote_source.address
        self.replies: dict[str, Received | None] = {}
        """A request adds its id before it is sent, and removes it when it ends."""
        receiver.link.flow(_REPLY_CREDIT)

    async def reply_to(self, identity: str) -> Received:
        await self.receiver.until(lambda: self._collect()[identity])
        reply = self.replies[identity]
        assert reply
        return reply

    def _collect(self) -> dict[str, Received | None]:
        if taken := list(self.receiver.take()):
            for _, message in taken:
                if isinstance(message, Received):
                    identity = str(message.metadata.get("correlationId"))
                    if identity in self.replies:
                        self.replies[identity] = message
            self.receiver.settle(taken)
            self.receiver.link.flow(len(taken))
            self.receiver.wire.flush()
        return self.replies
