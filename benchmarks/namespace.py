"""What a publish costs in a small namespace and in a large one, and how fast the large one reads.

Each publish is a run of its own, is checked by a schema, and fires one subscriber. The time is the
processor's, for the whole engine: both runs and their commits. The same 100 topics show what the
namespace's size costs. Publishing to any topic adds the cost of running 1,000 different pipelines.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from benchmarks.harness.compare import Options, Round, compare
from benchmarks.harness.servers import HarnessError
from plantline_engine.api import process
from plantline_engine.client import Client
from plantline_engine.model import calls, namespace
from plantline_engine.model.topics import MOST_LEVELS
from plantline_engine.runtime.engine import Engine
from plantline_engine.workspace import Workspace
from plantline_tui.screens.topics.plot import Trend

_AT_ONCE = 500
_FILLING = 50_000
_SIZES = {"100 topics, 10 subscriptions": (100, 10), "100,000 and 1,000": (100_000, 1000)}


def benchmark(options: Options) -> bool:
    count = options.count or 20_000
    print(f"{count:,} publishes for each figure.")
    compare({name: partial(_run, _publish, *size, count) for name, size in _SIZES.items()}, options)
    print("\nOne topic with 1,000,000 readings.")
    compare({"Trend": partial(_run, _trend, 1_000_000)}, Options(rounds=1, only=options.only))
    return True


def _run(measure: Callable[..., Awaitable[Round]], *arguments: object) -> Round:
    results: list[Round] = []

    async def measuring() -> None:
        results.append(await measure(*arguments))

    process.run(measuring())
    return results[0]


def _pipeline(name: str, first: dict[str, object], then: dict[str, object]) -> dict[str, object]:
    nodes, edges = {"first": first, "then": then}, [{"from": "first", "to": "then"}]
    return {"kind": "pipeline", "name": name, "nodes": nodes, "edges": edges}


@asynccontextmanager
async def _engine(folder: Path) -> AsyncIterator[tuple[Engine, Client]]:
    async with process.serving(Workspace(folder)) as engine, Client(engine.workspace) as client:
        by_hand: dict[str, object] = {"type": "manual.trigger"}
        await _apply(
            client,
            _pipeline("fill", by_hand, {"type": "uns.publish_batch"}) | {"history": "minimal"},
            _pipeline("one", by_hand, {"type": "uns.publish", "topic": "{{ $input.topic }}"}),
            {"kind": "schema", "name": "any", "topics": "plant/#", "min": 0, "warn_above": 1e9},
        )
        yield engine, client


async def _apply(client: Client, *documents: dict[str, object]) -> None:
    text = "\n---\n".join(map(json.dumps, documents))
    await client.ask(calls.Apply({"benchmark.yaml": text}), timeout=None)


async def _fill(client: Client, names: list[str]) -> None:
    for first in range(0, len(names), _FILLING):
        items = enumerate(names[first : first + _FILLING], first)
        batch = [{"topic": name, "value": n % 977, "timestamp": 1.7e9 + n} for n, name in items]
        if error := (await client.ask(calls.Fire("fill", batch, wait=True))).error:
            raise HarnessError(f"the namespace could not be filled: {error}")


async def _milliseconds(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1000


async def _cost(engine: Engine, client: Client, names: list[str], count: int) -> float:
    before, began = (await client.ask(calls.GetStatus())).runs_finished, time.process_time()
    for first in range(0, count, _AT_ONCE):
        for n in range(first, min(first + _AT_ONCE, count)):
            value = {"topic": names[n * 7919 % len(names)], "value": n}
            engine.operator.fire("one", value, None, "benchmark")
        while any(lane.queue.count for lane in engine.lanes.values()):
            await engine.journal.committed()
            await asyncio.sleep(0)  # with nothing to commit, that did not wait
    await engine.journal.committed()
    seconds = time.process_time() - began
    if (await client.ask(calls.GetStatus())).runs_finished != before + 2 * count:
        raise HarnessError("not every publish fired its subscriber")
    return seconds / count * 1e6


async def _publish(topics: int, subscriptions: int, count: int, folder: Path) -> Round:
    names = [f"plant/cell{n % subscriptions}/tag{n // subscriptions}" for n in range(topics)]
    async with _engine(folder) as (engine, client):
        await _fill(client, names)
        triggers = (
            {"type": "uns.trigger", "topics": f"plant/cell{n}/+"} for n in range(subscriptions)
        )
        step: dict[str, object] = {"type": "set", "fields": {"seen": True}}
        await _apply(
            client, *(_pipeline(f"cell{n}", dict(one), step) for n, one in enumerate(triggers))
        )
        same = [f"plant/cell{n % 10}/tag{n // 10}" for n in range(100)]
        costs = {
            "A publish to one of 100 topics, µs": await _cost(engine, client, same, count),
            "A publish to any topic, µs": await _cost(engine, client, names, count),
        }
        reads = {
            "Open a branch, ms": namespace.ListTopics("plant"),
            "A page of the whole tree, ms": namespace.ListTopics(
                "", MOST_LEVELS, offset=topics // 2
            ),
            "Search by words, ms": namespace.ListTopics(search="cell7 tag3"),
            "Search by filter, ms": namespace.ListTopics(search="plant/+/tag3"),
        }
        figures = {label: await _milliseconds(client.ask(call)) for label, call in reads.items()}
        detail = await _milliseconds(client.ask(namespace.GetTopic(names[-1])))
    return Round({**costs, **figures, "A topic's details, ms": detail})


async def _trend(points: int, folder: Path) -> Round:
    async with _engine(folder) as (_, client):
        await _fill(client, ["plant/force"] * points)

        async def draw() -> None:
            extent = (await client.ask(namespace.GetTopic("plant/force"))).extent
            buckets = await client.ask(namespace.GetTrend("plant/force", buckets=148))
            if not extent or sum(bucket.count for bucket in buckets) != points:
                raise HarnessError("the trend does not cover every reading")
            Trend(*extent, buckets, {}).draw(158, 20, ascii_only=False)

        return Round({"Fetched and drawn, ms": await _milliseconds(draw())})
