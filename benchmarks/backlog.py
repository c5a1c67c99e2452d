"""A backlog of 1,000,000 entries drains, in order, into PostgreSQL, beside the MQTT relay's rate.

The engine is restarted once the backlog is built, so its memory is that of draining alone.
There is one round, since building the backlog takes longer than all the rest.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import relay
from benchmarks.harness.compare import PLANTLINE, Options, print_table
from benchmarks.harness.databases import PASSWORD, READINGS, Postgres
from benchmarks.harness.driving import driven

GOAL = 5


def benchmark(options: Options) -> bool:
    count = options.count or 1_000_000
    print(f"{count:,} entries. The goal is {GOAL}x the relay, in flat memory.", flush=True)
    with TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as name:
        folder = Path(name)
        relayed = relay.measure(relay.ENGINES[PLANTLINE], min(count, 50_000), 1, folder / "relay")
        with Postgres(folder / "postgres") as server, driven(folder, PASSWORD) as engine:
            server.run(READINGS)
            engine.fill_buffer(server.settings, {"type": "sql.insert", "table": "readings"}, count)
            engine.command("engine", "stop")
            engine.command("engine", "start")
            drained = engine.drain()
            # Nothing else has written to the table, so ctid is the order of arrival.
            [(rows, distinct, swapped)] = server.run(
                "SELECT count(*), count(DISTINCT seq), count(*) FILTER (WHERE seq < before) "
                "FROM (SELECT seq, lag(seq) OVER (ORDER BY ctid) AS before FROM readings) AS t"
            )
    rate, relay_rate, rss = count / drained.seconds, relayed.figures["Messages/s"], drained.rss_mib
    quarters = (rss[(len(rss) - 1) * quarter // 4] for quarter in range(5))
    print_table(
        [
            ["Draining", PLANTLINE],
            ["Entries/s", f"{rate:,.0f}"],
            ["MQTT relay, messages/s", f"{relay_rate:,.0f}"],
            ["Divided by the relay", f"{rate / relay_rate:.1f}x"],
            ["CPU µs/entry", f"{drained.cpu_seconds / count * 1e6:.1f}"],
            [
                "RSS at the start and after each quarter, MiB",
                ", ".join(f"{q:.0f}" for q in quarters),
            ],
            ["Peak RSS, MiB", f"{max(rss):.0f}"],
            ["Missing", f"{count - distinct:,}"],
            ["Duplicates", f"{rows - distinct:,}"],
            ["Out of order", f"{swapped:,}"],
        ]
    )
    return bool(rows == distinct == count and not swapped)
