"""Reaching a cluster, and letting go of it. This reaches into aiokafka, which is pinned.

Left alone, aiokafka hides why it cannot connect, tries for ever, and will not close while a record
is unconfirmed. Here a failure has a cause, and a client can be dropped at any moment.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Collection, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from aiokafka import AIOKafkaClient, AIOKafkaProducer
from aiokafka.conn import create_conn, get_ip_port_afi
from aiokafka.errors import KafkaConnectionError, KafkaError, TopicAuthorizationFailedError
from aiokafka.protocol.admin import ApiVersionRequest
from aiokafka.protocol.metadata import MetadataRequest

from plantline_engine.sdk import Down, Host

if TYPE_CHECKING:
    from plantline_engine.connectors.kafka.connection import Kafka

T = TypeVar("T")

# It logs each of its tries, ten a second. The runtime logs an outage once.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)

_PRODUCERS = 4
_BATCH_BYTES = 512 * 1024
_TOPIC_WAIT = 3.0
"""A cluster that creates a topic on first use needs a moment for it."""


class NoTopic(Down):
    """The cluster is up, but has no such topic for us."""


class Cluster:
    def __init__(self, settings: "Kafka", options: dict[str, Any]) -> None:
        self.settings, self.options = settings, options
        self.closed: asyncio.Future[None] = asyncio.Future()
        self.client = AIOKafkaClient(**options)
        self._idle: list[AIOKafkaProducer] = []
        self._turn = asyncio.Semaphore(_PRODUCERS)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(self.settings.keepalive / 5)
            nodes = [broker.nodeId for broker in self.client.cluster.brokers()]
            try:
                async with asyncio.timeout(self.settings.keepalive):
                    await _first(self.client.send(node, ApiVersionRequest()) for node in nodes)
            except TimeoutError:
                raise Down(f"{self.settings.address} stopped answering") from None
            except KafkaError:
                raise Down(f"{self.settings.address} closed the connection") from None

    async def partitions(self, topic: str) -> int:
        try:
            async with asyncio.timeout(_TOPIC_WAIT):
                return len(await self.client._wait_on_metadata(topic))
        except TopicAuthorizationFailedError:
            raise NoTopic(f"this login may not use the topic '{topic}'") from None
        except TimeoutError:
            if not await self.client.force_metadata_update():
                raise Down(f"{self.settings.address} stopped answering") from None
        if found := self.client.cluster.partitions_for_topic(topic):
            return len(found)
        raise NoTopic(f"the cluster has no topic '{topic}'; create it there")

    @asynccontextmanager
    async def producer(self) -> AsyncIterator[AIOKafkaProducer]:
        """One for the caller alone. Any failure breaks its sequence, so it is then dropped."""
        async with self._turn:
            started = bool(self._idle)
            producer = self._idle.pop() if started else self._new_producer()
            try:
                if not started:
                    await producer.start()
                yield producer
            except BaseException:
                await drop(producer, producer.client)
                raise
            self._idle.append(producer)

    def _new_producer(self) -> AIOKafkaProducer:
        settings = self.settings
        return AIOKafkaProducer(
            **self.options,
            enable_idempotence=True,
            compression_type=None if settings.compression == "none" else settings.compression,
            max_batch_size=min(_BATCH_BYTES, settings.max_message_size),
        )

    async def close(self) -> None:
        self.closed.set_result(None)
        await asyncio.gather(drop(None, self.client), *(drop(p, p.client) for p in self._idle))


@asynccontextmanager
async def open_cluster(settings: "Kafka", host: Host) -> AsyncIterator[Cluster]:
    options = {
        "client_id": settings.client_id,
        "security_protocol": ("SASL_" if settings.password else "")
        + ("SSL" if settings.tls else "PLAINTEXT"),
        "ssl_context": settings.tls.context(host) if settings.tls else None,
        "sasl_mechanism": settings.mechanism.upper(),
        "sasl_plain_username": settings.username,
        "sasl_plain_password": host.secret(settings.password) if settings.password else None,
    }
    patience = settings.keepalive
    _, advertised = await _first(_ask(broker, options, patience) for broker in settings.brokers)
    try:
        nearest, _ = await _first(_ask(broker, options, patience) for broker in advertised)
    except Down as error:
        raise Down(
            f"the cluster answers, but not at the addresses that it advertises ({error}); "
            "check advertised.listeners on the brokers"
        ) from None
    # aiokafka tries these in turn, so one that is known to answer goes first.
    brokers = list(dict.fromkeys([nearest, *advertised]))
    cluster = Cluster(settings, options | {"bootstrap_servers": brokers})
    try:
        await cluster.client.bootstrap()
        yield cluster
    except KafkaError as error:
        raise Down(f"{settings.address}: {explain(error)}") from None
    finally:
        await cluster.close()


async def _ask(broker: str, options: dict[str, Any], patience: float) -> tuple[str, list[str]]:
    """Log in to a broker. Gives its address, and those of all the cluster."""
    host, port, _ = get_ip_port_afi(broker)
    try:
        async with asyncio.timeout(patience):
            link = await create_conn(host, port, **options)
            try:
                answer = await link.send(MetadataRequest([]))
            finally:
                link.close()
    except TimeoutError:
        raise Down(f"no answer from {broker}") from None
    except (KafkaConnectionError, ConnectionResetError):
        raise Down(f"{broker} closed the connection; check the port, tls and login") from None
    except (KafkaError, OSError) as error:
        raise Down(f"{broker}: {explain(error)}") from None
    places = [(f"[{host}]" if ":" in host else host, port) for _, host, port, *_ in answer.brokers]
    if not places:
        raise Down(f"{broker} knows of no broker yet")
    return broker, [f"{host}:{port}" for host, port in places]


async def _first(tries: Iterable[Awaitable[T]]) -> T:
    """The first to succeed. If none does, the failure of the first."""
    tasks = [asyncio.ensure_future(one) for one in tries]
    try:
        waiting = set(tasks)
        while waiting:
            done, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
            if good := [task for task in done if not task.exception()]:
                return good[0].result()
        return tasks[0].result()
    finally:
        await end(tasks)


def explain(error: Exception) -> str:
    """A broker's error by its name in the protocol, which is what its manual and logs use."""
    name = getattr(error, "message", None)
    return ": ".join([name, *map(str, error.args[:1])]) if name else str(error)


async def drop(owner: Any, client: AIOKafkaClient) -> None:
    """End a producer's or a consumer's client now, with nothing more sent and nothing awaited."""
    if owner:
        owner._closed = True
    for link in client._conns.values():
        link._on_close_cb = None
        if link._writer:
            link._writer.transport.abort()
    while tasks := [task for task in asyncio.all_tasks() if _works_for(task, client)]:
        await end(tasks)
    await client.close()


async def end(tasks: Collection[asyncio.Future[Any]]) -> None:
    """Parts of aiokafka swallow a cancellation and carry on, so this repeats it."""
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=0.05)
    await asyncio.gather(*tasks, return_exceptions=True)


def _works_for(task: asyncio.Task[Any], client: AIOKafkaClient) -> bool:
    """aiokafka keeps no list of its tasks. Each is a method of a part that has the client."""
    frame = getattr(task.get_coro(), "cr_frame", None)
    if not frame or not frame.f_globals["__name__"].startswith("aiokafka."):
        return False
    part = frame.f_locals.get("self")
    return client in (part, getattr(part, "client", None), getattr(part, "_client", None))
