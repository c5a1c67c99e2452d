"""What is shown on top of a graph. It may change at any time, and moves nothing."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from enum import StrEnum

from plantline_tui.canvas.graph import EdgeId, Selection


class Tone(StrEnum):
    GOOD = "good"
    BAD = "bad"
    WARNING = "warning"
    MUTED = "muted"
    ACTIVE = "active"
    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"


@dataclass(frozen=True, slots=True)
class Status:
    tone: Tone
    detail: str = ""
    """Such as `410ms`. Eleven cells always fit."""
    symbol: str = ""
    """One cell. Each tone has a symbol of its own, used when this one is empty or cannot show."""


@dataclass(frozen=True, slots=True)
class Overlay:
    statuses: Mapping[str, Status] = field(default_factory=dict)
    taken: Mapping[EdgeId, bool] = field(default_factory=dict)
    """True draws an edge heavy, and False faint."""
    edge_tones: Mapping[EdgeId, Tone] = field(default_factory=dict)
    """For diffs and diagnostics. A removed edge is dashed, and any other is heavy."""
    selection: Selection | None = None
    marked: Set[str] = frozenset()
