"""`switch` and `merge`."""

import pytest

from tests.support.plant import chain, problems

SWITCH = """
    kind: pipeline
    name: test
    nodes:
      start: {type: manual.trigger}
      route: {type: switch, mode: MODE, cases: {hot: $input.value > 85, warm: $input.value > 70}}
      alarm: {type: mock.call}
      note: {type: mock.call}
      log: {type: mock.call}
    edges:
      - {from: start, to: route}
      - {from: route, port: hot, to: alarm}
      - {from: route, port: warm, to: note}
      - {from: route, port: default, to: log}
"""


def merging(settings):
    """`b` and `A` each deliver the field of their name, if the input has it."""
    return f"""
        kind: pipeline
        name: test
        nodes:
          start: {{type: manual.trigger}}
          b: {{type: javascript, code: return $input.b}}
          A: {{type: javascript, code: return $input.A}}
          join: {{type: merge, {settings}}}
        edges:
          - {{from: start, to: b, when: $input.b !== undefined}}
          - {{from: start, to: A, when: $input.A !== undefined}}
          - {{from: b, to: join}}
          - {{from: A, to: join}}
    """


@pytest.mark.parametrize(
    ("mode", "value", "ran"),
    [
        ("all", 90, {"alarm", "note"}),
        ("first", 90, {"alarm"}),
        ("first", 75, {"note"}),
        ("all", 20, {"log"}),
    ],
)
async def test_a_switch_takes_the_cases_that_hold(plant, world, mode, value, ran):
    await plant.apply(SWITCH.replace("MODE", mode))
    detail = await plant.detail((await plant.run({"value": value})).id)
    assert {n.node for n in detail.nodes if n.status == "completed"} == {"start", "route", *ran}
    assert world.calls == [{"value": value}] * len(ran)


async def test_a_dead_sensor_takes_no_port_even_when_the_run_continues(plant, world):
    await plant.apply(SWITCH.replace("MODE", "all, on_error: continue"))
    outcome = await plant.run({"value": None})
    assert outcome.status == "completed_with_errors"
    assert outcome.error.startswith("route: case 'hot': $input.value is null")
    assert world.calls == []


async def test_cases_may_be_named_by_numbers_and_be_structured_conditions(plant):
    exists = "{operator: and, conditions: [{type_id: key_exists, config: {key: a}}]}"
    await plant.apply(chain(f"{{type: switch, cases: {{1: 'false', 2: {exists}}}}}"))
    assert (await plant.detail((await plant.run({"a": 1})).id)).nodes[-1].ports == ("2",)


@pytest.mark.parametrize(
    ("cases", "said"),
    [
        ("{}", "cases: must have at least 1 item"),
        ("{default: 'true'}", "cases.default: this port takes what no case does"),
        ("{hot: '$input.value >'}", "cases.hot: "),
        ("{hot: $node.nope.result}", "cases.hot: $node names 'nope'"),
    ],
)
def test_bad_cases_are_refused(cases, said):
    (problem,) = problems(chain(f"{{type: switch, cases: {cases}}}"))
    assert problem.startswith(f"5: node 'n1', {said}")


@pytest.mark.parametrize(
    ("settings", "given", "result"),
    [
        ("", {"A": 1, "b": [2]}, {"A": 1, "b": [2]}),
        ("mode: object", {"b": {"x": 1}}, {"b": {"x": 1}}),
        ("mode: append", {"b": [3, [4]], "A": 1}, [1, 3, [4]]),
        ("mode: append", {"b": []}, []),
        (
            "mode: combine_by_position",
            {"A": [{"x": 1, "y": 1}, {"x": 2}], "b": {"y": 5}},
            [{"x": 1, "y": 5}, {"x": 2}],
        ),
        (
            "mode: combine_by_key, key: id",
            {"A": [{"id": 7, "x": 1}, {"id": 0}], "b": [{"id": 9}, {"id": "7", "y": 2}]},
            [{"id": "7", "x": 1, "y": 2}, {"id": 0}, {"id": 9}],
        ),
        (
            "mode: combine_by_key, key: order.id",
            {"A": {"order": {"id": 1}, "x": 1}, "b": {"order": {"id": 1}, "y": 2}},
            [{"order": {"id": 1}, "x": 1, "y": 2}],
        ),
    ],
)
async def test_merge_modes(plant, settings, given, result):
    await plant.apply(merging(settings))
    assert (await plant.run(given)).result == result


async def test_merge_names_the_item_that_it_cannot_use(plant):
    await plant.apply(merging("mode: combine_by_key, key: id"))
    no_key = await plant.run({"A": [{"id": 1}, {"ID": 2}]})
    assert no_key.error == "join: item 1 from 'A' has no 'id' to match by"
    assert "item 0 from 'b' is not an object but '5'" in (await plant.run({"b": 5})).error


def test_a_merge_that_cannot_work_is_refused():
    assert "mode: combine_by_key needs 'key'" in problems(merging("mode: combine_by_key"))[0]
    assert "key: a key has no use" in problems(merging("key: id"))[0]
    assert problems(chain("{type: merge}")) == [
        "5: node 'n1': a merge node needs 2 or more incoming edges"
    ]
