"""Each connector's library on its own, doing the durable part of the connector's work.

An output reads a batch from a SQLite buffer, sends it, and deletes it once it is confirmed. A
trigger parses what has arrived, stores it, and then acknowledges. SQLite runs as Plantline's does:
WAL, with synchronous=FULL. Each function gives the seconds that it took, without connecting.
"""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import proton
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from benchmarks.harness.databases import DatabaseServer
from benchmarks.harness.driving import reading
from benchmarks.harness.rabbitmq import RabbitMq, data_message

PRODUCED = "2027-01-02T03:04:05.678901Z"


class Store:
    def __init__(self, folder: Path, waiting: int = 0) -> None:
        self._file = sqlite3.connect(folder / "bare.db")
        self._file.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE TABLE messages (id INTEGER PRIMARY KEY, body TEXT)"
        )
        self.count = 0
        self.add([reading(seq) for seq in range(waiting)])

    def add(self, values: Sequence[object]) -> None:
        with self._file:
            rows = [(json.dumps(value),) for value in values]
            self._file.executemany("INSERT INTO messages (body) VALUES (?)", rows)
        self.count += len(values)

    def batches(self, size: int) -> Iterator[list[tuple[int, str]]]:
        """Each is deleted when the next is asked for."""
        while rows := self._file.execute("SELECT * FROM messages LIMIT ?", [size]).fetchall():
            yield rows
            with self._file:
                self._file.execute("DELETE FROM messages WHERE id <= ?", [rows[-1][0]])


async def kafka_publish(store: Store, brokers: str, topic: str) -> float:
    async with AIOKafkaProducer(
        bootstrap_servers=brokers, enable_idempotence=True, max_batch_size=2**19
    ) as producer:
        began = time.monotonic()
        for rows in store.batches(4000):
            sent = [
                await producer.send(
                    topic,
                    body.encode(),
                    json.loads(body)["series"].encode(),
                    headers=[("id", b"%d" % key), ("produced-at", PRODUCED.encode())],
                )
                for key, body in rows
            ]
            for confirmation in sent:
                await confirmation
        return time.monotonic() - began


async def kafka_trigger(store: Store, brokers: str, topic: str, count: int) -> float:
    async with AIOKafkaConsumer(
        topic,
        bootstrap_servers=brokers,
        group_id="bare",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
    ) as consumer:
        began = time.monotonic()
        while store.count < count:
            fetched = await consumer.getmany(timeout_ms=1000, max_records=1000)
            store.add(
                [
                    [
                        r.topic,
                        r.partition,
                        r.offset,
                        r.key.decode(),
                        r.timestamp,
                        json.loads(r.value),
                    ]
                    for records in fetched.values()
                    for r in records
                ]
            )
            await consumer.commit()
        return time.monotonic() - began


def amqp_publish(store: Store, server: RabbitMq, address: str) -> float:
    with server.connect() as connection:
        link = connection.create_sender(address).link
        began = time.monotonic()
        for rows in store.batches(500):
            sent = [
                link.send(
                    data_message(
                        body.encode(), id=str(key), properties={"id": key, "produced-at": PRODUCED}
                    )
                )
                for key, body in rows
            ]
            for delivery in sent:
                connection.wait(lambda delivery=delivery: delivery.settled)
                delivery.settle()
        return time.monotonic() - began


def amqp_trigger(store: Store, server: RabbitMq, address: str, count: int) -> float:
    with server.connect() as connection:
        receiver = connection.create_receiver(address, credit=200)
        began = time.monotonic()
        while store.count < count:
            messages: list[proton.Message] = [receiver.receive()]
            while receiver.fetcher.has_message:
                messages.append(receiver.receive())
            store.add([[m.id, m.subject, m.properties, _parsed(m.body)] for m in messages])
            for _ in messages:
                receiver.accept()
        return time.monotonic() - began


def _parsed(body: Any) -> object:
    return json.loads(bytes(body))


async def sql_insert(store: Store, server: DatabaseServer) -> float:
    connection = await server.connect()
    began = time.monotonic()
    for rows in store.batches(4000):
        values = [tuple(json.loads(body).values()) for _, body in rows]
        if server.dialect == "postgres":
            await connection.executemany("INSERT INTO readings VALUES ($1, $2, $3)", values)
        else:
            async with connection.cursor() as cursor:
                await cursor.executemany("INSERT INTO readings VALUES (%s, %s, %s)", values)
            await connection.commit()
    seconds = time.monotonic() - began
    await (connection.close() if server.dialect == "postgres" else connection.ensure_closed())
    return seconds
