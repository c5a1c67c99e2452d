"""Picks up at start-up whatever the last engine left unfinished."""

import logging
from collections import defaultdict
from typing import TYPE_CHECKING

import msgspec

from plantline_engine.model.status import DrillReport
from plantline_engine.model.values import decode
from plantline_engine.runtime import drills
from plantline_engine.runtime.entry import Entry
from plantline_engine.runtime.execution import Execution
from plantline_storage import entries, runs

if TYPE_CHECKING:
    from plantline_engine.runtime.engine import Engine

log = logging.getLogger(__name__)


async def recover(engine: "Engine", facts: dict[str, bytes]) -> list[Execution]:
    """Gives the interrupted runs, ready to go on."""
    await _recover_buffers(engine)
    for outlet in engine.outlets():
        if report := facts.get(drills.fact_of(outlet)):
            outlet.drill_report = msgspec.json.decode(report, type=DrillReport)
    ages = decode(facts.get("last_data", b"{}"))
    for listener in engine.listeners:
        listener.last_data, listener.usual_gap = ages.get(listener.identity, (0, 0))
    for name, count, size in await runs.queue_sizes(engine.database):
        engine.lanes[name].queue.restart(count, size)
        engine.lanes[name].check_bound()
    for name, count, _ in await runs.dead_letter_sizes(engine.database):
        engine.lanes[name].dead_letters = count
    by_pipeline = defaultdict(list)
    for row in await runs.interrupted(engine.database):
        by_pipeline[row.pipeline].append(row)
    interrupted = []
    for name, rows in by_pipeline.items():
        lane = engine.lanes[name]
        for run in await lane.restore(rows):
            lane.active[run.key] = execution = Execution(lane, run)
            interrupted.append(execution)
    if interrupted:
        log.info("%d interrupted runs will resume", len(interrupted))
    return interrupted


async def _recover_buffers(engine: "Engine") -> None:
    commands = await entries.open_commands(engine.database)
    for row in commands:
        if row.state == "sending":
            batch, why = engine.journal.batch(), "the engine stopped before it was confirmed"
            batch.statements.append(entries.set_state([row.key], "unknown", why))
            batch.counts[row.pipeline, "entry:unknown"] += 1
    for name, node, _, state, version, count, size in await entries.undelivered(engine.database):
        lane = engine.lanes[name]
        plan = await lane.plan_of(version)
        if plan.definition.fault:
            log.error("%d messages of '%s' wait: %s", count, name, plan.definition.fault)
            continue
        outlet = lane.outlet(plan.stations[node])
        if state == "refused":
            outlet.refusals.count = count
            await outlet.refusals.find_first()
        else:
            outlet.backlog.restart(count, size)
            outlet.check_bound()
            outlet.commands = {
                row.key: Entry.load(row)
                for row in commands
                if (row.pipeline, row.node, row.type, row.state) == (*outlet.owner, "waiting")
            }
