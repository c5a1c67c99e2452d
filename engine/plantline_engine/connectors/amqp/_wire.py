"""Proton's protocol engine on an asyncio socket, with no thread and no events.

Whoever waits for the broker states a condition, which is looked at again after each read.
"""

import asyncio
import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import proton
from proton import Endpoint

from plantline_engine.sdk import Down, Host

if TYPE_CHECKING:
    from plantline_engine.connectors.amqp.connection import Amqp


class Wire(asyncio.Protocol):
    def __init__(self, broker: "Amqp", host: Host) -> None:
        self.address = broker.address
        self.lost: str | None = None
        connection: Any = proton.Connection()  # its annotations are wrong in places
        engine: Any = proton.Transport()
        self.connection, self._engine = connection, engine
        connection.container = f"plantline-{secrets.token_hex(7)}"
        connection.hostname = broker.virtual_host or broker.host
        engine.idle_timeout = 2 * broker.keepalive
        sasl = engine.sasl()
        if broker.password:
            connection.user, connection.password = broker.username, host.secret(broker.password)
            sasl.allow_insecure_mechs = True  # proton does not know of our TLS
            sasl.allowed_mechs("PLAIN")
        else:
            sasl.allowed_mechs("EXTERNAL" if broker.tls and broker.tls.cert_file else "ANONYMOUS")
        engine.bind(connection)
        connection.open()
        self._loop = asyncio.get_running_loop()
        self._socket: asyncio.Transport | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._heard = asyncio.Event()
        self._ending: list[Any] = []

    @property
    def is_open(self) -> bool:
        return bool(self.connection.state & Endpoint.REMOTE_ACTIVE)

    async def until(self, condition: Callable[[], object], failure: type[Down] = Down) -> None:
        """Send what is pending, and wait. Raises `failure` if the connection is lost first."""
        self.flush()
        while not condition():
            if self.lost:
                raise failure(self.lost)
            await self._heard.wait()

    async def begin(self) -> Any:
        """A new session. Proton reuses a channel at once, and RabbitMQ may not have freed it."""
        await self.until(lambda: all(old.state & Endpoint.REMOTE_CLOSED for old in self._ending))
        while self._ending:
            self._ending.pop().free()
        session = self.connection.session()
        session.open()
        return session

    def end(self, session: Any) -> None:
        session.close()
        self._ending.append(session)
        self.flush()

    def flush(self) -> None:
        engine = self._engine
        while self._socket and not self.lost and (size := engine.pending()) > 0:
            self._socket.write(engine.peek(size))
            engine.pop(size)

    def close(self) -> None:
        self.connection.close()
        self.flush()
        self._lose("it was closed")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        self._tick()

    def data_received(self, data: bytes) -> None:
        engine, rest = self._engine, memoryview(data)
        while rest and (room := engine.capacity()) > 0:
            engine.push(rest[:room])
            rest = rest[room:]
        self._tick()

    def connection_lost(self, error: Exception | None) -> None:
        advice = (
            "" if self.is_open else " before accepting it; check the port, tls and virtual_host"
        )
        self._lose(f"{self.address} closed the connection{advice}")

    def _tick(self) -> None:
        """Heartbeats, both ways. Proton says when it wants to be called next."""
        if self.lost:
            return
        deadline = self._engine.tick(self._loop.time())
        if self._timer:
            self._timer.cancel()
        if deadline:
            self._timer = self._loop.call_at(deadline + 0.01, self._tick)
        self.flush()
        if why := self._fault():
            self._lose(why)
        self._wake()

    def _fault(self) -> str | None:
        if self.connection.state & Endpoint.REMOTE_CLOSED:
            return f"{self.address} closed the connection: {said(self.connection.remote_condition)}"
        if not (condition := self._engine.condition):
            return None
        if condition.name == "amqp:unauthorized-access":
            return f"{self.address} refused the login"
        if condition.name == "amqp:resource-limit-exceeded":
            return f"{self.address} stopped answering"
        if not self.is_open:
            return f"{self.address} does not speak AMQP 1.0 here; check the port and tls"
        return f"{self.address}: {said(condition)}"

    def _lose(self, why: str) -> None:
        if self.lost:
            return
        self.lost = why
        if self._timer:
            self._timer.cancel()
        if self._socket:
            self._socket.abort()  # what a hung link has not taken must not arrive late
        self._engine.unbind()
        self._wake()

    def _wake(self) -> None:
        self._heard.set()
        self._heard.clear()


def said(condition: proton.Condition | None) -> str:
    if condition is None:
        return "it gave no reason"
    return (
        f"{condition.description} ({condition.name})" if condition.description else condition.name
    )
