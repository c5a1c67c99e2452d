"""The key screens at 80x24. `UPDATE_SNAPSHOTS=1 pytest` rewrites the files in snapshots/."""

import json
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from plantline_tui.screens.overview import concerns
from tests.console.test_replay import GUARD, WORN
from tests.support.plant import chain

# What differs from one time to the next. A mask is as wide as what it hides, or ends its line.
MASKS = {
    r"\b[0-9a-f]{8}(?:[0-9a-f]{8})?\b": lambda found: "x" * len(found[0]),
    r"\d\d:\d\d(:\d\d)?": lambda found: re.sub(r"\d", "0", found[0]),
    r"[▁-█]+ [\d.]+/s": lambda found: "~" * len(found[0]),
    r"(?m)^ (database|─ Last 24 h) .*$": r" \1 ...",
}


@pytest.fixture
async def history(plant, world, monkeypatch):
    """Three real runs, whose timings are then set by hand."""
    monkeypatch.setattr(concerns, "LOW_DISK", 0)
    guard = GUARD.replace("name: test", "name: tool-wear-guard").replace(
        "attempts: 3", "attempts: 1"
    )
    await plant.apply(guard, chain("{type: mock.output}", name="oee-rollup", run_order="in_order"))
    world.failures[str(WORN)] = 1
    await plant.run({"vibration": 1}, "tool-wear-guard")
    await plant.run(1, "oee-rollup")
    await plant.run(WORN, "tool-wear-guard")
    with closing(sqlite3.connect(plant.workspace.database, timeout=20)) as database, database:
        for key, stored in database.execute("SELECT key, visits FROM runs").fetchall():
            visits = [[*v[:2], n * 4000, 4000, *v[4:]] for n, v in enumerate(json.loads(stored))]
            change = "UPDATE runs SET duration_ms = 12, visits = ? WHERE key = ?"
            database.execute(change, (json.dumps(visits).encode(), key))


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("overview", [("1", "3 runs in 24 h")]),
        ("pipelines", [("2", "Last 24 h")]),
        ("runs", [("3", "3 runs")]),
        ("replay", [("3", "3 runs"), ("\n", "INPUT")]),
        ("replay-ascii", [("3", "3 runs"), ("\n", "INPUT")]),
        ("waterfall", [("3", "3 runs"), ("\n", "INPUT"), ("w", "TOOK")]),
        ("buffers", [("4", "1 dead letter to")]),
        ("stop", [("3", "3 runs"), ("!a", "Every unfinished run")]),
    ],
)
async def test_snapshot(history, console, name, steps):
    ui = await console("audit", ascii_only=name.endswith("ascii"))
    for keys, text in steps:
        await ui.type(keys)
        await ui.sees(text)
    await ui.pilot.pause()
    screen = ui.text + "\n"
    for pattern, mask in MASKS.items():
        screen = re.sub(pattern, mask, screen)
    file = Path(__file__).with_name("snapshots") / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        file.write_text(screen)
    assert screen == file.read_text()
