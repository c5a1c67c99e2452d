"""Loops, and how they bear failures, stops and restarts."""

import pytest

from plantline_engine.model import calls
from tests.support.plant import chain, problems
from tests.support.waiting import eventually

GATED = "{type: mock.call, gate: input}"


def loop(*nodes, prefix="b", **settings):
    """A for_each on one line, whose body is `b1`, `b2`, ... in a row."""
    named = ", ".join(f"{prefix}{n}: {node}" for n, node in enumerate(nodes, 1))
    edges = ", ".join(f"{{from: {prefix}{n}, to: {prefix}{n + 1}}}" for n in range(1, len(nodes)))
    own = "".join(f"{key}: {value}, " for key, value in settings.items())
    return f"{{type: for_each, {own}body: {{nodes: {{{named}}}, edges: [{edges}]}}}}"


def let_through(world, *items):
    for item in items:
        world.gates[item].set()


async def test_the_body_sees_its_item_its_index_and_the_nodes_before_the_loop(plant):
    label = "{type: set, fields: {at: '{{ $node.n1.result.line }}/{{ $index }}/{{ $item.id }}'}}"
    await plant.apply(chain("{type: set, fields: {line: L}}", loop(label, items="$input.parts")))
    outcome = await plant.run({"parts": [{"id": "a"}, {"id": "b"}]})
    assert outcome.result == [{"id": "a", "at": "L/0/a"}, {"id": "b", "at": "L/1/b"}]
    assert (await plant.run({"parts": []})).result == []


async def test_items_may_be_written_out(plant):
    await plant.apply(chain(loop("{type: mock.call}", items="[1, '{{ $input + 1 }}']")))
    assert (await plant.run(4)).result == [1, 5]


async def test_what_is_no_array_is_named(plant):
    await plant.apply(chain(loop(GATED)))
    said = 'n1: items is not set, and the input is {"a":1}, which is not an array'
    assert (await plant.run({"a": 1})).error == said


async def test_concurrency_is_bounded_and_results_keep_the_order_of_the_items(plant, world):
    await plant.apply(chain(loop(GATED, concurrency=2)))
    run = await plant.fire([1, 2, 3])
    await eventually(lambda: world.calls == [1, 2])
    await plant.detail(run)
    assert world.calls == [1, 2]
    let_through(world, 2, 3)
    await eventually(lambda: world.finished == [2, 3])
    let_through(world, 1)
    assert (await plant.reaches(run, "completed")).nodes[1].result == [1, 2, 3]


async def test_a_failure_stops_the_loop_and_the_replay_opens_on_that_item(plant, world):
    world.failures["b"] = 1
    await plant.apply(chain(loop("{type: mock.call}")))
    outcome = await plant.run(["a", "b", "c"])
    assert outcome.error == "n1: item 1: b1: the mock failed on b"
    assert world.calls == ["a", "b"]
    detail = await plant.detail(outcome.id)
    assert (detail.loops["n1"].shown, detail.loops["n1"].failed) == (1, [1])
    first = await plant.detail(outcome.id, iterations={"n1": 0})
    assert [(n.status, n.input) for n in first.nodes if n.node == "b1"] == [("completed", "a")]


async def test_a_body_node_that_continues_lets_the_other_items_run(plant, world):
    world.failures["b"] = 1
    await plant.apply(chain(loop("{type: mock.call, on_error: continue}")))
    outcome = await plant.run(["a", "b", "c"])
    assert (outcome.status, outcome.result) == ("completed_with_errors", ["a", {}, "c"])
    assert (await plant.detail(outcome.id)).loops["n1"].failed == [1]


async def test_a_loop_that_continues_lets_the_rest_of_the_run_go_on(plant, world):
    world.failures["a"] = 1
    await plant.apply(chain(loop("{type: mock.call}", on_error="continue"), "{type: mock.count}"))
    outcome = await plant.run(["a", "b"])
    assert (outcome.status, outcome.result, world.calls) == ("completed_with_errors", 1, ["a"])


@pytest.mark.parametrize("where", ["body", "loop", "run", "defaults"])
async def test_a_retry_goes_on_from_the_item_that_failed(plant, world, where):
    retry = "{attempts: 2, delay: 1ms}"
    body = f"{{type: mock.call, retry: {retry}}}" if where == "body" else "{type: mock.call}"
    own = {"retry": retry} if where == "loop" else {}
    settings = {"run": {"run_retry": retry}, "defaults": {"defaults": f"{{retry: {retry}}}"}}
    await plant.apply(chain(loop("{type: mock.output}", body, **own), **settings.get(where, {})))
    world.failures["b"] = 1
    outcome = await plant.run(["a", "b", "c"])
    assert (outcome.status, outcome.result) == ("completed", ["a", "b", "c"])
    assert world.calls == ["a", "b", "b", "c"]
    await eventually(lambda: "c" in world.delivered)
    assert world.delivered == ["a", "b", "c"]


@pytest.mark.parametrize("cut", ["restart", "crash"])
async def test_nested_loops_resume_and_repeat_only_the_call_in_flight(plant, world, cut):
    inner = loop("{type: mock.output}", GATED, "{type: mock.count}", prefix="c")
    await plant.apply(chain(loop(inner)))
    let_through(world, 1, 2, 3)
    run = await plant.fire([[1, 2], [3, 4], [5]])
    await eventually(lambda: world.calls == world.delivered == [1, 2, 3, 4])
    await plant.until(calls.ListBuffers(), lambda buffers: not buffers[0].waiting)
    await plant.engine.journal.committed()
    await getattr(plant, cut)()
    let_through(world, 4, 5)
    assert (await plant.reaches(run, "completed")).nodes[1].result == [[1, 2], [3, 4], [5]]
    assert world.calls == [1, 2, 3, 4, 4, 5]
    await eventually(lambda: 5 in world.delivered)
    assert world.delivered == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("cut", ["restart", "crash"])
async def test_approvals_in_nested_loops_are_decided_one_by_one_across_a_restart(plant, world, cut):
    body = """{nodes: {ask: {type: approval, question: 'Scrap {{ $item }}?'},
        scrap: {type: mock.output}}, edges: [{from: ask, port: approved, to: scrap}]}"""
    inner = f"{{type: for_each, concurrency: 2, body: {body}}}"
    await plant.apply(chain(loop(inner, concurrency=2)))
    run = await plant.fire([["a", "b"], ["c"]])
    await plant.until(calls.ListApprovals(), lambda asked: len(asked) == 3)
    await plant.reaches(run, "waiting")
    await plant.ask(calls.Decide(run, approve=False, at=(0, 0)))
    await getattr(plant, cut)()
    asked = await plant.until(calls.ListApprovals(), lambda asked: len(asked) == 2)
    assert {(a.at, a.question) for a in asked} == {((0, 1), "Scrap b?"), ((1, 0), "Scrap c?")}
    for at in (1, 0), (0, 1):
        await plant.ask(calls.Decide(run, approve=True, at=at))
    await plant.reaches(run, "completed")
    await eventually(lambda: world.delivered == ["c", "b"])


async def test_a_loop_resumes_with_the_items_that_it_began_with(plant, world):
    await plant.apply(chain(loop("{type: mock.call, gate: go}", items="'[Date.now()]'")))
    run = await plant.fire()
    await eventually(lambda: world.calls)
    await plant.crash()
    world.gates["go"].set()
    assert (await plant.reaches(run, "completed")).nodes[1].result == world.calls[:1]


async def test_no_retry_repeats_a_command_that_a_crash_left_unknown(plant, world):
    def slow(bodies):
        world.calls += bodies
        return world.gates[bodies[0]].wait()

    world.trouble, retry = slow, "{delay: 1ms}"
    await plant.apply(
        chain(loop("{type: mock.output, delivery: commands}", retry=retry), run_retry=retry)
    )
    let_through(world, 1)
    run = await plant.fire([1, 2, 3])
    await eventually(lambda: 2 in world.calls)
    await plant.crash()
    let_through(world, 2, 3)
    assert "item 1: b1: the command was sent, but" in (await plant.reaches(run, "failed")).run.error
    assert world.calls == [1, 2]


async def test_a_parked_loop_keeps_its_version_through_an_edit_and_a_crash(plant):
    await plant.apply(chain(loop("{type: approval}")))
    run = await plant.fire([1, 2])
    await plant.reaches(run, "waiting")
    await plant.apply(chain("{type: mock.count}"))
    await plant.crash()
    for _ in range(2):
        await plant.until(calls.ListApprovals(), bool)
        await plant.ask(calls.Decide(run, approve=True))
    assert (await plant.reaches(run, "completed")).nodes[1].result == [1, 2]


async def test_cancelling_lets_a_write_finish_and_starts_no_more(plant, world):
    write = "{type: mock.call, gate: input, writes: true}"
    await plant.apply(chain(loop(loop(write, "{type: mock.count}", prefix="c"))))
    run = await plant.fire([[1, 2], [3]])
    await eventually(lambda: world.calls)
    assert await plant.ask(calls.CancelRun(run)) == "running"
    let_through(world, 1, 2, 3)
    detail = await plant.reaches(run, "cancelled")
    assert world.finished == world.calls == [1]
    statuses = {node.node: node.status for node in detail.nodes}
    assert statuses == {"start": "completed", "n1": "cancelled", "b1": "cancelled"} | {
        "c1": "completed"
    }
    assert (await plant.ask(calls.GetStatus())).load.running == 0


async def test_a_timeout_of_the_loop_or_of_the_run_ends_it(plant, world):
    await plant.apply(chain(loop(GATED, timeout="50ms", concurrency=2)))
    assert (await plant.run([1, 2, 3])).error == "n1: timed out after 50ms"
    await plant.apply(chain(loop("{type: wait, duration: 400ms}"), timeout="1s"))
    assert (await plant.run([1, 2, 3, 4])).error == "the run timed out after 1s"


async def test_stopped_outputs_park_the_loop_at_its_next_write(plant, world):
    await plant.apply(chain(loop("{type: mock.call, gate: input, writes: true}")))
    run = await plant.fire([1, 2])
    await eventually(lambda: world.calls)
    await plant.estop("outputs")
    let_through(world, 1, 2)
    assert (await plant.reaches(run, "waiting")).run.error == "outputs are stopped"
    await plant.crash()
    await plant.reaches(run, "waiting")
    assert world.calls == [1]
    await plant.ask(calls.Resume("checked"))
    await plant.reaches(run, "completed")
    assert world.calls == [1, 2]


async def test_a_long_loop_of_plain_steps_can_be_cancelled_and_holds_up_nobody(plant):
    busy = loop(
        loop("{type: set, fields: {}, keep_input: false}", prefix="c", items="$trigger.result")
    )
    await plant.apply(chain(busy), chain("{type: mock.count}", name="other"))
    run = await plant.fire([0] * 3000)
    assert (await plant.run(pipeline="other")).result == 1
    await plant.ask(calls.CancelRun(run))
    await plant.reaches(run, "cancelled")


async def test_nested_loops_stop_at_the_limit_of_steps_in_one_run(plant, monkeypatch):
    monkeypatch.setattr("plantline_engine.runtime.loops.VISITS", 500)
    await plant.apply(chain(loop(loop("{type: mock.count}", prefix="c", items="$trigger.result"))))
    assert (await plant.run([0] * 10)).status == "completed"
    assert "500 steps" in (await plant.run([0] * 30)).error


@pytest.mark.parametrize(
    ("node", "said"),
    [
        (loop("{type: manual.trigger}"), "node 'b1': a manual.trigger node cannot stand"),
        (loop(GATED, concurrency=0), "node 'n1', concurrency: must be greater than or equal to 1"),
        (loop(GATED, items=5), "node 'n1', items: must be a list, or an expression"),
        (loop(GATED, items="$item"), "node 'n1', items: $item exists only in a loop's body"),
        ("{type: for_each}", "node 'n1': 'body' is required"),
        (loop(), "warning: node 'n1', body: it has no nodes"),
    ],
)
def test_a_loop_that_cannot_work_is_refused(node, said):
    (problem,) = problems(chain(node))
    assert problem.startswith(f"5: {said}")
