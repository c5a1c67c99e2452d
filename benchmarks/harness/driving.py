"""An engine process, driven through its API: fill a buffer, then time the work."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil

from benchmarks.harness.engines import run_plantline
from benchmarks.harness.servers import HarnessError
from plantline_engine.client import Client
from plantline_engine.model import calls
from plantline_engine.model.status import EngineStatus
from plantline_engine.workspace import Workspace

R = TypeVar("R")
Settings = Mapping[str, object]

NAME = "measured"
_AT_ONCE = 5000
_PATIENCE = 600


def reading(seq: int) -> dict[str, object]:
    return {"seq": seq, "series": f"s{seq % 50}", "value": 20 + seq % 100 / 8}


class Timed(NamedTuple):
    seconds: float
    cpu_seconds: float
    rss_mib: list[float]
    """From start to end."""


class Driven:
    def __init__(self, folder: Path) -> None:
        self.workspace = Workspace(folder / "workspace")

    def command(self, *arguments: str) -> None:
        run_plantline(self.workspace.folder, *arguments)

    def ask(self, call: calls.Call[R]) -> R:
        async def asking() -> R:
            async with Client(self.workspace) as client:
                return await client.ask(call)

        return asyncio.run(asking())

    def apply(self, connection: Settings, **pipeline: object) -> None:
        documents = [
            {"kind": "connection", "name": "peer", **connection},
            {"kind": "pipeline", "name": NAME, "run_order": "in_order", **pipeline},
        ]
        self.ask(calls.Apply({"benchmark.yaml": "\n---\n".join(map(json.dumps, documents))}))

    def fill_buffer(self, connection: Settings, output: Settings, count: int) -> None:
        """With outputs stopped, hand over this many readings."""
        each = {"type": "for_each", "body": {"nodes": {"out": {"connection": "peer", **output}}}}
        nodes = {"start": {"type": "manual.trigger"}, "each": each | {"items": "$input"}}
        self.apply(
            connection, history="minimal", nodes=nodes, edges=[{"from": "start", "to": "each"}]
        )
        self.ask(calls.EmergencyStop("outputs", "to build a backlog", self.workspace.name))
        for first in range(0, count, _AT_ONCE):
            readings = [reading(seq) for seq in range(first, min(first + _AT_ONCE, count))]
            if error := self.ask(calls.Fire(NAME, readings, wait=True)).error:
                raise HarnessError(f"the backlog could not be built: {error}")

    def drain(self) -> Timed:
        """Timed from the first delivery, so that connecting is left out."""
        return self.time(calls.Resume("to drain"), lambda status: status.load.buffered, 0)

    def take_in(self, connection: Settings, trigger: Settings, count: int) -> Timed:
        """Until a trigger has made a finished run of each message that waits at its source."""
        self.apply(connection, enabled=False, nodes={"in": {"connection": "peer", **trigger}})
        return self.time(calls.SetEnabled(NAME, True), lambda status: status.runs_finished, count)

    def time(self, start: calls.Call[R], gauge: Callable[[EngineStatus], int], goal: int) -> Timed:
        async def timing() -> Timed:
            async with Client(self.workspace) as client, asyncio.timeout(_PATIENCE):
                status = await client.ask(calls.GetStatus())
                engine, before, rss = psutil.Process(status.pid), gauge(status), []
                await client.ask(start)
                began, cpu = time.monotonic(), sum(engine.cpu_times()[:2])
                while (now := gauge(await client.ask(calls.GetStatus()))) != goal:
                    if now == before:
                        began, cpu = time.monotonic(), sum(engine.cpu_times()[:2])
                    rss.append(engine.memory_info().rss / 2**20)
                    await asyncio.sleep(0.02)
                return Timed(time.monotonic() - began, sum(engine.cpu_times()[:2]) - cpu, rss)

        try:
            return asyncio.run(timing())
        except TimeoutError:
            raise HarnessError(f"the engine did not finish in {_PATIENCE} s") from None


@contextmanager
def driven(folder: Path, password: str = "") -> Iterator[Driven]:
    """The password is `${secret:peer}`."""
    engine = Driven(folder)
    try:
        engine.command("engine", "start")
        engine.ask(calls.SetSecret("peer", password))
        yield engine
    finally:
        run_plantline(engine.workspace.folder, "engine", "stop", check=False)
