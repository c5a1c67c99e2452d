"""Work that follows typing."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from textual.widget import Widget

from plantline_engine.model.errors import PlantlineError

_PAUSE = 0.15


class AfterPause:
    """Each call asks for the work to be done once more, when the calls have paused.

    Work is never begun twice at once: the engine would go on with a check that we had given up.
    """

    def __init__(self, owner: Widget, work: Callable[[], Awaitable[object]]) -> None:
        self._owner, self._work = owner, work
        self._is_due = self._is_running = False

    def __call__(self) -> None:
        self._is_due = True
        if not self._is_running:
            self._is_running = True
            self._owner.run_worker(self._run())

    async def _run(self) -> None:
        while self._is_due:
            self._is_due = False
            await asyncio.sleep(_PAUSE)
            if not self._is_due:
                with suppress(PlantlineError):  # saving checks again, and says why it cannot
                    await self._work()
        self._is_running = False
