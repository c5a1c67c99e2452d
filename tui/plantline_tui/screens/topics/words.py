"""How a topic's value, quality, state and rules read on screen."""

from plantline_engine.model.namespace import TopicDetail, TopicRow
from plantline_engine.model.values import Json
from plantline_tui.widgets.lines import Line, Span, joined

_LEVELS = {"normal": ("✓", "good"), "warning": ("▲", "warn"), "critical": ("✗", "bad")}
_LIMITS = {
    "min": "min",
    "max": "max",
    "warn_below": "warn <=",
    "warn_above": "warn >=",
    "critical_below": "critical <=",
    "critical_above": "critical >=",
    "expected_every": "every",
}


def level(name: str) -> Span:
    symbol, ink = _LEVELS[name]
    return f"{symbol} {name}", ink


def quality(name: str | None) -> Span:
    start = (name or "good").lower()
    return name or "", "muted" if start.startswith("good") else "bad" if start[
        :3
    ] == "bad" else "warn"


def state(row: TopicRow) -> Line:
    past = level(row.level) if row.level != "normal" else None
    return joined([past, ("! stale", "warn") if row.stale else None], " ")


def value(text: str | None, unit: str | None) -> Line:
    return joined([text, (unit, "muted") if unit else None], " ")


def rules(schema: dict[str, Json] | None) -> Line:
    if schema is None:
        return [("no schema", "muted")]
    limits = [
        f"{word} {schema[key]}" for key, word in _LIMITS.items() if schema.get(key) is not None
    ]
    parts = [schema.get("type", "number"), *limits, *["strict"] * bool(schema.get("strict"))]
    return [(f"{schema['name']}: ", "muted"), (", ".join(parts), "")]


def lineage(detail: TopicDetail) -> Line:
    return [
        ("published by ", "muted"),
        (", ".join(detail.publishers) or "no pipeline now", ""),
        (" · read by ", "muted"),
        (", ".join(detail.subscribers) or "no subscriber", ""),
    ]
