"""The installed console on a pseudo-terminal: at start, at rest, on a long history, under load.

Times run from the key to the bytes that show its result. --only takes a part: start, history,
load or stop. --count is the size of the long history.
"""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from benchmarks.harness.broker import Broker
from benchmarks.harness.compare import Options, print_table
from benchmarks.harness.engines import COMMAND, plantline, run_plantline, wait_until_working
from benchmarks.harness.history import with_history, with_queue
from benchmarks.harness.servers import free_port
from benchmarks.harness.terminal import Terminal
from benchmarks.mqtt_load import Load, run
from plantline_engine.client import Client
from plantline_engine.model.calls import ListRuns
from plantline_engine.model.records import SHORT_ID
from plantline_engine.workspace import Workspace
from plantline_tui.screens.runs.query import Query

Figure = tuple[str, str, str]
"""What was measured, the result, and the target."""

BARE_APP = """
from textual.app import App
from textual.widgets import Label
class Bare(App):
    def compose(self):
        yield Label("first frame")
Bare().run()
"""
RATE, QUEUED = 1000, 100_000
PAGE_DOWN = "\x1b[6~"
FILTERS = {
    "Filter by status": "status=failed",
    "Filter by pipeline and time": "pipeline=press-2 since=1h",
    "Sort by duration": "sort=slowest",
    "Filter and sort": "pipeline=press-1 status=completed sort=ended",
}


def benchmark(options: Options) -> bool:
    figures: list[Figure] = []
    for part in (start, history, load, stop):
        if options.only in part.__name__:
            print(f"Measuring: {part.__name__}", file=sys.stderr)
            with TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
                figures += part(Path(folder), options)
    print_table([("Console", "Measured", "Target"), *figures])
    return True


@contextmanager
def running(workspace: Path) -> Iterator[None]:
    try:
        run_plantline(workspace, "engine", "start")
        yield
    finally:
        run_plantline(workspace, "engine", "stop", check=False)


def console(workspace: Path, view: str = "overview", size: tuple[int, int] = (80, 24)) -> Terminal:
    return Terminal([COMMAND, "--workspace", workspace, "console", "--open", view], size)


def ratio(ours: list[float], base: list[float], against: str) -> str:
    a, b = median(ours), median(base)
    return f"{a / b:.2f}x ({a * 1000:,.0f} ms; {against} {b * 1000:,.0f} ms)"


def start(folder: Path, options: Options) -> Iterator[Figure]:
    with_history(workspace := folder / "plant", 1000)
    bare, ours, filled = [], [], []
    with running(workspace):
        for _ in range(options.rounds + 2):
            with Terminal([sys.executable, "-c", BARE_APP]) as terminal:
                bare.append(terminal.time_to("first frame"))
            with console(workspace) as terminal:
                ours.append(terminal.time_to("Overview"))
                filled.append(terminal.time_to("Throughput"))
        yield "First frame", ratio(ours, bare, "bare Textual"), "2x"
        yield "First frame with the engine's data", ratio(filled, bare, "bare Textual"), ""
        with console(workspace) as terminal:
            terminal.sees("Throughput")
            terminal.listen(1)
            process, seconds = psutil.Process(terminal.process.pid), options.seconds or 10
            process.cpu_percent()
            terminal.listen(seconds)
            yield "Idle, on the Overview", f"{process.cpu_percent():.1f}% of a core", "1%"


def history(folder: Path, options: Options) -> Iterator[Figure]:
    count = options.count or 1_000_000
    times: dict[Path, dict[str, list[float]]] = {folder / "long": {}, folder / "short": {}}
    with ExitStack() as stack:
        terminals = {}
        for workspace, size in zip(times, (count, 1000), strict=True):
            with_history(workspace, size)
            stack.enter_context(running(workspace))
            terminals[workspace] = stack.enter_context(console(workspace))
            terminals[workspace].sees("Throughput")
        for _ in range(options.rounds):
            for workspace, terminal in terminals.items():
                for label, seconds in browse(workspace, terminal):
                    times[workspace].setdefault(label, []).append(seconds)
    long, short = times.values()
    for label in long:
        target = "none: it reads every run" if label.startswith("Search") else "1.5x"
        yield f"{label}, {count:,} runs", ratio(long[label], short[label], "1,000 runs"), target


def browse(workspace: Path, terminal: Terminal) -> Iterator[tuple[str, float]]:
    def id_at(place: int, wanted: str = "") -> str:
        async def ask() -> str:
            query = Query.read(wanted)
            call = ListRuns(query.filter(), query.order.by, query.order.descending, limit=place + 1)
            async with Client(Workspace(workspace)) as engine:
                return (await engine.ask(call)).runs[place].id[:SHORT_ID]

        return asyncio.run(ask())

    def after_rest(text: str, keys: str) -> float:
        terminal.listen(0.15)
        return terminal.time_to(text, keys)

    def from_overview(text: str, keys: str) -> float:
        after_rest("Throughput", "1")
        return after_rest(text, keys)

    yield "Open Runs", from_overview(id_at(0), "3")
    pages = [id_at(18 * page) for page in range(1, 11)]
    yield "Scroll ten pages", sum(terminal.time_to(run_id, PAGE_DOWN) for run_id in pages)
    yield "Go to the oldest", after_rest(id_at(0, "sort=oldest"), "G")
    for label, wanted in FILTERS.items():
        yield label, from_overview(id_at(0, wanted), f":runs {wanted}\r")
    yield "Find by id", from_overview(id_at(500), f":runs id={id_at(500)[:6]}\r")
    yield "Search the data", from_overview(id_at(700), ":runs A700Z\r")


def load(folder: Path, options: Options) -> Iterator[Figure]:
    seconds, workspace = options.seconds or 4, folder / "workspace"
    with (
        ProcessPoolExecutor(1) as sender,
        Broker(folder) as broker,
        plantline("relay", folder, free_port(), broker.port),
    ):
        readings: Callable[..., Load] = partial(Load, broker.port, timeout=120)
        wait_until_working(lambda: run(readings(count=1, idle=0.5)).delivered, "relay a reading")
        for size in ((80, 24), (160, 48)):
            with console(workspace, "runs", size) as terminal:
                terminal.sees("following")
                sending = sender.submit(run, readings(count=RATE * (seconds + 4), rate=RATE))
                terminal.listen(1)
                sent, keys = terminal.listen(seconds) / seconds / 1000, []
                while not sending.done():
                    keys.append(terminal.time_to("paused", "j") * 1000)
                    terminal.time_to("following", "g")
                    terminal.listen(0.17)
            under = f"at {RATE:,} runs/s, {size[0]}x{size[1]}"
            took = f"{median(keys):.0f} ms (slowest of {len(keys)}: {max(keys):.0f} ms)"
            yield f"Key to paint {under}", took, "about 50 ms"
            yield f"Sent {under}", f"{sent:.1f} KB/s", "30 KB/s"
        alone, watched = [], []
        for _ in range(options.rounds):
            alone.append(run(readings(count=30_000)).msgs_per_s)
            with console(workspace, "runs") as terminal:
                terminal.sees("following")
                sending = sender.submit(run, readings(count=30_000))
                while not sending.done():
                    terminal.listen(0.1)
                watched.append(sending.result().msgs_per_s)
    cost = 1 - median(watched) / median(alone)
    rates = f"{median(watched):,.0f}/s; alone {median(alone):,.0f}/s"
    yield "Throughput lost to a console on Runs", f"{cost:.1%} ({rates})", "10%"


def stop(folder: Path, options: Options) -> Iterator[Figure]:
    with_queue(workspace := folder / "plant", QUEUED)
    with running(workspace), console(workspace, "runs") as terminal:
        terminal.sees("following")
        terminal.type("!a\ra drill\rplant")
        terminal.sees("STOP NOW")
        took = terminal.time_to("no new run starts", "\r")
    label = f"Emergency stop, saturated with {QUEUED:,} queued"
    yield label, f"{took * 1000:,.0f} ms", "well under 1 s"
