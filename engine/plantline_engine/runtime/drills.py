"""Outage drills: a simulated cut that ends by itself, and a grade for what the buffer did."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from plantline_engine.model.errors import BadInput, NotNow
from plantline_engine.model.records import Notice
from plantline_engine.model.status import DrillReport
from plantline_engine.model.units import format_duration
from plantline_engine.runtime import clock
from plantline_engine.runtime.entry import Entry

if TYPE_CHECKING:
    from plantline_engine.runtime.outlet import Outlet

LONGEST = 24 * 3600


def fact_of(outlet: "Outlet") -> str:
    return f"drill:{outlet.owner.pipeline}/{outlet.owner.node}"


class Drill:
    """It lives in memory: if the engine stops, the cut is over and nothing is graded."""

    def __init__(self, outlet: "Outlet", seconds: float, notice: Notice) -> None:
        if not 0 < seconds <= LONGEST:
            raise BadInput(f"a drill lasts up to {format_duration(LONGEST)}")
        if outlet.drill:
            raise NotNow(f"a drill is already under way on '{outlet.owner.node}'")
        self._outlet, self._notice = outlet, notice
        self._last_key: int | None = None
        self._newest_delivered = 0
        self._in_doubt: set[int] = set()
        self._timer = asyncio.get_running_loop().call_later(seconds, self.end_cut)
        ends = clock.moment(clock.now() + round(seconds * clock.SECOND))
        self.report = DrillReport("cut", notice.by, notice.at, ends)
        self.report.out_of_order = 0 if outlet.policy.order == "in_order" else None
        outlet.drill, outlet.drill_report = self, self.report

    def end_cut(self) -> None:
        outlet, report = self._outlet, self.report
        if report.phase == "cut":
            self._timer.cancel()
            self._last_key = outlet.journal.next_key(clock.now())
            report.phase, report.cut_ends = "draining", clock.moment(clock.now())
            report.held = outlet.backlog.count + report.delivered + report.lost + report.refused
            outlet.lane.engine.notify("buffers")
            self._grade_if_drained()

    def unanswered(self, entries: Sequence[Entry]) -> None:
        self._in_doubt.update(entry.key for entry in entries)

    def settled(self, entries: Sequence[Entry], state: str) -> None:
        report = self.report
        keys = [e.key for e in entries if self._last_key is None or e.key < self._last_key]
        if state == "delivered":
            report.delivered += len(keys)
            report.duplicates += len(self._in_doubt.intersection(keys))
            for entry in entries:
                if report.out_of_order is not None and entry.key < self._newest_delivered:
                    report.out_of_order += 1
                self._newest_delivered = max(self._newest_delivered, entry.key)
        elif state == "refused":
            report.refused += len(keys)
        else:
            report.lost += len(keys)
        self._grade_if_drained()

    def _grade_if_drained(self) -> None:
        outlet, report = self._outlet, self.report
        settled = report.delivered + report.lost + report.refused
        if report.phase == "draining" and settled >= report.held:
            report.phase, report.drained = "done", clock.moment(clock.now())
            outlet.drill = None
            engine, subject = outlet.lane.engine, " ".join(outlet.owner[:2])
            engine.set_fact(fact_of(outlet), report)
            grades = ", ".join(f"{name} {grade}" for name, grade in report.grades.items())
            engine.audit(engine.notice(self._notice.by), "drill ended", f"buffer {subject}", grades)
            engine.changes.mark("buffers")
