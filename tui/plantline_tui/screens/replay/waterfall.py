"""A run's nodes on one time axis."""

from collections.abc import Sequence

from plantline_engine.model.records import NodeRun
from plantline_tui.widgets.lines import Line, fit, spread, width_of
from plantline_tui.widgets.table import Listing
from plantline_tui.widgets.words import badge, took

_TOOK = 8


class Waterfall(Listing[NodeRun]):
    heading_height = 1

    def __init__(self) -> None:
        super().__init__(lambda visit: visit.node, "History kept no timings of this run.")

    def draw(self, rows: Sequence[NodeRun], width: int) -> list[Line]:
        names = min(max(width_of(one.node) + 2 * len(one.at) for one in self.rows) + 4, 30)
        room = width - names - _TOOK - 3
        total = max(visit.offset_ms + visit.took_ms for visit in self.rows) or 1
        axis = spread(("0", "muted"), (took(total), "muted"), room)
        lines = [[*fit((" NODE", "muted"), names), (f"{'TOOK':>{_TOOK}}  ", "muted"), *axis]]
        for visit in rows:
            word, ink = badge(visit.status)
            name = [(f" {'  ' * len(visit.at)}{word[0]} ", ink), (visit.node, "")]
            if visit.status == "skipped":
                lines.append([*fit(name, names), (f"{'skipped':>{_TOOK}}", "muted")])
            else:
                time = f"{took(visit.took_ms):>{_TOOK}} "
                bar = f" {_bar(visit, room, total)} "
                lines.append([*fit(name, names), (time, ""), (bar, f"bars {ink}")])
        return lines


def _bar(visit: NodeRun, room: int, total: float) -> str:
    """Attempts that failed are drawn lighter, with dots for the waits between them."""
    cells = [" "] * room

    def fill(offset_ms: float, took_ms: float, glyph: str) -> None:
        start = min(int(offset_ms / total * room), room - 1)
        end = min(max(round((offset_ms + took_ms) / total * room), start + 1), room)
        cells[start:end] = glyph * (end - start)

    fill(visit.offset_ms, visit.took_ms, "█")
    if visit.attempts:
        fill(visit.offset_ms, visit.attempts[-1].offset_us / 1000 - visit.offset_ms, "·")
    for attempt in visit.attempts:
        fill(attempt.offset_us / 1000, attempt.took_us / 1000, "░")
    return "".join(cells)
