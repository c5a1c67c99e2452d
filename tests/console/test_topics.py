from datetime import UTC, datetime, timedelta

import pytest

from plantline_engine.model.namespace import Bucket
from plantline_tui.screens.topics.plot import Trend
from tests.support.plant import chain

SCHEMA = "{kind: schema, name: heat, topics: plant/+/heat, unit: °C, max: 120, warn_above: 70}"


@pytest.fixture
async def publish(plant):
    await plant.apply(SCHEMA, chain("{type: uns.publish_batch, prefix: plant}"))
    return plant.run


async def test_the_tree_is_live_and_can_be_folded_and_searched(console, publish):
    ui = await console("topics")
    await ui.sees("Nothing has been published yet")
    await publish({"oven/heat": 20, "press/[red]force": "\x1b[2J"})
    await ui.sees("20 °C", "[red]force", "2 topics")
    await ui.press("j", "j")
    await publish({"oven/heat": 75, "chiller/flow": 1})
    await ui.sees("75 °C", "▲ warning", "1 troubled", "heat: number, max 120", "by test")
    await ui.is_on("heat")
    await ui.press("h", "h")
    await ui.sees("▸ oven 1", without=["75 °C"])
    await ui.press("t")
    await ui.sees("plant/oven/heat", "1 of 3 topics", without=["force"])
    await ui.type("t/plant/+/flow\n")
    await ui.sees("plant/chiller/flow", without=["heat"])


async def test_a_large_tree_opens_folded_and_is_fetched_as_one_scrolls(console, publish):
    await publish({f"t{n:04}": n for n in range(2000)})
    ui = await console("topics")
    await ui.sees("▸ plant 2,000")
    await ui.press("enter")
    await ui.sees("t0000")
    await ui.press("G")
    await ui.is_on("t1999")
    await ui.press("h")
    await ui.is_on("plant")


async def test_from_a_topic_to_its_violation_and_the_run_that_caused_it(console, publish):
    await publish([{"topic": "oven/heat", "value": v} for v in (10, 80, 30)])
    rejected = await publish({"oven/heat": "hot"})
    ui = await console("topic plant/oven/heat")
    await ui.sees("3 values · min 10 · mean 40 · max 80", "80 °C", "70 ┤")
    await ui.press("a")
    await ui.sees("✓ normal", "80 is at or above 70")
    await ui.press("escape", "v")
    await ui.sees('"hot" is not of type number', "is not stored")
    await ui.press("enter")
    await ui.sees(f"run {rejected.id[:8]}", "breaks the type rule")


@pytest.mark.parametrize(("ascii_only", "marks"), [(False, "▄▀█"), (True, ".'|")])
def test_one_spike_among_many_readings_shows_in_the_plot(ascii_only, marks):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    buckets = [Bucket(start + timedelta(n), 1000, 0, 9 * (n == 7), 0) for n in range(20)]
    lines = Trend(start, start + timedelta(20), buckets, {}).draw(30, 5, ascii_only)
    top, *_, bottom = ("".join(text for text, _ in line)[10:] for line in lines[:-1])
    assert [x for x, mark in enumerate(top) if mark != " "] == [7]
    assert set(bottom) <= set(marks)
