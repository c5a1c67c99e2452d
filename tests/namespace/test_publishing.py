import asyncio
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plantline_engine.model import calls, namespace
from plantline_engine.model.errors import BadInput
from plantline_engine.model.topics import ANY_LEVELS, FilterIndex, overlap
from tests.support.plant import chain, problems
from tests.support.waiting import eventually

THEN = datetime(2026, 3, 1, 8, 0, 0, 250_000, UTC)
READING = {
    "tag": "force",
    "value": 12.5,
    "quality": "UncertainLastUsableValue",
    "unit": "kN",
    "sourceTimestamp": "2026-03-01T08:00:00.250Z",
    "serverTimestamp": "2026-03-01T08:00:01Z",
}


def subscriber(*nodes, topics="plant/#", more="", name="subscriber", **settings):
    trigger = f"{{type: uns.trigger, topics: {topics}{more}}}"
    return chain(*nodes or ["{type: mock.output}"], name=name, trigger=trigger, **settings)


async def delivered(world, count):
    await eventually(lambda: len(world.delivered) >= count)
    return [reading["value"] for reading in world.delivered]


async def test_a_controllers_reading_keeps_its_quality_unit_and_time(plant, topics, world):
    await plant.apply(chain('{type: uns.publish, topic: "plant/{{ $input.tag }}"}'), subscriber())
    assert (await plant.run(READING)).result == READING
    (stored,) = await topics.history("plant/force")
    assert (stored.value, stored.at, stored.unit) == (12.5, THEN, "kN")
    await delivered(world, 1)
    assert world.delivered == [
        {
            "topic": "plant/force",
            "value": 12.5,
            "quality": "UncertainLastUsableValue",
            "unit": "kN",
            "sourceTimestamp": "2026-03-01T08:00:00.250000Z",
        }
    ]


async def test_a_computed_value_keeps_quality_and_time_but_not_the_unit(plant, topics):
    await plant.apply(chain('{type: uns.publish, topic: n, value: "{{ $input.value * 1000 }}"}'))
    await plant.run(READING)
    (stored,) = await topics.history("n")
    assert (stored.value, stored.at, stored.unit) == (12500, THEN, None)
    assert stored.quality == READING["quality"]


@pytest.mark.parametrize("value", [{"value": 1, "part": "A7"}, [1, 2], "text", None, 2**70, False])
async def test_anything_that_is_no_reading_is_published_whole(plant, topics, value):
    await plant.apply(chain("{type: uns.publish, topic: n}"))
    await plant.run(value)
    assert await topics.values("n") == [value]


@pytest.mark.parametrize(
    "time",
    ["2026-03-01T09:00:00.25+01:00", "2026-03-01 08:00:00.25", 1772352000250, 1772352000.25],
)
async def test_a_time_may_be_spelled_in_several_ways(topics, time):
    await topics.publish("n", 1, timestamp=time)
    assert (await topics.history("n"))[0].at == THEN


@pytest.mark.parametrize(
    ("items", "names"),
    [
        ({"a": READING, "b/c": 2}, ["plant/a", "plant/b/c"]),
        ([READING, {"topic": "b", "value": 2}], ["plant/b", "plant/force"]),
    ],
)
async def test_a_batch_takes_what_controllers_give(plant, topics, items, names):
    await plant.apply(chain("{type: uns.publish_batch, prefix: plant}"))
    await plant.run(items)
    assert await topics.names() == names
    assert {row.preview for row in await topics.rows()} == {"12.5", "2"}


@pytest.mark.parametrize(
    ("item", "why"),
    [
        ({"topic": "a//b", "value": 1}, "has an empty level"),
        ({"topic": "a/+", "value": 1}, "holds + or #, which only a filter may"),
        ({"topic": "a/ b", "value": 1}, "begins or ends with a space"),
        ({"topic": "$SYS/a", "value": 1}, "starts with $"),
        ({"topic": "a\x1b[2J", "value": 1}, "control character"),
        ({"topic": "a/" * 32 + "a", "value": 1}, "at most 512 characters and 32 levels"),
        ({"topic": "", "value": 1}, "cannot be empty"),
        ({"topic": "a"}, "item 2 of the batch needs a topic (as text) and a value"),
        ({"topic": "a", "value": 1, "timestamp": "noon"}, "timestamp is 'noon', which is no time"),
        ({"topic": "a", "value": 1, "timestamp": "0001-01-01T00:00:00Z"}, "which is no time"),
        ({"topic": "a", "value": 1, "timestamp": 1e18}, "which is no time"),
        ({"topic": "a", "value": 1, "unit": "x" * 101}, "a unit has at most 100 characters"),
    ],
)
async def test_one_faulty_item_refuses_the_whole_batch(topics, item, why):
    outcome = await topics.publish_all([{"topic": "sound", "value": 1}, item])
    assert outcome.status == "failed"
    assert why in outcome.error
    assert await topics.names() == []


@pytest.mark.parametrize(
    ("node", "why"),
    [
        ('{type: uns.publish, topic: "a/#"}', "only a filter may"),
        ('{type: uns.publish, topic: "/a/{{ $input }}"}', "has an empty level"),
        ("{type: uns.publish_batch, prefix: a/}", "has an empty level"),
        ("{type: uns.publish_batch, items: [{topic: a/+, value: 1}]}", "only a filter may"),
        ('{type: uns.fetch, topic: "a/#/b"}', "# may only be the last level"),
        ("{type: uns.fetch, topic: a, since: 1h}", "goes with mode: range or downsampled"),
        ("{type: uns.fetch, topic: a, mode: range, since: soon}", "which is no time"),
        ("{type: uns.search, query: a+/b}", "must each be a whole level"),
    ],
)
def test_validation_names_the_rule_that_a_topic_breaks(node, why):
    (problem,) = problems(chain(node))
    assert why in problem


def test_validation_names_the_rule_that_a_filter_breaks():
    (problem,) = problems(subscriber(topics='[a, "b/#/c"]'))
    assert "# may only be the last level" in problem


async def test_a_subscriber_fires_once_however_many_filters_match(plant, topics, world):
    await plant.apply(subscriber(topics="[a/+/c, a/#, x/+]", run_order="in_order"))
    names = ["a/b/c", "x", "a", "x/y/z", "b", "x/y"]
    await topics.publish_all([{"topic": name, "value": name} for name in names])
    assert await delivered(world, 3) == ["a/b/c", "a", "x/y"]
    assert (await plant.pipeline("subscriber")).metrics.fires == 3


async def test_on_change_compares_value_and_quality_for_each_topic(plant, topics, world):
    await plant.apply(subscriber(more=", on_change: true", run_order="in_order"))
    for topic, value, quality in ["a1G", "b1G", "a1G", "a1B", "a2B"]:
        await topics.publish(f"plant/{topic}", value, quality=quality)
    assert await delivered(world, 4) == ["1", "1", "1", "2"]


async def test_subscriptions_follow_edits_disabling_and_deletion(plant, topics, world):
    await plant.apply(subscriber(topics="a"))
    await topics.publish_all({"a": 1, "b": 1})
    await plant.apply(subscriber(topics="b"))
    await topics.publish_all({"a": 2, "b": 3})
    assert await delivered(world, 2) == [1, 3]
    await plant.ask(calls.SetEnabled("subscriber", False))
    await topics.publish("b", 4)
    assert (await plant.pipeline("subscriber")).metrics.skips == {"pipeline disabled": 1}
    await plant.ask(calls.Delete("pipeline", "subscriber"))
    assert (await topics.publish("b", 5)).status == "completed"
    assert (await plant.ask(namespace.GetTopic("b"))).subscribers == []
    assert len(world.delivered) == 2


@pytest.mark.parametrize("commits", range(4))
async def test_a_crash_neither_loses_nor_repeats_a_publish(plant, topics, world, commits):
    """The run is on disk and waits. It then publishes, with so many commits left to live."""
    nodes = "{type: mock.call, gate: go}", "{type: uns.publish_batch}", "{type: mock.call}"
    await plant.apply(chain(*nodes), subscriber("{type: mock.count}"))
    run = await plant.fire({"plant/a": 1, "plant/b": 2})
    await eventually(lambda: world.calls)
    journal, left, stuck = plant.engine.journal, [commits], asyncio.Event()
    await journal.committed()
    commit = journal._commit

    async def dying(batch):
        left[0] -= 1
        if left[0] < 0:
            stuck.set()
            await asyncio.Future()
        await commit(batch)

    journal._commit = dying
    world.gates["go"].set()
    await eventually(lambda: stuck.is_set() or not plant.engine.lanes["test"].active)
    await plant.crash()
    await plant.reaches(run, "completed")
    await plant.ended(2, pipeline="subscriber")
    assert (await topics.values("plant/a"), await topics.values("plant/b")) == ([1], [2])
    assert (await plant.run(None, "subscriber")).result == 3


async def test_a_publish_in_a_loop_is_not_repeated_when_the_run_resumes(plant, topics, world):
    nodes = "{p: {type: uns.publish, topic: n}, c: {type: mock.call, gate: input}}"
    body = f"{{nodes: {nodes}, edges: [{{from: p, to: c}}]}}"
    await plant.apply(chain(f"{{type: for_each, body: {body}}}"))
    world.gates[1].set()
    run = await plant.fire([1, 2])
    await eventually(lambda: 2 in world.calls)
    await plant.crash()
    world.gates[2].set()
    await plant.reaches(run, "completed")
    assert await topics.values("n") == [1, 2]


async def test_a_full_subscriber_holds_its_publisher_back_and_loses_nothing(plant, topics, world):
    await plant.restart(settings="[queue]\nmax_bytes = '8KiB'")
    nodes = "{type: mock.call, gate: go}", "{type: mock.output}"
    await plant.apply(subscriber(*nodes, run_order="in_order"))
    await topics.publish_all([{"topic": "plant/a", "value": n} for n in range(100)])
    held = await plant.fire({"plant/a": 100}, "publisher")
    assert (await plant.detail(held)).run.status == "queued"
    assert len(await topics.values("plant/a")) == 100
    world.gates["go"].set()
    assert await delivered(world, 101) == list(range(101))


@pytest.mark.parametrize("way_out", ["delete", "disable"])
async def test_a_publisher_goes_on_once_the_full_subscriber_is_gone(plant, topics, world, way_out):
    await plant.restart(settings="[queue]\nmax_bytes = '8KiB'")
    await plant.apply(subscriber("{type: mock.call, gate: go}", run_order="in_order"))
    await topics.publish_all([{"topic": "plant/a", "value": n} for n in range(100)])
    held = await plant.fire({"plant/a": 100}, "publisher")
    if way_out == "delete":
        await plant.ask(calls.Delete("pipeline", "subscriber", discard=True))
    else:
        await plant.ask(calls.SetEnabled("subscriber", False))
    await plant.reaches(held, "completed")


async def test_what_a_run_publishes_during_maintenance_waits_for_its_end(plant, world):
    nodes = "{type: mock.call, gate: go}", "{type: uns.publish, topic: plant/a}"
    await plant.apply(chain(*nodes), subscriber())
    run = await plant.fire(7)
    await eventually(lambda: world.calls)
    await plant.ask(calls.SetMaintenance(True, "a test"))
    world.gates["go"].set()
    await plant.reaches(run, "completed")
    assert [run.status for run in await plant.runs(pipeline="subscriber")] == ["queued"]
    await plant.ask(calls.SetMaintenance(False, "a test"))
    assert await delivered(world, 1) == [7]


async def test_a_commands_age_follows_it_through_a_topic(plant, world):
    await plant.apply(
        chain("{type: wait, duration: 600ms}", "{type: uns.publish, topic: plant/a}"),
        subscriber("{type: mock.output, delivery: {preset: commands, expiry: 500ms}}"),
    )
    await plant.run(1)
    (run,) = await plant.ended(1, pipeline="subscriber")
    assert "expired" in run.error
    assert world.delivered == []


async def test_testing_a_node_publishes_nothing_until_it_is_live(plant, topics):
    draft = chain("{type: uns.publish, topic: a}")
    assert (await plant.ask(calls.TryNode(draft, "n1", 1))).ok
    assert await topics.names() == []
    assert (await plant.ask(calls.TryNode(draft, "n1", 2, live=True))).ok
    assert await topics.values("a") == [2]


async def test_the_number_of_topics_is_limited(plant, topics):
    await plant.restart(settings="[historian]\nmax_topics = 2")
    await topics.publish_all({"a": 1, "b": 1})
    assert "limit of 2 topics" in (await topics.publish_all({"a": 2, "c": 1})).error
    assert (await topics.publish("a", 3)).status == "completed"
    assert await topics.values("a") == [1, 3]


async def test_a_loop_that_nothing_ends_is_refused(plant):
    await plant.apply(subscriber("{type: uns.publish, topic: b/x}", topics="a/+", name="first"))
    back = subscriber('{type: uns.publish, topic: "a/{{ $input.value }}"}', topics="b/#")
    with pytest.raises(BadInput) as refusal:
        await plant.apply(back)
    (problem,) = refusal.value.problems
    assert problem.node == "n1"
    assert "feeds a loop" in problem.message
    assert "first -> b/# -> subscriber" in problem.message


def test_a_loop_that_a_condition_may_end_is_a_warning():
    text = subscriber("{type: uns.publish, topic: plant/a}")
    (problem,) = problems(text.replace("to: n1}", "to: n1, when: $input.value < 3}"))
    assert problem.startswith("5: warning: ")
    assert "feeds a loop (subscriber -> plant/# -> subscriber), unless a condition" in problem


def test_a_loop_through_a_call_is_found():
    caller = subscriber("{type: call, pipeline: test}")
    (problem,) = problems(caller + "---\n" + chain("{type: uns.publish, topic: plant/a}"))
    assert "feeds a loop" in problem


@pytest.mark.parametrize("topic", ["plant/{{ $input.value }}/mean", "{{ $input.topic }}/mean"])
def test_publishing_beside_what_one_subscribes_to_is_no_loop(topic):
    assert (
        problems(subscriber(f'{{type: uns.publish, topic: "{topic}"}}', topics="plant/+/t")) == []
    )


async def test_a_loop_that_only_the_data_shows_is_stopped_as_it_runs(plant, topics):
    await plant.apply(subscriber('{type: uns.publish, topic: "{{ $input.topic }}"}'))
    await topics.publish("plant/a", 1)
    (failed,) = await plant.ended(1, statuses=("failed",))
    assert "feeding each other in a loop" in failed.error
    assert len(await topics.values("plant/a")) == 16


async def test_a_loop_that_multiplies_is_stopped_before_it_fills_the_disk(plant, topics):
    await plant.restart(settings="[queue]\nmax_bytes = '8KiB'")
    await plant.apply(
        subscriber('{type: uns.publish_batch, items: "{{ [$input, $input, $input] }}"}')
    )
    await topics.publish("plant/a", 1)
    lane = plant.engine.lanes["subscriber"]
    await eventually(lambda: not lane.queue.count and not lane.active)
    assert len(await topics.values("plant/a")) < 2000


LEVELS = st.lists(st.sampled_from("ab"), min_size=1, max_size=3)
FILTERS = st.builds(
    lambda levels, rest: "/".join(levels + rest) or "#",
    st.lists(st.sampled_from("ab+"), max_size=3),
    st.sampled_from([[], ["#"]]),
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(FILTERS, max_size=6, unique=True), LEVELS, st.integers(0, 2))
def test_the_index_agrees_with_comparing_each_filter(filters, levels, unknown):
    index = FilterIndex()
    for one in filters:
        index.add(one, one)
    topic = "/".join(levels)
    assert sorted(index.matching(topic)) == sorted(f for f in filters if overlap(f, topic))

    def with_gap(filling):
        return "/".join([*levels[:unknown], *filling, *levels[unknown:]])

    possible = [with_gap("+" * count) for count in range(1, 5)]
    expected = [f for f in filters if any(overlap(f, one) for one in possible)]
    assert sorted(index.reached_by(with_gap([ANY_LEVELS]))) == sorted(expected)
