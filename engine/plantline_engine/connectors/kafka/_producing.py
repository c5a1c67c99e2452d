"""Sends messages as one batch of records for each partition."""

import asyncio
import binascii
import random
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from aiokafka import AIOKafkaProducer, errors
from aiokafka.partitioner import murmur2
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from plantline_engine.connectors.kafka._cluster import Cluster, NoTopic, explain
from plantline_engine.model.units import format_size
from plantline_engine.model.values import to_bytes
from plantline_engine.sdk import Down, Message, Refused, Unanswered
from plantline_engine.sdk.confirmed import Confirmed


class _InvalidRecord(errors.BrokerResponseError):  # type: ignore[misc]
    """Such as one with no key for a compacted topic. aiokafka would call it unknown."""

    errno, message = 87, "INVALID_RECORD"


_RECORD_FAULTS = (
    errors.CorruptRecordException,
    errors.InvalidTimestampError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.kafka_errors.setdefault(_InvalidRecord.errno, _InvalidRecord),
)

_estimate = DefaultRecordBatchBuilder.estimate_size_in_bytes
_short_hash = lru_cache(maxsize=2**14)(murmur2)


def partition_of(key: bytes, partitions: int) -> int:
    """As the Java client chooses, so that a key has one partition whoever produces it."""
    return int((_short_hash if len(key) < 256 else murmur2)(key) & 0x7FFFFFFF) % partitions


class Shipment:
    """The first messages, up to one that is refused or that would need a second batch.

    With one batch to a partition, no record can get past one that failed.
    """

    def __init__(
        self, cluster: Cluster, confirmed: Confirmed, *, in_order: bool, fixed_topic: bool
    ) -> None:
        self._cluster, self._in_order, self._fixed_topic = cluster, in_order, fixed_topic
        self._confirmed = confirmed
        self._batches: dict[tuple[str, int], tuple[Any, list[str]]] = {}
        self._replies: list[Refused | None] = []

    async def send(self, messages: Sequence[Message]) -> list[Refused | None]:
        sending = asyncio.ensure_future(self._send(messages))
        try:
            either: list[asyncio.Future[Any]] = [sending, self._cluster.closed]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not sending.done():
                raise Unanswered(f"the link to {self._cluster.settings.address} was lost")
            sending.result()
        except _RECORD_FAULTS as error:
            raise Refused(f"the broker refused it: {explain(error)}") from None
        except errors.BrokerResponseError as error:
            raise Down(f"the broker says {explain(error)}") from None
        except errors.KafkaError as error:
            raise Unanswered(explain(error)) from None
        finally:
            sending.cancel()
        self._confirmed.forget(message.id for message in messages[: len(self._replies)])
        return self._replies

    async def _send(self, messages: Sequence[Message]) -> None:
        async with self._cluster.producer() as producer:
            try:
                await self._pack(producer, messages)
            except Refused as refusal:
                self._replies.append(refusal)
            except binascii.Error as error:
                self._replies.append(Refused(f"it cannot be encoded: {error}"))
            except NoTopic as missing:
                if self._fixed_topic:  # no message is to blame, so all wait for the topic
                    raise
                self._replies.append(Refused(str(missing)))
            deliveries = (self._deliver(producer, *place) for place in self._batches)
            for failure in await asyncio.gather(*deliveries, return_exceptions=True):
                if failure:
                    raise failure

    async def _deliver(self, producer: AIOKafkaProducer, topic: str, partition: int) -> None:
        """Noted at once, since another partition may yet fail the shipment or time it out."""
        batch, ids = self._batches[topic, partition]
        await (await producer.send_batch(batch, topic, partition=partition))
        self._confirmed.add(ids)

    async def _pack(self, producer: AIOKafkaProducer, messages: Sequence[Message]) -> None:
        largest = self._cluster.settings.max_message_size
        partitions: dict[str, int] = {}
        any_key = random.randbytes(4)
        for message in messages:
            body, identity = message.body, message.id
            if identity in self._confirmed:
                self._replies.append(None)
                continue
            topic, value = body["topic"], to_bytes(body["payload"])
            key = to_bytes(body["key"]) if "key" in body else None
            headers = [
                ("plantline-id", identity.encode()),
                ("plantline-produced-at", message.produced.encode()),
            ]
            if "headers" in body:
                headers += [(name, to_bytes(text)) for name, text in body["headers"].items()]
            if _estimate(key, value, headers) > largest:
                raise Refused(f"it is over the max_message_size of {format_size(largest)}")
            if topic not in partitions:
                partitions[topic] = await self._cluster.partitions(topic)
            # Kafka keeps order only within a partition, so ordered records with no key share one.
            chooser = key if key is not None else topic.encode() if self._in_order else any_key
            place = topic, partition_of(chooser, partitions[topic])
            if place not in self._batches:
                self._batches[place] = producer.create_batch(), []
            batch, ids = self._batches[place]
            if batch.append(timestamp=None, key=key, value=value, headers=headers) is None:
                return
            ids.append(identity)
            self._replies.append(None)
