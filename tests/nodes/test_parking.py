"""`wait`, `approval` and `call`: the nodes that park a run."""

import asyncio
import time

import pytest

from plantline_engine.model import calls
from plantline_engine.model.errors import BadInput, Conflict
from plantline_engine.sdk import Unanswered
from tests.support.plant import chain, problems
from tests.support.waiting import eventually

CUTS = ["restart", "crash"]
CALL = "{type: call, pipeline: other}"
PARKERS = {
    "wait": "{type: wait, duration: 10m}",
    "approval": "{type: approval}",
    "call": CALL,
    "loop": "{type: for_each, items: [1, 2], body: {nodes: {inner: {type: approval}}}}",
}


def asking(settings="", **pipeline):
    text = chain(f"{{type: approval, {settings}}}", "{type: mock.call}", **pipeline)
    return text.replace("to: n2}", "port: approved, to: n2}")


async def asked(plant, count=1):
    return await plant.until(calls.ListApprovals(), lambda found: len(found) == count)


@pytest.mark.parametrize("stop", ["cancel", "running", "all"])
@pytest.mark.parametrize("node", PARKERS)
async def test_a_parked_run_can_be_stopped_even_after_a_crash(plant, node, stop):
    await plant.apply(chain(PARKERS[node]), chain(PARKERS["wait"], name="other"))
    run = await plant.fire()
    await plant.reaches(run, "waiting")
    await plant.crash()
    await plant.reaches(run, "waiting")
    await (plant.ask(calls.CancelRun(run)) if stop == "cancel" else plant.estop(stop))
    await plant.reaches(run, "cancelled")
    ended = await plant.ended(2 if node == "call" else 1)
    assert {one.status for one in ended} == {"cancelled"}
    status = await plant.ask(calls.GetStatus())
    assert (status.load.running, status.load.waiting, status.approvals) == (0, 0, 0)


# wait


async def test_a_wait_passes_its_input_on_after_a_computed_time(plant):
    await plant.apply(chain("{type: wait, duration: '{{ $input.ms }}ms'}"))
    began = time.monotonic()
    assert (await plant.run({"ms": 80})).result == {"ms": 80}
    assert time.monotonic() - began >= 0.08
    assert (await plant.run({"ms": -1})).error.startswith("n1: cannot wait: '-1ms' is not a")
    assert "is over 24h" in (await plant.run({"ms": 10**9})).error


@pytest.mark.parametrize("cut", CUTS)
async def test_a_wait_keeps_its_deadline(plant, world, cut):
    await plant.apply(chain("{type: mock.call}", "{type: wait, duration: 1.5}"))
    run = await plant.fire(1)
    until = (await plant.reaches(run, "waiting")).nodes[-1].detail["until"]
    await getattr(plant, cut)()
    detail = await plant.reaches(run, "completed")
    assert detail.nodes[-1].detail["until"] == until
    assert f"{detail.run.ended:%Y-%m-%dT%H:%M:%S.%f}Z" >= until[:22]
    assert world.calls == [1]


async def test_waiting_runs_free_their_workers(plant):
    await plant.restart(settings="[queue]\nmax_running_per_pipeline = 1")
    await plant.apply(chain(PARKERS["wait"], defaults="{timeout: 1ms}"))
    for _ in range(3):
        await plant.fire()
    await plant.until(calls.GetStatus(), lambda status: status.load.waiting == 3)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("duration: 45m", "it cannot end within the pipeline's timeout of 30m"),
        ("duration: 5s, timeout: 2s", "it cannot end within the node's timeout of 2s"),
        ("duration: soon", "'soon' is not a duration"),
        ("duration: 2d", "'2d' is over 24h"),
    ],
)
def test_a_wait_that_can_never_end_is_refused(settings, said):
    (problem,) = problems(chain(f"{{type: wait, {settings}}}"))
    assert problem.startswith(f"5: node 'n1', duration: {said}")


# approval


@pytest.mark.parametrize("cut", CUTS)
async def test_an_approval_survives_and_records_who_and_why(plant, world, cut):
    await plant.apply(asking("question: 'Change {{ $input.tool }}?', decision_field: ok"))
    run = await plant.fire({"tool": "T4"})
    (before,) = await asked(plant)
    await plant.reaches(run, "waiting")
    await getattr(plant, cut)()
    assert await asked(plant) == [before]
    assert (before.question, before.input) == ("Change T4?", {"tool": "T4"})
    await plant.ask(calls.Decide(run, approve=True, reason="it is worn"))
    await plant.reaches(run, "completed")
    ((tool, decision),) = [value.values() for value in world.calls]
    assert (tool, decision["outcome"], decision["reason"]) == ("T4", "approved", "it is worn")
    assert decision["by"] == (await plant.ask(calls.ListAudit()))[0].by
    with pytest.raises(BadInput):
        await plant.ask(calls.Decide(run, approve=False))


async def test_a_decision_that_was_answered_outlives_a_crash(plant, world):
    await plant.apply(asking().replace("mock.call", "mock.call, gate: go"))
    run = await plant.fire(1)
    await asked(plant)
    await plant.ask(calls.Decide(run, approve=True))
    await plant.crash()
    world.gates["go"].set()
    await plant.reaches(run, "completed")


async def test_a_rejection_takes_its_own_port(plant, world):
    await plant.apply(asking())
    run = await plant.fire(1)
    await asked(plant)
    await plant.ask(calls.Decide(run, approve=False, reason="not today"))
    node = (await plant.reaches(run, "completed")).nodes[1]
    assert (node.ports, node.detail["decision"]["reason"]) == (("rejected",), "not today")
    assert world.calls == []


async def test_an_approval_expires_even_while_the_engine_is_down(plant, world):
    await plant.apply(asking("expiry: 1s"))
    run = await plant.fire(1)
    (request,) = await asked(plant)
    await plant.stop()
    await eventually(lambda: time.time() > request.expires.timestamp())
    await plant.start()
    assert (await plant.reaches(run, "completed")).nodes[1].ports == ("expired",)
    assert world.calls == []


async def test_waiting_for_a_person_does_not_use_up_the_timeout_but_keeps_the_order(plant, world):
    applied = await plant.apply(asking(timeout="1s", run_order="in_order"))
    assert "holds up all later runs" in applied.problems[0].message
    first, second = await plant.fire(1), await plant.fire(2)
    await asked(plant)
    await asyncio.sleep(1.1)
    await plant.crash()
    for run in first, second:
        await plant.until(calls.ListApprovals(), lambda found, r=run: [a.run for a in found] == [r])
        await plant.ask(calls.Decide(run, approve=True))
        await plant.reaches(run, "completed")
    assert world.calls == [1, 2]


async def test_a_run_retry_does_not_ask_again(plant, world):
    world.failures["1"] = 1
    await plant.apply(asking(run_retry="{attempts: 2, delay: 1ms}"))
    run = await plant.fire(1)
    await asked(plant)
    await plant.ask(calls.Decide(run, approve=True))
    assert (await plant.reaches(run, "completed")).attempt == 2


async def test_an_approval_that_times_out_approves_nothing(plant, world):
    await plant.apply(asking("timeout: 20ms, on_error: continue"))
    assert (await plant.run(1)).status == "completed_with_errors"
    assert (world.calls, await asked(plant, 0)) == ([], [])


def test_an_expiry_that_can_never_come_is_refused():
    assert problems(asking("expiry: 1h, timeout: 1m"))[0].startswith("5: node 'n1', expiry: the")
    assert "has no port 'expired'" in problems(asking().replace("approved", "expired"))[0]


# call


async def test_a_call_gives_the_result_of_the_other_run_and_links_to_it(plant):
    double = "{type: set, fields: {twice: '{{ $input.n * 2 }}'}}"
    caller = chain("{type: call, pipeline: other, input: {n: '{{ $input }}'}}")
    await plant.apply(caller, chain(double, name="other"))
    outcome = await plant.run(4)
    assert outcome.result == {"n": 4, "twice": 8}
    (called,) = await plant.runs(pipeline="other")
    assert (await plant.detail(called.id)).caller == outcome.id
    with pytest.raises(Conflict, match="used by test"):
        await plant.ask(calls.Delete("pipeline", "other"))


async def test_a_call_that_does_not_wait_passes_its_input_on(plant):
    other = chain(PARKERS["wait"], name="other")
    await plant.apply(chain("{type: call, pipeline: other, wait: false}"), other)
    assert (await plant.run(4)).result == 4
    await plant.until(calls.GetStatus(), lambda status: status.load.waiting == 1)


@pytest.mark.parametrize("cut", CUTS)
async def test_a_caller_that_resumes_waits_for_the_same_run(plant, world, cut):
    await plant.apply(chain(CALL), chain("{type: mock.call, gate: go}", name="other"))
    run = await plant.fire(1)
    await eventually(lambda: world.calls)
    await getattr(plant, cut)()
    world.gates["go"].set()
    assert (await plant.reaches(run, "completed")).nodes[-1].result == 1
    assert len(await plant.runs(pipeline="other")) == 1


async def test_a_failed_call_says_why_and_a_retry_starts_another_run(plant, world):
    retried = "{type: call, pipeline: other, retry: {attempts: 2, delay: 1ms}}"
    await plant.apply(chain(retried), chain("{type: mock.call}", name="other"))
    world.failures.update({"1": 1, "2": 2})
    assert (await plant.run(1)).result == 1
    assert (await plant.run(2)).error.endswith("of 'other' failed: n1: the mock failed on 2")
    assert len(await plant.runs(pipeline="other")) == 4


async def test_a_call_is_not_retried_over_a_command_whose_outcome_is_unknown(plant, world):
    def unanswered(bodies):
        world.calls += bodies
        raise Unanswered("no reply")

    world.trouble = unanswered
    retried = "{type: call, pipeline: other, retry: {attempts: 2, delay: 1ms}}"
    await plant.apply(
        chain(retried), chain("{type: mock.output, delivery: commands}", name="other")
    )
    assert "outcome is unknown" in (await plant.run(1)).error
    assert world.calls == [1]


async def test_a_call_is_not_retried_after_a_person_cancelled_the_other_run(plant):
    retried = "{type: call, pipeline: other, retry: {attempts: 2, delay: 1ms}}"
    await plant.apply(chain(retried), chain(PARKERS["wait"], name="other"))
    run = await plant.fire()
    called = (await plant.reaches(run, "waiting")).nodes[-1].detail["run"]
    await plant.ask(calls.CancelRun(called, "wrong tool"))
    assert (await plant.reaches(run, "failed")).run.error.endswith(": wrong tool")


async def test_a_call_that_times_out_cancels_the_other_run(plant):
    hasty = "{type: call, pipeline: other, timeout: 50ms}"
    await plant.apply(chain(hasty), chain(PARKERS["wait"], name="other"))
    assert (await plant.run()).error == "n1: timed out after 50ms"
    assert (await plant.ended(1, pipeline="other"))[0].status == "cancelled"


async def test_a_run_retry_after_a_failure_beside_a_call_waits_on_for_the_same_run(plant, world):
    caller = chain(CALL, "{type: mock.call, gate: beside}", run_retry="{delay: 1ms}")
    other = chain("{type: mock.output}", "{type: mock.call, gate: other}", name="other")
    await plant.apply(caller.replace("from: n1", "from: start"), other)
    world.failures["1"] = 1
    run = await plant.fire(1)
    await eventually(lambda: len(world.calls) == 2)
    world.gates["beside"].set()
    await eventually(lambda: world.finished)
    world.gates["other"].set()
    assert (await plant.reaches(run, "completed")).attempt == 2
    assert [called.status for called in await plant.runs(pipeline="other")] == ["completed"]
    assert await eventually(lambda: world.delivered) == [1]


async def test_cancelling_a_caller_after_a_safe_start_cancels_the_other_run(plant):
    await plant.apply(chain(CALL), chain(PARKERS["approval"], name="other"))
    run = await plant.fire()
    await asked(plant)
    await plant.restart(safe=True)
    await plant.ask(calls.CancelRun(run))
    assert [one.status for one in await plant.ended(2)] == ["cancelled"] * 2


async def test_a_disabled_pipeline_fails_the_call_and_counts_a_skip(plant):
    await plant.apply(chain(CALL), chain("{type: mock.call}", name="other", enabled="false"))
    assert (await plant.run()).error == "n1: 'other' was not started: pipeline disabled"
    assert (await plant.pipeline("other")).metrics.skips == {"pipeline disabled": 1}


async def test_calls_in_a_loop_reach_an_in_order_pipeline_in_order(plant, world):
    each = f"{{type: for_each, concurrency: 50, body: {{nodes: {{one: {CALL}}}}}}}"
    await plant.apply(chain(each), chain("{type: mock.call}", name="other", run_order="in_order"))
    items = list(range(60))
    assert (await plant.run(items)).result == world.calls == items


async def test_a_pipeline_that_starts_itself_comes_to_an_end(plant):
    applied = await plant.apply(chain("{type: call, pipeline: test, wait: false}"))
    assert "calls itself" in applied.problems[0].message
    await plant.fire()
    assert (await plant.ended(17))[-1].error == "n1: 'test' was not started: chain too deep"


def test_calls_that_can_never_end_are_refused():
    back = chain("{type: call, pipeline: test}", name="other")
    assert "would wait for each other" in problems(f"{chain(CALL)}---\n{back}")[0]
    assert "would wait for each other" in problems(chain("{type: call, pipeline: test}"))[0]
    assert problems(chain(CALL))[0].startswith("5: node 'n1', pipeline: unknown pipeline 'other'")
