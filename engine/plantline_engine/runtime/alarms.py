"""Starts a run at a stateful node whose time has come: a buffer's flush, a window's end."""

import asyncio
import time
from typing import TYPE_CHECKING, Literal

from plantline_engine.runtime import clock
from plantline_engine.runtime.plan import Plan, Station
from plantline_engine.runtime.run import Facts, Run
from plantline_engine.sdk import Step

if TYPE_CHECKING:
    from plantline_engine.runtime.lane import Lane

_RECHECK = 5.0
"""The wall clock can be stepped, so no timer is trusted for longer."""


class Alarms:
    def __init__(self, lane: "Lane") -> None:
        self._lane = lane
        self._timers: dict[str, tuple[float, asyncio.TimerHandle]] = {}
        self._asked: set[str] = set()
        """The nodes whose flush is on its way, however long the queue is."""

    def set(self, station: Station, run: Run) -> None:
        """After a stateful node has run in a version that may no longer be the current one."""
        if run.facts.flushes(station.name):
            self._asked.discard(station.owner)
        if current := self._successor(station):
            self._arm(current)
        elif station.owner not in self._asked:
            self._empty(station, run.plan)

    def cancelled(self, flush: Run | None = None) -> None:
        """A flush will not come after all; without one, any of them."""
        if flush:
            self._asked.discard(flush.plan.stations[flush.facts.start].owner)
        else:
            self._asked.clear()
        self.set_all()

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
        for station in old.stations.values():
            if station.stateful and not self._successor(station):
                self._empty(station, old)

    def _successor(self, station: Station) -> Station | None:
        current = self._lane.plan.stations.get(station.name)
        return current if current and current.owner == station.owner else None

    def _empty(self, removed: Station, plan: Plan) -> None:
        if self.holding(removed):
            self._flush(plan, removed.name, "everything")
        else:
            self._lane.state_of(removed).clear()

    def _arm(self, station: Station) -> None:
        assert isinstance(station.node, Step)
        due = station.node.due(self._lane.state_of(station))
        armed = self._timers.get(station.name)
        if due is None or station.owner in self._asked or (armed and armed[0] <= due):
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
        if self._lane.closing:  # it may yet be kept
            timer = asyncio.get_running_loop().call_later(_RECHECK, self._ring, station)
            self._timers[station.name] = due, timer
        elif still_due is None or max(due, still_due) > time.time():
            self._arm(station)
        else:
            self._flush(self._lane.plan, station.name, "due")

    def _flush(self, plan: Plan, name: str, what: Literal["due", "everything"]) -> None:
        self._asked.add(plan.stations[name].owner)
        now = clock.now()
        # What a node has held is of unknown age, so it drives no command without a yes.
        triggers = plan.pipeline.triggers.values()
        origin = now if any(getattr(t, "allow_stale_commands", False) for t in triggers) else None
        trigger = {"_metadata": {"type": "flush", "timestamp": clock.stamp(now)}, "result": None}
        self._lane.admit(plan, "schedule", trigger, Facts(name, origin, flush=what))
