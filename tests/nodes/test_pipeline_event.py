import pytest

from plantline_engine.model import calls
from tests.support.plant import chain, problems
from tests.support.waiting import eventually


def watcher(settings="", name="watcher", watched="test"):
    trigger = f"{{type: pipeline_event.trigger, pipelines: {watched}, {settings}}}"
    return chain("{type: mock.output}", name=name, trigger=trigger)


async def test_it_fires_with_the_outcome_for_the_endings_that_it_names(plant, world):
    await plant.apply(chain("{type: mock.call}"), watcher("statuses: failed"))
    world.failures["bad"] = 1
    await plant.run("good")
    failed = await plant.run("bad")
    (event,) = await eventually(lambda: world.delivered)
    assert (event["id"], event["pipeline"], event["status"]) == (failed.id, "test", "failed")
    assert event["error"] == "n1: the mock failed on bad"


async def test_pipelines_that_watch_each_other_stop_at_the_depth_limit(plant):
    await plant.apply(watcher(name="ping", watched="pong"), watcher(name="pong", watched="ping"))
    await plant.fire(pipeline="ping")
    await plant.until(calls.ListPipelines("ping"), lambda found: found[0].metrics.skips)
    runs = await plant.ended(4)
    assert [run.pipeline for run in runs] == ["ping", "pong", "ping", "pong"]
    assert (await plant.detail(runs[-1].id)).trigger["_metadata"]["chainDepth"] == 3
    assert (await plant.pipeline("ping")).metrics.skips == {"chain too deep": 1}


async def test_a_disabled_watcher_counts_what_it_misses(plant):
    await plant.apply(chain("{type: mock.call}"), watcher())
    await plant.ask(calls.SetEnabled("watcher", enabled=False))
    assert (await plant.run()).status == "completed"
    assert (await plant.pipeline("watcher")).metrics.skips == {"pipeline disabled": 1}


@pytest.mark.parametrize("cut", ["restart", "crash"])
async def test_runs_that_end_as_the_engine_starts_are_seen(plant, world, cut):
    await plant.apply(chain("{type: mock.call, gate: go}", run_order="in_order"), watcher())
    runs = [await plant.fire(n) for n in range(3)]
    await eventually(lambda: world.calls)
    del world.gates["go"]  # the call in flight stays shut out, and the next goes through
    world.gates["go"].set()
    await getattr(plant, cut)()
    await eventually(lambda: len(world.delivered) == 3)
    assert [event["id"] for event in world.delivered] == runs


async def test_queued_runs_that_start_with_the_engine_are_seen(plant, world):
    held = chain("{type: wait, duration: '{{ $input }}'}", run_order="in_order")
    await plant.apply(held, watcher())
    first, second = await plant.fire(600), await plant.fire(0)
    await plant.reaches(first, "waiting")
    await plant.apply(held.replace("in_order", "parallel") + "enabled: false")
    await plant.restart(safe=True)
    await plant.ask(calls.SetEnabled("test", enabled=True))
    await plant.restart()
    await plant.reaches(second, "completed")
    await eventually(lambda: world.delivered)


def test_watching_oneself_or_nobody_is_refused():
    assert problems(watcher(name="test")) == [
        "4: node 'start', pipelines: a pipeline cannot watch itself: each run would start another"
    ]
    assert "pipelines: unknown pipeline 'test'" in problems(watcher())[0]
