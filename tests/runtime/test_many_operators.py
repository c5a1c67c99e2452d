"""Four people do random things at once, the engine crashes, and the books still balance."""

import asyncio
import random
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import pytest

from plantline_engine.model import calls
from plantline_engine.model.errors import BadInput, NotNow
from plantline_engine.model.status import Load
from plantline_engine.runtime import backlog, courier, lane, outlet, removal
from plantline_engine.sdk import Down
from tests.support.plant import chain

FIRST_STEPS = ["{type: mock.call}", "{type: wait, duration: 3ms}", "{type: set, fields: {}}"]
BATCHES = "{type: buffer, max_count: 3, max_age: 10ms}"
ALL = calls.RunFilter("test")


class Operators:
    def __init__(self, plant, world, delivery, run_order):
        self.plant, self.world, self.delivery, self.run_order = plant, world, delivery, run_order
        self.dice, self.runs = random.Random(delivery), ["none"]

    async def apply(self):
        output = f"{{type: mock.output, delivery: {self.delivery}}}"
        middle = self.dice.choice([BATCHES, FIRST_STEPS[0]])
        steps = self.dice.choice(FIRST_STEPS), middle, output
        await self.plant.apply(chain(*steps, run_order=self.run_order))

    async def fire(self):
        for _ in range(self.dice.randint(1, 15)):
            value = {"n": len(self.runs)}
            self.world.failures[str(value)] = self.dice.random() < 0.05
            if self.dice.random() < 0.05:
                self.world.refuses.add(str(value))
            self.runs.append(self.plant.engine.operator.fire("test", value, None, "test").id)

    async def delete_and_save_again(self):
        await self.plant.ask(calls.Delete("pipeline", "test", discard=True))
        await self.apply()

    async def ask_something(self):
        pick = self.dice.choice
        stop = calls.EmergencyStop(pick(["pending", "running", "outputs", "all"]), "r", "plant")
        await self.plant.ask(
            pick(
                [
                    stop,
                    *[calls.Resume("r"), calls.CancelRun(pick(self.runs[-10:]))] * 2,
                    calls.ActOnRuns(pick(["cancel", "retry"]), ALL),
                    calls.SetEnabled("test", pick([True, False]), pick([None, "n1", "n3"])),
                    calls.ActOnEntries("discard", "test", "n3", "waiting", reason="r"),
                    calls.ActOnEntries(pick(["discard", "retry"]), "test", "n3", reason="r"),
                    calls.StartDrill("test", "n3", 0.02),
                ]
            )
        )

    async def act(self):
        actions = [self.fire, self.ask_something, self.apply, self.delete_and_save_again]
        for action in self.dice.choices(actions, [8, 20, 2, 1], k=20):
            with suppress(BadInput, NotNow):
                await action()

    async def unreliable_destination(self, _):
        await asyncio.sleep(self.dice.random() * 0.004)
        if self.dice.random() < 0.2:
            raise Down("down")


@pytest.mark.parametrize(
    ("delivery", "run_order"),
    [
        ("ordered", "in_order"),
        ("telemetry", "parallel"),
        ("commands", "parallel"),
        ("{expiry: 100ms}", "in_order"),
        ("{max_bytes: 1024, overflow: drop_oldest}", "parallel"),
        ("{max_bytes: 1024}", "parallel"),
    ],
)
async def test_the_books_balance(plant, world, monkeypatch, delivery, run_order):
    for module in (backlog, lane, outlet):
        monkeypatch.setattr(module, "HEAD_ITEMS", 3)
    monkeypatch.setattr(courier, "backoff", lambda _: 0.005)
    monkeypatch.setattr(removal, "_GRACE", 0.02)
    monkeypatch.setattr(removal, "_LONGEST_WRITE", 1)
    operators = Operators(plant, world, delivery, run_order)
    world.trouble = operators.unreliable_destination
    await operators.apply()
    await asyncio.gather(*(operators.act() for _ in range(4)))
    await plant.crash()
    await asyncio.gather(*(operators.act() for _ in range(4)))

    with suppress(NotNow):
        await plant.ask(calls.Resume("r"))
    await plant.apply(chain(*FIRST_STEPS[:2], f"{{type: mock.output, delivery: {delivery}}}"))
    world.refuses, world.trouble = set(), None
    await plant.ask(calls.ActOnEntries("retry", "test", "n3"))
    status = await plant.until(calls.GetStatus(), lambda status: status.load == Load())
    await plant.restart()
    with closing(sqlite3.connect(plant.workspace.database)) as database:
        hourly = "SELECT name, sum(count) FROM counters WHERE span = 3600 GROUP BY name"
        counts = Counter(dict(database.execute(hourly)))
        runs = dict(database.execute("SELECT status, count(*) FROM runs GROUP BY status"))
        states = {state for (state,) in database.execute("SELECT state FROM entries")}
    skips = sum(count for name, count in counts.items() if name.startswith("skip:"))
    handed = counts.pop("entry:handed")
    assert runs == {status: counts[status] for status in runs}
    assert counts["fires"] == sum(runs.values()) + skips
    assert handed == sum(count for name, count in counts.items() if name.startswith("entry:"))
    assert not states & {"waiting", "sending", "refused"}
    assert status.dead_letters == len(await plant.runs(dead_letters=True))
