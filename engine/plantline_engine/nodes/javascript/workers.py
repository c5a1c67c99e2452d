"""The processes that run scripts. Each runs one at a time, and a stuck one holds up nobody else."""

import asyncio
import os
import signal
import sys
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from plantline_engine.model.limits import NESTING, PAYLOAD_BYTES
from plantline_engine.model.units import format_duration, format_size
from plantline_engine.model.values import decode, encode, is_too_deep
from plantline_engine.nodes.javascript.code import PLACE
from plantline_engine.sdk import Host, Json

Process = asyncio.subprocess.Process

AT_ONCE = min(max(os.cpu_count() or 1, 2), 8)
"""Scripts of one pipeline at work together, and quick scripts of all pipelines."""
_MOST = 64
_QUICK = 0.05
"""After this many seconds a script gives up its turn, and others get a process of their own."""
_WORKER = Path(__file__).with_name("_worker.py")


class Job(NamedTuple):
    programs: dict[str, str]
    """By the name that errors call each. The last is the function to call."""
    variables: dict[str, Json]
    seconds: float
    memory: int


class Answer(NamedTuple):
    result: Json
    error: str | None
    log: list[str]


class Workers:
    def __init__(self) -> None:
        self._all: set[Process] = set()
        self._idle: list[Process] = []
        self._turns, self._room = asyncio.Semaphore(AT_ONCE), asyncio.Semaphore(_MOST)
        self._shares: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(AT_ONCE)
        )

    async def run(self, job: Job, pipeline: str) -> Answer:
        async with self._shares[pipeline], self._room, self._worker() as worker:
            answer = await _ask(worker, job)
            if answer is None:
                status = await worker.wait()
                stuck = status == -signal.SIGPROF
                error = _too_slow(job) if stuck else f"the script's process ended ({status})"
                return Answer(None, error, [])
            self._idle.append(worker)
            return answer

    @asynccontextmanager
    async def _worker(self) -> AsyncIterator[Process]:
        await self._turns.acquire()
        has_turn = True

        def give_up_turn() -> None:
            nonlocal has_turn
            if has_turn:
                has_turn = False
                self._turns.release()

        try:
            worker = await self._take()
            timer = asyncio.get_running_loop().call_later(_QUICK, give_up_turn)
            try:
                yield worker
            finally:
                timer.cancel()
                if worker not in self._idle:  # its run was stopped in the middle
                    self._end(worker)
                elif len(self._idle) > 2 * AT_ONCE:
                    self._end(self._idle.pop(0))
        finally:
            give_up_turn()

    async def _take(self) -> Process:
        while self._idle:
            if (worker := self._idle.pop()).returncode is None:
                return worker
            self._end(worker)
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", _WORKER, str(PAYLOAD_BYTES)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env=os.environ | {"TZ": "UTC"},  # as in expressions
            limit=2 * PAYLOAD_BYTES,
            start_new_session=True,  # Ctrl+C is for the engine, which then stops in good order
        )
        self._all = {one for one in self._all if one.returncode is None} | {worker}
        return worker

    def _end(self, worker: Process) -> None:
        with suppress(ProcessLookupError):
            worker.kill()

    async def close(self) -> None:
        for worker in self._all:
            self._end(worker)
        await asyncio.gather(*(worker.wait() for worker in self._all))


@asynccontextmanager
async def open_workers(host: Host) -> AsyncIterator[Workers]:
    workers = Workers()
    try:
        yield workers
    finally:
        await workers.close()


async def _ask(worker: Process, job: Job) -> Answer | None:
    """Two lines each way; see `_worker.py`. None if the process has ended."""
    assert worker.stdin
    assert worker.stdout
    # Each program starts on the line after the one before, so a line number tells which it is.
    programs, starts, lines = [], {}, 0
    for name, program in job.programs.items():
        programs.append("\n" * lines + program)
        starts[lines], lines = name, lines + len(program.splitlines()) + 1
    worker.stdin.write(
        b"%b\n%b\n" % (encode([programs, job.seconds, job.memory]), encode(job.variables))
    )
    head, result = await worker.stdout.readline(), await worker.stdout.readline()
    if not result.endswith(b"\n"):
        return None
    error, log = decode(head)
    if error is not None:
        return Answer(None, _explain(error, job, starts), log)
    try:
        value = decode(result)
        if result.count(b"[") + result.count(b"{") > NESTING and is_too_deep(value):
            raise RecursionError
    except RecursionError:
        return Answer(None, f"the result is nested deeper than the limit of {NESTING}", log)
    except ValueError as fault:
        return Answer(None, f"the result is not valid JSON: {fault}", log)
    return Answer(value, None, log)


def _too_slow(job: Job) -> str:
    return f"the script ran past its time_limit of {format_duration(job.seconds)}"


def _explain(error: str, job: Job, starts: dict[int, str]) -> str:
    message, _, stack = error.partition("\n    at ")
    if message.startswith("InternalError: interrupted"):
        return _too_slow(job)
    # With no memory left for an error, QuickJS throws null.
    if message.startswith("InternalError: out of memory") or message.strip() == "null":
        return f"the script ran past its memory_limit of {format_size(job.memory)}"
    message = message.strip().removeprefix("Error: ")
    if "bigint" in message.lower() and message.startswith("TypeError"):
        message += "; an integer past 2^53 is a BigInt, so write 1n for 1"
    if place := PLACE.search(stack):
        line = int(place[1])
        start = max(start for start in starts if start < line)
        return f"{message} (line {line - start} of {starts[start]})"
    return message
