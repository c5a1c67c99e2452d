"""Each output's buffer: its state, and how long that can go on."""

from datetime import timedelta

from plantline_engine.model.status import BufferStatus
from plantline_engine.runtime import clock
from plantline_engine.runtime.outlet import Outlet

_YEAR = 365 * 86400


def buffer_status(outlet: Outlet) -> BufferStatus:
    courier, backlog, link = outlet.courier, outlet.backlog, outlet.courier.link
    trouble = link.health if link and link.health.state == "down" else courier.trouble
    releasing = outlet.refusals.releasing
    buffer = BufferStatus(
        pipeline=outlet.owner.pipeline,
        node=outlet.owner.node,
        connection=outlet.node.connection_name,
        preset=outlet.policy.preset,
        in_order=outlet.policy.order == "in_order",
        state="sending" if backlog.count else "idle",
        since=None,
        error=None,
        waiting=backlog.count,
        waiting_bytes=backlog.bytes,
        max_bytes=outlet.policy.max_bytes,
        refused=outlet.refusals.count,
        oldest=clock.moment(backlog.head[0].produced_at) if backlog.head else None,
        lost=outlet.gauge.lost,
        releasing=releasing is not None and not releasing.done(),
        drill=outlet.drill_report,
    )
    if why := courier.held:
        buffer.state, buffer.error = "held", why
    elif outlet.drill and (drill := outlet.drill.report).phase == "cut":
        buffer.state, buffer.since = "down", drill.began
        buffer.error = f"an outage drill by {drill.by}"
    elif outlet.blocked:
        buffer.state, buffer.error = "blocked", "a refused message waits for a decision"
    elif trouble:
        buffer.state, buffer.since, buffer.error = "down", trouble.since, trouble.error
    if backlog.count:
        _forecast(outlet, buffer)
    return buffer


def _forecast(outlet: Outlet, buffer: BufferStatus) -> None:
    engine, backlog, now = outlet.lane.engine, outlet.backlog, clock.moment(clock.now())
    entries_in, bytes_in = outlet.gauge.fill_rates()
    entries_out = min(filter(None, [outlet.gauge.drain_rate, outlet.policy.rate]), default=0)
    if entries_out > entries_in:
        buffer.drains_in = backlog.count / (entries_out - entries_in)
    if buffer.state == "sending":
        return
    disk = engine.database.free_bytes - engine.settings.storage.reserve
    room = max(min(buffer.max_bytes - backlog.bytes, disk), 0)
    limits = [now + timedelta(seconds=room / bytes_in)] if room < bytes_in * _YEAR else []
    if backlog.head and (expires := backlog.head[0].expires):
        limits.append(clock.moment(expires))
    buffer.safe_until = min(limits, default=None)
