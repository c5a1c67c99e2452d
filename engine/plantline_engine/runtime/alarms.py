"""Starts a run at a stateful node whose time has come: a buffer's flush, a window's end."""

import asyncio
import time
from typing import TYPE_CHECKING, Literal

from plantline_engine.runtime import clock
from plantline_engine.runtime.plan import Plan, Station
from plantline_engine.runtime.run import Facts
from plantline_engine.sdk import Step

if TYPE_CHECKING:
    from plantline_engine.runtime.lane import Lane

_RECHECK = 5.0
"""The wall clock can be stepped, so no timer is trusted for longer."""


class Alarms:
    def __init__(self, lane: "Lane") -> None:
        self._lane = lane
        self._timers: dict[str, tuple[float, asyncio.TimerHandle]] = {}

    def set(self, station: Station) -> None:
        """After a stateful node has run in a version that may no longer be the current one."""
        current = self._lane.plan.stations.get(station.name)
        if current and current.node.type == station.node.type:
            self._arm(current)

    def set_all(self) -> None:
        self.clear()
        for station in self._lane.plan.stations.values():
            if station.stateful:
                self._arm(station)

    def clear(self) -> None:
        for _, timer in self._timers.values():
            timer.cancel()
        self._timers.clear()

    def holding(self, station: Station) -> int:
        step = station.node
        return step.holding(self._lane.state_of(station)) if isinstance(step, Step) else 0

    def flush_removed(self, old: Plan) -> None:
        """What a removed node holds goes on through the last version that had the node."""
        lane = self._lane
        for name, station in old.stations.items():
            current = lane.plan.stations.get(name)
            removed = station.stateful and not (current and current.node.type == station.node.type)
            if removed and (self.holding(station) or lane.queue.count or lane.active):
                self._flush(old, name, "everything")

    def _arm(self, station: Station) -> None:
        assert isinstance(station.node, Step)
        due = station.node.due(self._lane.state_of(station))
        armed = self._timers.get(station.name)
        if due is None or (armed and armed[0] <= due):
            return
        if armed:
            armed[1].cancel()
        wait = min(due - time.time(), _RECHECK)
        timer = asyncio.get_running_loop().call_later(wait, self._ring, station)
        self._timers[station.name] = due, timer

    def _ring(self, station: Station) -> None:
        due, _ = self._timers.pop(station.name)
        assert isinstance(station.node, Step)
        still_due = station.node.due(self._lane.state_of(station))
        if still_due is None or max(due, still_due) > time.time():
            self._arm(station)
        else:
            self._flush(self._lane.plan, station.name, "due")

    def _flush(self, plan: Plan, name: str, what: Literal["due", "everything"]) -> None:
        now = clock.now()
        trigger = {"_metadata": {"type": "flush", "timestamp": clock.stamp(now)}, "result": None}
        self._lane.admit(plan, "schedule", trigger, Facts(name, now, flush=what))
