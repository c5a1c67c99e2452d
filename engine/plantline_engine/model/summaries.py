"""Says in one line what changed between two versions of a definition."""

from plantline_engine.model.values import Json

_MOST_NAMES = 4


def summarise(old: dict[str, Json] | None, new: dict[str, Json]) -> str:
    nodes = new.get("nodes") or {}
    if old is None:
        return f"{len(nodes)} node{'s' * (len(nodes) != 1)}" if nodes else f"new {new['kind']}"
    parts = []
    if old.get("enabled", True) != new.get("enabled", True):
        parts.append("enabled" if new.get("enabled", True) else "disabled")
    settings = [key for key in old | new if old.get(key) != new.get(key)]
    before = old.get("nodes") or {}
    changed = [key for key in settings if key not in ("nodes", "edges", "enabled")]
    changed += [name for name in nodes if name in before and before[name] != nodes[name]]
    old_edges, new_edges = _edges(old), _edges(new)
    changed += [e for e in new_edges if e in old_edges and old_edges[e] != new_edges[e]]
    for verb, names in (
        ("added", [name for name in nodes if name not in before]),
        ("removed", [name for name in before if name not in nodes]),
        ("changed", changed),
        ("connected", [edge for edge in new_edges if edge not in old_edges]),
        ("disconnected", [edge for edge in old_edges if edge not in new_edges]),
    ):
        if names:
            more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
            parts.append(f"{verb} {', '.join(names[:_MOST_NAMES])}{more}")
    return "; ".join(parts) or "comments or layout"


def _edges(definition: dict[str, Json]) -> dict[str, Json]:
    return {f"{edge['from']} -> {edge['to']}": edge for edge in definition.get("edges") or ()}
