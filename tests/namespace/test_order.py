import pytest

from plantline_engine.model import calls
from plantline_engine.model.errors import NotFound
from plantline_engine.model.order import chains
from plantline_engine.model.order_calls import CheckOrder, MendOrder
from plantline_engine.model.validation import check
from tests.support.plant import catalogue, chain

OUTPUT = "{type: mock.output}"
PUBLISH = '{type: uns.publish, topic: "plant/{{ $input.tag }}"}'
SOURCE = "# reads the press\n" + chain(PUBLISH, name="source")


def sink(*nodes, topics="plant/line1/#", **settings):
    trigger = f"{{type: uns.trigger, topics: '{topics}'}}"
    return chain(*nodes or [OUTPUT], name="sink", trigger=trigger, **settings)


def hops(*documents):
    checked = check({"file": "---\n".join(documents)}, catalogue()).or_raise()
    found = chains(definition.model for definition in checked.definitions)
    return [(hop.pipeline, hop.path[-1]) for one in found for hop in one.hops]


def test_a_parallel_pipeline_is_found_through_a_topic():
    assert hops(SOURCE, sink()) == [("sink", "run_order"), ("source", "run_order")]
    assert hops(SOURCE, sink(run_order="in_order")) == [("source", "run_order")]
    assert hops(SOURCE, sink(topics="office/#", run_order="in_order")) == []


@pytest.mark.parametrize("delivery", ["telemetry", "direct", "{order: any}"])
def test_an_output_that_promises_no_order_is_not_followed(delivery):
    assert hops(SOURCE, sink(f"{{type: mock.output, delivery: {delivery}}}")) == []


def test_only_the_triggers_that_lead_to_the_output_are_followed():
    other = "nodes:\n  other: {type: uns.trigger, topics: plant/#}\n  aside: {type: mock.call}\n"
    text = sink(topics="office/#", run_order="in_order").replace("nodes:\n", other)
    assert hops(SOURCE, text + "  - {from: other, to: aside}\n") == []
    assert hops(SOURCE, text + "  - {from: other, to: n1}\n") == [("source", "run_order")]


@pytest.mark.parametrize(
    ("wait", "order", "found"),
    [("true", "in_order", []), ("true", "parallel", ["caller"]), ("false", "in_order", ["test"])],
)
def test_a_caller_that_waits_sets_the_pace_of_the_pipeline_that_it_calls(wait, order, found):
    caller = chain(f"{{type: call, pipeline: test, wait: {wait}}}", name="caller", run_order=order)
    assert [pipeline for pipeline, _ in hops(caller, chain(OUTPUT))] == found


def test_the_end_of_a_run_is_followed():
    trigger = "{type: pipeline_event.trigger, pipelines: source}"
    assert hops(SOURCE, chain(OUTPUT, trigger=trigger, run_order="in_order")) == [
        ("source", "run_order")
    ]


def loop(node):
    return f"{{type: for_each, items: $input, concurrency: 4, body: {{nodes: {{one: {node}}}}}}}"


def test_overlapping_items_count_only_for_what_is_sent_from_inside_the_loop():
    assert hops(sink(loop(OUTPUT), run_order="in_order")) == [("sink", "concurrency")]
    assert hops(sink(loop("{type: mock.call}"), OUTPUT, run_order="in_order")) == []


def test_a_ring_of_pipelines_is_followed_once():
    back = '{type: uns.publish, topic: "{{ $input.topic }}"}'
    assert hops(sink(back, OUTPUT)) == [("sink", "run_order")]


async def test_all_is_mended_in_one_apply_that_keeps_the_text(plant):
    source = "# reads the press\n" + chain(loop(PUBLISH), name="source")
    assert (await plant.apply(source, sink(), chain(name="apart"))).problems[:-1] == []
    (found,) = await plant.ask(CheckOrder())
    assert str(found.hops[-1]) == (
        "pipeline 'source': its runs overlap, so a slow one hands its value over after a later one "
        "(readings go on by topic plant/line1/# to 'sink')"
    )
    applied = (await plant.ask(MendOrder())).applied
    assert [(one.name, one.version) for one in applied] == [("sink", 2), ("source", 2)]
    expected = source.replace("source\n", "source\nrun_order: in_order\n").replace(": 4", ": 1")
    assert (await plant.ask(calls.GetDefinition("pipeline", "source"))).text == expected
    assert [one.hops for one in await plant.ask(CheckOrder())] == [[]]
    assert (await plant.ask(MendOrder())).applied == []


async def test_a_draft_is_checked_against_what_is_saved_and_is_not_saved_itself(plant):
    await plant.apply(SOURCE)
    with pytest.raises(NotFound):
        await plant.ask(CheckOrder("sink"))
    draft = {"draft": sink()}
    assert len((await plant.ask(CheckOrder("sink", draft)))[0].hops) == 2
    assert [one.name for one in (await plant.ask(MendOrder("sink", draft))).applied] == ["source"]
    assert [one.name for one in await plant.ask(calls.ListPipelines())] == ["source"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_command_checks_and_mends_files_with_no_engine(cli, line_end):
    broker = "kind: connection\nname: broker\ntype: mqtt\nhost: 127.0.0.1\n"
    text = "---\n".join(
        [broker, SOURCE, sink("{type: mqtt.publish, connection: broker, topic: t}")]
    )
    (file := cli.folder / "plant.yaml").write_text(text, newline=line_end)
    assert "pipeline 'source': its runs overlap" in cli("check-order", file, exits=1).stdout
    assert "in order from end to end" in cli("check-order", file, "--fix").stdout
    for name in ("source", "sink"):
        text = text.replace(f"name: {name}\n", f"name: {name}\nrun_order: in_order\n")
    assert file.read_bytes().decode() == text.replace("\n", line_end)
    assert not cli.workspace.folder.exists()
