import asyncio

import pytest

from tests.support.waiting import eventually, wait_for


async def test_the_first_truthy_value_is_returned():
    values = iter([None, "plain", 0, "on the loop", [], "awaited"])
    assert wait_for(lambda: next(values)) == "plain"
    assert await eventually(lambda: next(values)) == "on the loop"
    assert await eventually(lambda: asyncio.sleep(0, next(values))) == "awaited"


def test_giving_up_shows_the_condition_and_its_last_value():
    runs = []
    with pytest.raises(AssertionError, match=r"lambda: runs.*last gave \[\]"):
        wait_for(lambda: runs, timeout=0.01)


async def test_a_condition_that_never_answers_is_given_up_on():
    with pytest.raises(AssertionError, match="for the engine; it last gave no answer"):
        await eventually(asyncio.Event().wait, timeout=0.01, what="the engine")


def test_an_async_condition_does_not_pass_unseen():
    with pytest.raises(TypeError, match="eventually"):
        wait_for(lambda: asyncio.sleep(0, False))
