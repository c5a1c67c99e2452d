"""What a run's record says, put as the replay shows it."""

from msgspec import UNSET

from plantline_engine.model.records import SHORT_ID, NodeRun, RunDetail
from plantline_engine.model.values import Json
from plantline_tui.canvas import Graph, Overlay, Status, Tone
from plantline_tui.screens.runs.table import duration_of, marks_of
from plantline_tui.widgets.lines import Line, Words, joined
from plantline_tui.widgets.viewer import Prose
from plantline_tui.widgets.words import badge, clock, counted, took

_TONES = {
    "completed": Tone.GOOD,
    "failed": Tone.BAD,
    "running": Tone.ACTIVE,
    "waiting": Tone.WARNING,
    "cancelled": Tone.WARNING,
    "skipped": Tone.MUTED,
}


def overlay_of(detail: RunDetail, graph: Graph) -> Overlay:
    visits = {visit.node: visit for visit in detail.nodes}
    if not visits and detail.history == "minimal":
        return Overlay()
    unreached = Status(Tone.MUTED, "not reached" if detail.run.ended else "")
    statuses = {
        name: _status_of(visits[name], detail) if name in visits else unreached
        for name in graph.names()
    }
    taken = {
        edge: edge.source in visits
        and edge.target in visits
        and edge.source in visits[edge.target].sources
        and (not edge.port or edge.port in visits[edge.source].ports)
        for edge in graph.edge_ids()
    }
    return Overlay(statuses, taken)


def _status_of(visit: NodeRun, detail: RunDetail) -> Status:
    if visit.entry and visit.entry.state != "delivered" and visit.status == "completed":
        return Status(Tone.WARNING, visit.entry.state.replace("waiting", "buffered"))
    text = took(visit.took_ms) if visit.status in ("completed", "failed") else visit.status
    if loop := detail.loops.get(visit.node):
        text = counted(loop.count, "item")
    elif visit.attempts:
        text += f" ↺{len(visit.attempts)}"
    return Status(_TONES[visit.status], text, "-" * (visit.status == "skipped"))


def first_to_see(detail: RunDetail) -> str | None:
    """The innermost node that failed, or else one that is not done, or else the trigger."""
    for statuses in (("failed",), ("running", "waiting", "cancelled")):
        if found := [visit for visit in detail.nodes if visit.status in statuses]:
            return max(found, key=lambda visit: len(visit.at)).node
    return detail.nodes[0].node if detail.nodes else None


def related_runs(detail: RunDetail) -> dict[str, str]:
    named = {"retry of": detail.retry_of, "retried as": detail.retried_as}
    return {how: run for how, run in (named | {"called by": detail.caller}).items() if run}


def run_facts(detail: RunDetail) -> Line:
    run = detail.run
    parts: list[Words | None] = [
        badge(run.status),
        marks_of(run),
        duration_of(run)[0],
        f"{clock(run.started or run.received)} by {run.triggered_by}",
        f"attempt {detail.attempt}" if detail.attempt > 1 else None,
        *(f"{how} {other[:SHORT_ID]}" for how, other in related_runs(detail).items()),
        (f"{detail.history} history", "muted"),
    ]
    return joined(parts)


def node_facts(name: str, visit: NodeRun | None, detail: RunDetail, loop: str | None) -> Line:
    parts: list[Words | None] = [(name, "strong accent")]
    if visit:
        parts.append(badge(visit.status))
        if visit.status != "skipped":
            has_ended = visit.status not in ("running", "waiting")
            parts += [took(visit.took_ms) * has_ended, f"at +{took(visit.offset_ms)}"]
        if visit.attempts:
            parts.append((counted(len(visit.attempts) + 1, "attempt"), "warn"))
        if visit.ports not in ((), ("out",)):
            parts.append(f"→ {', '.join(visit.ports)}")
        if visit.entry:
            parts.append((f"message {visit.entry.state}", badge(visit.entry.state)[1]))
    if loop:
        items = detail.loops[loop]
        parts.append((f"item {items.shown} (0–{items.count - 1})", "accent"))
        parts.append((f"{len(items.failed)} failed", "bad") if items.failed else None)
    return joined(parts)


def input_of(visit: NodeRun | None, detail: RunDetail, is_trigger: bool) -> Json:
    """UNSET if there is none to show. The trigger's input comes with its metadata."""
    started_here = visit is detail.nodes[0] if detail.nodes else is_trigger
    if started_here and detail.trigger:
        return {"result": detail.trigger["result"]} | detail.trigger
    return visit.input if visit else UNSET


def outcome_of(visit: NodeRun | None) -> Json:
    """The result alone, or each of its error, attempts, delivery and details under its name."""
    if not visit:
        return UNSET
    parts: dict[str, Json] = {"error": Prose(visit.error, "bad")} if visit.error else {}
    for n, attempt in enumerate(visit.attempts, 1):
        when = f"at +{took(attempt.offset_us / 1000)}, took {took(attempt.took_us / 1000)}"
        parts[f"attempt {n}"] = Prose(f"{when}: {attempt.error}", "warn")
    if (entry := visit.entry) and entry.state != "delivered":
        fate = ": ".join(filter(None, [entry.state, entry.reason]))
        parts |= {"delivery": Prose(fate, "warn"), "message": entry.message}
    if visit.result is not UNSET:
        parts["result"] = visit.result
    parts |= visit.detail
    return (
        next(iter(parts.values()), UNSET)
        if parts.keys() in ({"error"}, {"result"}, set())
        else parts
    )


def why_no_data(visit: NodeRun | None, detail: RunDetail) -> str:
    if not visit and detail.history != "minimal":
        return "The run did not reach this node." if detail.run.ended else "Not reached yet."
    if visit and visit.status == "skipped":
        return "Skipped: no edge led here."
    if visit and visit.status != "completed":
        return f"Nothing: the node is {visit.status}."
    return f"Not kept at history: {detail.history}. Set history: full on the pipeline to keep it."
