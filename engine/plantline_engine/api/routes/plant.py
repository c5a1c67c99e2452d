"""Pipelines, connections and buffers as they are now."""

import re

from plantline_engine.api.routes import Caller, route
from plantline_engine.insight import history, status
from plantline_engine.model import calls
from plantline_engine.model.errors import BadInput, NotFound, hint
from plantline_engine.model.records import Entry
from plantline_engine.model.status import (
    BufferStatus,
    ConnectionStatus,
    NodeStatus,
    PipelineStatus,
    SkipTimeline,
)
from plantline_engine.runtime.outlet import Outlet
from plantline_storage import entries
from plantline_storage.run_ids import key_of


@route
async def list_pipelines(call: calls.ListPipelines, caller: Caller) -> list[PipelineStatus]:
    engine, metrics = caller.engine, await caller.meter.metrics(call.name, call.skips_window)
    lanes = [engine.lane(name) for name in ([call.name] if call.name else sorted(engine.lanes))]
    return [status.pipeline_status(lane, metrics[lane.name], caller.meter) for lane in lanes]


@route
async def get_node_status(call: calls.GetNodeStatus, caller: Caller) -> dict[str, NodeStatus]:
    return status.node_statuses(caller.engine.lane(call.pipeline))


@route
async def reset_node_counts(call: calls.ResetNodeCounts, caller: Caller) -> None:
    for tally in caller.engine.lane(call.pipeline).tallies.values():
        tally.completed, tally.failed, tally.skipped, tally.last = 0, 0, 0, None
    caller.engine.changes.mark("runs")


@route
async def get_skips(call: calls.GetSkips, caller: Caller) -> SkipTimeline:
    return await caller.meter.skips(caller.engine.lane(call.pipeline).name, call.window)


@route
async def list_connections(call: calls.ListConnections, caller: Caller) -> list[ConnectionStatus]:
    return status.connection_statuses(caller.engine)


@route
async def list_buffers(call: calls.ListBuffers, caller: Caller) -> list[BufferStatus]:
    engine = caller.engine
    outlets = engine.lane(call.pipeline).outlets.values() if call.pipeline else engine.outlets()
    return [status.buffer_status(outlet) for outlet in sorted(outlets, key=lambda o: o.owner)]


def _outlets(caller: Caller, pipeline: str, node: str) -> list[Outlet]:
    """One, unless the node has changed its type."""
    outlets = caller.engine.lane(pipeline).outlets
    if found := [outlet for (name, _), outlet in outlets.items() if name == node]:
        return found
    names = [name for name, _ in outlets]
    raise NotFound(f"'{pipeline}' has no buffer '{node}'{hint(node, names)}")


@route
async def list_entries(call: calls.ListEntries, caller: Caller) -> list[Entry]:
    database = caller.engine.database
    return [
        history.entry_record(row, 4096)
        for outlet in _outlets(caller, call.pipeline, call.node)
        for row in await entries.in_state(database, outlet.owner, call.state, 0, call.limit, 2**25)
    ]


@route
async def act_on_entries(call: calls.ActOnEntries, caller: Caller) -> int:
    discard = call.action == "discard"
    notice = caller.notice(call.reason, required=discard)
    if call.id is not None and not re.fullmatch("[0-9a-f]{16}", call.id):
        raise BadInput(f"'{call.id}' is not an entry's id, which has 16 digits")
    if call.state == "waiting" and not discard:
        raise BadInput("waiting messages are retried by themselves")
    key, why = key_of(call.id) if call.id else None, f"by {notice.by}: {notice.reason}"
    count = 0
    for outlet in _outlets(caller, call.pipeline, call.node):
        if call.state == "waiting":
            count += await outlet.discard_waiting(why, key)
        elif discard:
            count += await outlet.decide_on_refused("discarded", why, key)
        else:
            count += await outlet.decide_on_refused("waiting", None, key)
    subject = f"buffer {call.pipeline} {call.node}"
    caller.engine.audit(notice, call.action, subject, f"{count} {call.state} messages")
    return count
