import pytest

from plantline_engine.model import calls, namespace
from tests.support.plant import chain, problems


def schema(name="cnc-temperature", topics="plant/+/temperature", **settings):
    rules = {"unit": "°C", "min": 0, "max": 120, "warn_above": 70, "critical_above": 85} | settings
    lines = [f"{key}: {value}" for key, value in rules.items()]
    return "\n".join(["kind: schema", f"name: {name}", f'topics: "{topics}"', *lines])


TOPIC = "plant/cnc/temperature"


@pytest.mark.parametrize(
    ("strict", "value", "about", "quality", "violation", "alert"),
    [
        (False, 20, {}, "Good", None, None),
        (False, "hot", {}, None, "type", None),
        (False, True, {}, None, "type", None),
        (False, None, {}, None, "type", None),
        (False, None, {"quality": "BadNoAnswer"}, "BadNoAnswer", None, None),
        (False, 130, {"quality": "Bad"}, "Bad", "range", None),
        (True, 130, {}, None, "range", None),
        (True, 90, {"unit": "°F"}, None, "unit", None),
        (False, 130, {}, "Degraded", "range", "critical"),
        (False, -1, {}, "Degraded", "range", None),
        (False, 90, {"unit": "°F"}, "Degraded", "unit", None),
        (False, 70, {}, "Good", None, "warning"),
        (True, 85, {}, "Good", None, "critical"),
    ],
)
async def test_what_becomes_of_a_publish(
    plant, topics, strict, value, about, quality, violation, alert
):
    await plant.apply(schema(strict=strict))
    outcome = await topics.publish(TOPIC, value, **about)
    assert [row.quality for row in await topics.rows()] == [quality] * bool(quality)
    found = [(one.what, one.stored, one.run) for one in await topics.findings("violations")]
    assert found == [(violation, bool(quality), outcome.id)] * bool(violation)
    assert [one.what for one in await topics.findings("alerts")] == [alert] * bool(alert)
    if quality:
        assert outcome.status == "completed"
    else:
        assert f"breaks the {violation} rule of schema 'cnc-temperature'" in outcome.error


async def test_an_alert_is_a_change_of_level_and_a_restart_repeats_none(plant, topics):
    await plant.apply(schema())
    await topics.publish_all([{"topic": TOPIC, "value": v} for v in (60, 71, 72, 90, 91)])
    await plant.crash()
    (row,) = (await plant.ask(namespace.ListTopics(troubled=True))).rows
    assert (row.level, row.preview, row.unit) == ("critical", "91", "°C")
    await topics.publish_all([{"topic": TOPIC, "value": v} for v in (92, 20)])
    assert [one.what for one in await topics.findings("alerts")] == [
        "warning",
        "critical",
        "normal",
    ]
    assert (await plant.ask(namespace.ListTopics())).troubled == 0


async def test_the_most_specific_schema_rules_and_edits_take_effect(plant, topics):
    await plant.apply(schema("wide", "plant/#", max=1000), schema(strict=True))
    assert (await topics.publish("plant/oven/zone", 500)).status == "completed"
    assert (await topics.publish(TOPIC, 500)).status == "failed"
    await plant.ask(calls.Delete("schema", "cnc-temperature"))
    assert (await topics.publish(TOPIC, 500)).status == "completed"
    await plant.apply(schema("wide", "plant/#", strict=True))
    assert "schema 'wide'" in (await topics.publish(TOPIC, 500)).error


async def test_a_silent_topic_is_noted_once_for_each_silence(plant, topics):
    await plant.apply(schema(expected_every="100ms"))
    violations = namespace.ListFindings("violations")
    for silence in (1, 2):
        await topics.publish(TOPIC, 20)
        found = await plant.until(violations, lambda found, count=silence: len(found) >= count)
        plant.engine.namespace.check_rates()
        await plant.engine.journal.committed()
        assert await plant.ask(violations) == found
        assert [one.what for one in found] == ["rate"] * silence
    assert (await topics.rows())[0].stale
    await plant.ask(calls.Delete("schema", "cnc-temperature"))
    await plant.until(namespace.ListTopics(), lambda page: not page.troubled)


async def test_findings_can_be_narrowed_to_a_branch(plant, topics):
    await plant.apply(schema(topics="#"))
    await topics.publish_all({"a": -1, "a/b": -1, "ab": -1})
    found = await plant.ask(namespace.ListFindings("violations", "a"))
    assert [one.topic for one in found] == ["a/b", "a"]


PUBLISH = f"type: uns.publish, topic: {TOPIC}"


@pytest.mark.parametrize(
    ("node", "value", "status"),
    [
        (f"{{{PUBLISH}, retry: {{attempts: 5, delay: 1h}}}}", "hot", "failed"),
        (f"{{{PUBLISH}, on_error: continue}}", "hot", "completed_with_errors"),
        (f"{{type: for_each, body: {{nodes: {{p: {{{PUBLISH}}}}}}}}}", [1, "hot"], "failed"),
        (
            f"{{type: for_each, body: {{nodes: {{p: {{{PUBLISH}, on_error: continue}}}}}}}}",
            ["hot", 1],
            "completed_with_errors",
        ),
    ],
)
async def test_a_run_that_only_broke_a_rule_is_no_real_failure(plant, topics, node, value, status):
    await plant.apply(schema(), chain(node, run_retry="{attempts: 3, delay: 1h}"))
    assert (await plant.run(value)).status == status
    for _ in range(2):
        assert [run.rejected for run in await plant.runs()] == [True]
        assert await plant.runs(real_failures=True) == []
        assert await plant.runs(dead_letters=True) == []
        pipeline = await plant.pipeline()
        assert (pipeline.metrics.rejected, pipeline.dead_letters) == (1, 0)
        assert pipeline.state != "erroring"
        assert len(await topics.findings("violations")) == 1
        await plant.restart()


async def test_a_run_that_also_failed_otherwise_is_a_real_failure(plant, world):
    await plant.apply(schema(), chain(f"{{{PUBLISH}, on_error: continue}}", "{type: mock.call}"))
    world.failures["{}"] = 1
    await plant.run("hot")
    assert [run.rejected for run in await plant.runs(real_failures=True)] == [False]
    assert (await plant.pipeline()).dead_letters == 1


async def test_a_rejected_run_can_be_retried_once_the_schema_allows_it(plant, topics):
    await plant.apply(schema(strict=True))
    rejected = await topics.publish(TOPIC, 130)
    await plant.apply(schema(strict=True, max=200))
    await plant.reaches(await plant.ask(calls.RetryRun(rejected.id)), "completed")
    assert await topics.values(TOPIC) == [130]


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"warn_above": 90}, "must not be below warn_above"),
        ({"type": "text"}, "only a number has limits"),
        ({"topics": "a/b#"}, "must each be a whole level"),
    ],
)
def test_a_schema_that_makes_no_sense_is_refused(settings, why):
    (problem,) = problems(schema(**settings))
    assert why in problem
