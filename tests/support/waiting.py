"""Wait on a condition, not on the clock."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")

__tracebackhide__ = True  # pytest then points at the line that waited


def wait_for(condition: Callable[[], T], timeout: float = 20, what: str = "") -> T:
    """Call `condition` until it gives something truthy, and return that."""
    start = time.monotonic()
    while not (value := condition()):
        if time.monotonic() - start > timeout:
            raise _gave_up(condition, timeout, what, repr(value))
        time.sleep(_pause(start))
    if inspect.iscoroutine(value):  # always truthy, so the test would pass without looking
        value.close()
        raise TypeError("an async condition needs `await eventually(...)`")
    return value


async def eventually(
    condition: Callable[[], T | Awaitable[T]], timeout: float = 20, what: str = ""
) -> T:
    """`wait_for` on the event loop. The condition may be async."""
    start, last = time.monotonic(), "no answer"
    try:
        async with asyncio.timeout(timeout) as limit:
            while True:
                value = condition()
                if value := await value if inspect.isawaitable(value) else value:
                    return value
                last = repr(value)
                await asyncio.sleep(_pause(start))
    except TimeoutError:
        if not limit.expired():
            raise
    raise _gave_up(condition, timeout, what, last)


def _pause(start: float) -> float:
    """Short at first, so that a quick condition is quick; longer later, so that it is cheap."""
    return min(0.0005 + (time.monotonic() - start) / 10, 0.05)


def _gave_up(condition: Callable, timeout: float, what: str, last: str) -> AssertionError:
    if not what and inspect.isfunction(condition):
        what = f"`{inspect.getsource(condition).strip()}`"
    return AssertionError(f"waited {timeout:g} s for {what or condition}; it last gave {last}")
