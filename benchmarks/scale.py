"""Ten times the pipelines, and a loop over ten times the items: is the cost in proportion?

All goes through the real commands. Work in proportion gives a ratio of 10 or less, and a rate that
does not depend on the size a ratio of 1. Added memory is counted from an engine with one pipeline.
"""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.harness.compare import Options, Round, compare, print_table
from benchmarks.harness.engines import plantline, run_plantline, wait_until_working
from benchmarks.harness.servers import HOST, free_port
from benchmarks.mqtt_load import usage
from benchmarks.webhook import WRK_SCRIPT, converts, wrk

PIPELINE = """
kind: pipeline
name: line-NUMBER
nodes:
  request: {type: webhook.trigger, path: line-NUMBER, respond: result}
  hourly: {type: schedule.trigger, interval: 1h, payload: {value: 20}}
  convert: {type: set, fields: {fahrenheit: "{{ $input.value * 9 / 5 + 32 }}", line: NUMBER}}
  check: {type: condition, test: $input.fahrenheit > NUMBER}
edges:
  - {from: request, to: convert}
  - {from: hourly, to: convert}
  - {from: convert, to: check}
"""
EACH_IN_TURN = """
local requests, sent = {}, 0
function init()
  for line = 1, COUNT do requests[line] = wrk.format(nil, "/hooks/line-" .. line) end
end
function request()
  sent = sent + 1
  return requests[sent % COUNT + 1]
end
"""
LOOP = """
kind: pipeline
name: loop
nodes:
  start: {type: manual.trigger}
  each:
    type: for_each
    body:
      nodes:
        convert: {type: set, fields: {fahrenheit: "{{ $item.value * 9 / 5 + 32 }}"}}
        check: {type: condition, test: $input.fahrenheit > 100}
      edges: [{from: convert, to: check}]
edges: [{from: start, to: each}]
"""


def benchmark(options: Options) -> bool:
    most = options.count or 1000
    of_pipelines = partial(measure_pipelines, options.seconds or 3)
    sound = grow("pipelines", most, of_pipelines, options)
    return grow("items", 100 * most, measure_loop, options) and sound


def grow(what: str, most: int, measure: Callable[[int, Path], Round], options: Options) -> bool:
    """Measure at a tenth of `most` and at all of it. False if either had a fault."""
    if options.only not in what:
        return True
    sizes, rounds = (max(most // 10, 1), most), defaultdict[int, list[Round]](list)

    def contender(size: int, folder: Path) -> Round:
        rounds[size].append(measure(size, folder))
        return rounds[size][-1]

    def ratio(label: str) -> str:
        small, large = (median(each.figures[label] for each in rounds[size]) for size in sizes)
        return f"{large / small:.2f}x" if small > 0 else "-"

    contenders = {f"{size:,} {what}": partial(contender, size) for size in sizes}
    compare(contenders, options)
    heading = [f"Ten times the {what}", "Ratio"]
    print_table([heading, *([label, ratio(label)] for label in rounds[most][0].figures)])
    return not any(any(each.faults.values()) for own in rounds.values() for each in own)


def measure_pipelines(seconds: int, count: int, folder: Path) -> Round:
    port, workspace, figures = free_port(), folder / "workspace", dict[str, float]()
    file, script = folder / "lines.yaml", folder / "post.lua"
    file.write_text("---".join(PIPELINE.replace("NUMBER", str(n + 1)) for n in range(count)))
    script.write_text(WRK_SCRIPT + EACH_IN_TURN.replace("COUNT", str(count)))
    url = f"http://{HOST}:{port}/hooks/line-{count}"
    with plantline("webhook", folder, port) as pid:
        _, empty_mib = usage(pid)
        with timed(figures, "Apply, s"):
            run_plantline(workspace, "apply", str(file))
        figures["Added memory, MiB"] = usage(pid)[1] - empty_mib
        file.write_text(PIPELINE.replace("NUMBER", "1").replace("> 1", "> 2"))
        with timed(figures, "Change one, s"):
            run_plantline(workspace, "apply", str(file))
        with timed(figures, "List, s"):
            listed = json.loads(run_plantline(workspace, "pipelines", "--json"))
        with timed(figures, "Restart, s"):
            run_plantline(workspace, "engine", "stop")
            run_plantline(workspace, "engine", "start")
            wait_until_working(lambda: converts(url), f"answer {url}")
        pid = json.loads(run_plantline(workspace, "engine", "status", "--json"))["pid"]
        figures["All memory after the restart, MiB"] = usage(pid)[1]
        cpu_before = cpu_seconds(pid)
        time.sleep(5)  # a schedule looks at the clock once in this time
        figures["Idle CPU, %"] = (cpu_seconds(pid) - cpu_before) * 100 / 5
        requests, duration_us, _, _, refused, broken = wrk(script, url, seconds)
    figures["Runs/s"] = requests * 1e6 / duration_us
    return Round(figures, {"Missing": count + 1 - len(listed), "Errors": int(refused + broken)})


def measure_loop(count: int, folder: Path) -> Round:
    workspace, figures = folder / "workspace", dict[str, float]()
    file, items = folder / "loop.yaml", folder / "items.json"
    file.write_text(LOOP)
    items.write_text(json.dumps([{"value": 5 * n} for n in range(count)]))
    with plantline("webhook", folder, free_port()) as pid:
        run_plantline(workspace, "apply", str(file))
        cpu_before, empty_mib = usage(pid)
        run_plantline(workspace, "trigger", "loop", "--input", str(items), "--wait")
        cpu, peak_mib = usage(pid)
        (run,) = json.loads(run_plantline(workspace, "runs", "--json"))
        figures["Run, s"] = run["duration_ms"] / 1000
        figures["Engine CPU, s"] = cpu - cpu_before
        figures["Added memory, MiB"] = peak_mib - empty_mib
        with timed(figures, "Show, s"):
            shown = json.loads(run_plantline(workspace, "show", run["id"], "--json"))
    return Round(figures, {"Missing": count - shown["loops"]["each"]["count"]})


def cpu_seconds(pid: int) -> float:
    """From the scheduler, since the usual count goes by hundredths: too coarse for idling."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


@contextmanager
def timed(figures: dict[str, float], label: str) -> Iterator[None]:
    began = time.monotonic()
    yield
    figures[label] = time.monotonic() - began
