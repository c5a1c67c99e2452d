"""Order from end to end: OPC UA, a pipeline to the namespace, another to Kafka, and a cut link.

Each tag counts up, so the destination shows what is missing, repeated or out of order. The OPC UA
server is node-opcua. Kafka is librdkafka's mock of three brokers, each behind a proxy.
"""

import asyncio
import json
import os
import signal
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from aiokafka.conn import create_conn
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords

from benchmarks.harness.compare import PLANTLINE, Options, Round, compare
from benchmarks.harness.controllers import NodeOpcUa
from benchmarks.harness.driving import driven
from benchmarks.harness.engines import wait_until_working
from benchmarks.harness.kafka import MockKafka
from benchmarks.harness.servers import HOST, HarnessError
from plantline_engine.connectors.kafka.publish import KafkaPublish
from plantline_engine.model import calls
from plantline_engine.model.order_calls import CheckOrder
from tests.support.proxy import Proxy

Trouble = Literal["cut", "cut in mid-request, then kill -9"]

TAGS = [f"chain{number}" for number in range(36)]
_TOPIC, _PARTITIONS = "readings", 12
_MOST_IN_A_BURST = 100
_PATIENCE = 120

_PLANT = """
{{kind: connection, name: plc, type: opcua, url: "opc.tcp://{opcua}", security: none}}
---
{{kind: connection, name: kafka, type: kafka, brokers: "{kafka}"}}
---
kind: pipeline
name: to-namespace
run_order: in_order
nodes:
  change: {{type: opcua.trigger, connection: plc, interval: 50ms, sampling: 0, tags: {tags}}}
  publish: {{type: uns.publish, topic: "plant/line1/{{{{ $input.tag }}}}"}}
edges: [{{from: change, to: publish}}]
---
kind: pipeline
name: to-kafka
run_order: in_order
nodes:
  reading: {{type: uns.trigger, topics: "plant/line1/#"}}
  send: {{type: kafka.publish, connection: kafka, topic: readings, key: "{{{{ $input.topic }}}}"}}
edges: [{{from: reading, to: send}}]
"""


def benchmark(options: Options) -> bool:
    count, passed = options.count or 182_000, True
    troubles: tuple[Trouble, ...] = ("cut", "cut in mid-request, then kill -9")
    with TemporaryDirectory() as scratch, NodeOpcUa(Path(scratch)) as server:
        for trouble in troubles:
            print(f"\n{count:,} readings of {len(TAGS)} tags, with a {trouble}.")
            contenders = {PLANTLINE: partial(run_chain, server, count, trouble)}
            passed &= compare(contenders, replace(options, rounds=1))
    return passed


class Count:
    """What has reached the destination."""

    def __init__(self) -> None:
        self.ids: dict[tuple[str, int], bytes] = {}
        self.seen: Counter[str] = Counter()
        self._last: dict[str, tuple[int, str]] = {}

    def add(self, reading: dict[str, Any], entry_id: bytes) -> None:
        series, place = reading["topic"], (reading["value"], reading["sourceTimestamp"])
        if first_id := self.ids.get((series, place[0])):
            self.seen["repeats" if first_id == entry_id else "duplicates"] += 1
            return
        self.ids[series, place[0]] = entry_id
        last = self._last.get(series, place)
        self.seen["out of order"] += place[0] < last[0] or place[1] < last[1]
        self._last[series] = max(place, last)


class _Destination:
    def __init__(self, stack: ExitStack) -> None:
        self._mock = mock = stack.enter_context(MockKafka())
        self.count, self._offsets = Count(), [0] * _PARTITIONS
        mock.create_topic(_TOPIC, _PARTITIONS)
        for partition in range(_PARTITIONS):
            mock.control("partition_set_leader", _TOPIC, partition, partition % 3 + 1)
        self.links = [stack.enter_context(Proxy(port)) for port in mock.ports.values()]
        for broker, link in zip(mock.ports, self.links, strict=True):
            mock.advertise(broker, link.port)

    def delay_answers(self, milliseconds: int) -> None:
        for broker in self._mock.ports:
            self._mock.control("broker_set_rtt", broker, milliseconds)

    def read(self) -> int:
        """Past the proxies, and often, since the mock keeps little. Gives the distinct readings."""
        for broker in self._mock.ports:
            asyncio.run(self._read_from(broker))
        return len(self.count.ids)

    async def _read_from(self, broker: int) -> None:
        link, own = (
            await create_conn(HOST, self._mock.ports[broker]),
            range(broker - 1, _PARTITIONS, 3),
        )
        try:
            before = -1
            while before != (before := sum(self._offsets)):
                wanted = [(_TOPIC, [(one, self._offsets[one], 2**22) for one in own])]
                answer = await link.send(FetchRequest(0, 0, 2**25, 0, wanted))
                for partition, error, *_, data in answer.topics[0][1]:
                    if error:
                        raise HarnessError(f"the mock answered a fetch with error {error}")
                    self._take(partition, MemoryRecords(data or b""))
        finally:
            await link.close()

    def _take(self, partition: int, batches: Any) -> None:
        while batches.has_next():
            for record in batches.next_batch():
                self._offsets[partition] = record.offset + 1
                self.count.add(json.loads(record.value), dict(record.headers)["plantline-id"])


def run_chain(server: NodeOpcUa, count: int, trouble: Trouble, folder: Path) -> Round:
    """The link is down for the middle third of the readings."""
    each_tag = -(-count // len(TAGS))
    server.do("add", {tag: {"type": "Int32", "value": 0} for tag in TAGS})
    with ExitStack() as stack:
        kafka, engine = _Destination(stack), stack.enter_context(driven(folder))
        setters = stack.enter_context(ThreadPoolExecutor(len(TAGS)))

        def until(condition: Callable[[], object], what: str) -> None:
            wait_until_working(condition, what, _PATIENCE)

        def buffer_is_empty() -> bool:
            kafka.read()
            return not engine.ask(calls.GetStatus()).load.buffered

        def measure(values: range, *, reading: bool) -> None:
            for at in range(0, len(values), _MOST_IN_A_BURST):
                burst = list(values[at : at + _MOST_IN_A_BURST])
                list(setters.map(partial(server.do, "set"), TAGS, [burst] * len(TAGS)))
                handed_over(burst[-1] + 1)
                if reading:
                    kafka.read()

        def handed_over(of_each: int) -> None:
            def enough() -> bool:
                (pipeline,) = engine.ask(calls.ListPipelines("to-kafka"))
                return pipeline.metrics.completed >= of_each * len(TAGS)

            until(enough, f"pass on {of_each:,} readings of each tag")

        text = _PLANT.format(
            opcua=f"{HOST}:{server.opc_port}",
            kafka=f"{HOST}:{kafka.links[0].port}",
            tags=json.dumps({tag: f"ns=2;s={tag}" for tag in TAGS}),
        )
        engine.ask(calls.Apply({"chain.yaml": text}))
        handed_over(1)
        began, third = time.monotonic(), each_tag // 3
        measure(range(1, third), reading=True)
        until(buffer_is_empty, "deliver the first third")

        if trouble != "cut":  # the brokers store one more request, and their answer is lost
            kafka.delay_answers(2000)
        measure(range(third, third + (in_flight := int(trouble != "cut"))), reading=False)
        time.sleep(0.5 * in_flight)
        for link in kafka.links:
            link.cut()
        kafka.delay_answers(0)
        measure(range(third + in_flight, 2 * third), reading=False)
        backlog = engine.ask(calls.GetStatus()).load.buffered
        if trouble != "cut":
            os.kill(engine.ask(calls.GetStatus()).pid, signal.SIGKILL)
            until(lambda: not engine.workspace.engine_pid(), "die")
            engine.command("engine", "start")
        for link in kafka.links:
            link.restore()

        measure(range(2 * third, each_tag), reading=True)
        until(buffer_is_empty, "drain its buffer")
        arrived, seconds = kafka.read(), time.monotonic() - began
        hops = sum(len(chain.hops) for chain in engine.ask(CheckOrder()))
    server.do("dropSubscriptions")
    seen, allowed = kafka.count.seen, KafkaPublish.batch_size * in_flight
    figures = {
        "Readings at the destination": arrived,
        "Buffered at the end of the cut": backlog,
        "Repeats under the same entry id": seen["repeats"],
        "Seconds": seconds,
    }
    faults = {
        "Missing": each_tag * len(TAGS) - arrived,
        "Out of order": seen["out of order"],
        "Duplicates": seen["duplicates"] + max(seen["repeats"] - allowed, 0),
        "Findings of the order check": hops,
    }
    return Round(figures, faults)
