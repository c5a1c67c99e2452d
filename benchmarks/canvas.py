"""The installed editor on a pseudo-terminal, on pipelines of 200 and of 1,000 nodes.

Times run from the key to the bytes that show its result. --count is another size to try.
"""

import os
import random
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.console import running
from benchmarks.harness.compare import Options, print_table
from benchmarks.harness.engines import COMMAND, run_plantline
from benchmarks.harness.terminal import Terminal
from plantline_engine.model import limits

SIZE = 160, 48
REST = 0.05
"""Between keys, as when one is held down."""
STEPS = 10


def benchmark(options: Options) -> bool:
    sizes = [options.count] if options.count else [200, limits.NODES]
    results = []
    for size in sizes:
        with TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
            times: dict[str, list[float]] = {}
            for label, seconds in measure(Path(folder), size):
                times.setdefault(label, []).append(seconds * 1000)
            results.append(times)
    rows = [
        [label, *(f"{median(one[label]):,.0f} ({max(one[label]):,.0f})" for one in results)]
        for label in results[0]
    ]
    print_table([["Milliseconds: median (worst)", *(f"{size:,} nodes" for size in sizes)], *rows])
    return True


def name(number: int) -> str:
    return f"n{number:04}"


def pipeline(size: int) -> str:
    """A row of `STEPS` nodes, and then branches that each hang on one or two recent nodes."""
    dice = random.Random(0)
    nodes, edges = [f"  {name(0)}: {{type: manual.trigger}}"], []
    for number in range(1, size):
        nodes.append(f'  {name(number)}: {{type: set, fields: {{a: "{{{{ $input.a + 1 }}}}"}}}}')
        recent = range(max(number - 8, STEPS), number) if number > STEPS else [number - 1]
        sources = dice.sample(recent, min(len(recent), 1 + (dice.random() < 0.3)))
        edges += [f"  - {{from: {name(source)}, to: {name(number)}}}" for source in sources]
    return "\n".join(["kind: pipeline", "name: large", "nodes:", *nodes, "edges:", *edges, ""])


def measure(folder: Path, size: int) -> Iterator[tuple[str, float]]:
    workspace, file = folder / "plant", folder / "large.yaml"
    file.write_text(pipeline(size))
    command: list[str | Path] = [COMMAND, "--workspace", workspace, "console"]
    with running(workspace), Terminal(command, SIZE, {"XDG_STATE_HOME": str(folder)}) as terminal:

        def press(keys: str, shows: str, rest: float = REST) -> float:
            terminal.listen(rest)
            return terminal.time_to(shows, keys)

        run_plantline(workspace, "apply", str(file))
        terminal.sees("Overview")
        yield "Open", press(":edit large\r", name(1))
        terminal.listen(size / 200)  # the first check
        for number in range(1, STEPS + 1):
            yield "Move along an edge", press("l", name(number))
        for number in range(STEPS, 0, -1):
            yield "Delete and heal", press("d", f"deleted {name(number)}")
        for number in range(1, STEPS + 1):
            yield "Undo", press("u", f"undone: deleted {name(number)}")
        for _ in range(STEPS // 2):
            yield "Edit while the last is being checked", press("o", "disabled n", 0.3)
            yield "Edit while the last is being checked", press("o", "enabled n", 0.3)
        press("o", "disabled n")
        yield "Check and show the diff", press("w", "as v2?")
        yield "Save", press("\r", "saved as v2")
