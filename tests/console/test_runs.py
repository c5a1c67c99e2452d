import json
from datetime import UTC, datetime, timedelta

import pytest

from plantline_engine.model import calls
from plantline_engine.model.errors import BadInput
from plantline_tui.screens.runs.query import Query
from tests.support.plant import chain
from tests.support.waiting import eventually


@pytest.fixture
async def mixed(plant, world):
    """The short ids of a good, a failed, a silent and a running run."""
    await plant.apply(
        chain("{type: mock.call}", "{type: mock.output}"),
        chain("{type: mock.call, gate: shut}", name="slow one"),
        chain('{type: condition, test: "false"}', "{type: mock.output}", name="mute").replace(
            "to: n2}", 'to: n2, port: "true"}'
        ),
    )
    world.failures["part A7"] = 1
    ids = [(await plant.run(value)).id for value in ("part B2", "part A7")]
    ids += [(await plant.run(0, "mute")).id, await plant.fire(0, "slow one")]
    await plant.reaches(ids[-1], "running")
    return [run_id[:8] for run_id in ids]


async def many(plant, count):
    """Ids, newest first."""
    await plant.apply(chain("{type: mock.call}"))
    for n in range(count):
        plant.engine.operator.fire("test", n, None, "test")
    return [run.id[:8] for run in await plant.ended(count)][::-1]


async def test_runs_are_pushed_and_change_in_place(plant, world, console):
    await plant.apply(chain("{type: mock.call, gate: shut}"))
    ui = await console("runs", size=(120, 24))
    await ui.sees("No runs yet")
    run_id = await plant.fire()
    await ui.sees("● running", run_id[:8], "still running", "v1", "manual", "following")
    await ui.press("space")
    await ui.sees("paused")
    world.gates["shut"].set()
    await ui.sees("✓ no output", "paused", without=["running"])


async def test_moving_pauses_and_the_selection_stays_on_its_run(plant, console):
    ids = await many(plant, 5)
    ui = await console("runs")
    await ui.sees("5 runs")
    await ui.press("j", "down")
    await ui.is_on(ids[2])
    new = (await plant.run()).id[:8]
    await eventually(lambda: ui.app.status.runs_finished == 6)
    await ui.sees("paused", without=[new])
    await ui.is_on(ids[2])
    await ui.press("space")
    await ui.sees("following", "6 runs")
    await ui.is_on(new)


async def test_scrolling_reaches_both_ends_of_a_long_history_in_bounded_memory(plant, console):
    ids = await many(plant, 1300)
    ui = await console("runs", size=(80, 105))
    await ui.sees("1,000+ runs")
    table = ui.app.screen.table
    for key, places in (("pagedown", range(1, 14)), ("pageup", range(12, -1, -1))):
        for place in places:
            await ui.press(key)
            await ui.is_on(ids[place * table.page])
            await eventually(lambda: not (table._needs_later or table._needs_earlier))
            assert len(table.rows) <= 1000
    await ui.press("G")
    await ui.is_on(ids[-1])
    await ui.press("g")
    await ui.is_on(ids[0])


async def test_each_filter(mixed, console):
    good, failed, silent, running = mixed
    ui = await console("runs")
    await ui.sees("✓ no output")
    for wanted, shown in {
        "status=failed": [failed],
        "status=running,completed": [good, silent, running],
        'pipeline="slow one"': [running],
        "is=silent": [silent],
        "is=dead-letter": [failed],
        f"id={good[:5]}": [good],
        "part a7": [failed],
        "since=1h": mixed,
        "until=1h": [],
    }.items():
        await ui.press("/", "ctrl+u")
        await ui.type(f"{wanted}\n")
        await ui.sees(f"{len(shown)} run", *shown, without=set(mixed) - set(shown))
    await ui.sees("Nothing matches")
    await ui.press("escape")
    await ui.sees(*mixed)


async def test_filters_can_be_picked_and_shared(plant, mixed, console):
    ui = await console("runs")
    await ui.sees("4 runs")
    await ui.type("fwith err\n")
    await ui.sees("/ status=errors", "1 run")
    await ui.type("t24\n")
    await ui.sees("status=errors since=24h")
    await ui.type("ptest\n")
    await ui.sees("pipeline=test")
    await ui.press("U")
    wanted = "'runs status=errors since=24h pipeline=test'"
    assert ui.app.clipboard == f"plantline -w {plant.workspace.folder} console --open {wanted}"


async def test_a_custom_range_is_read_and_shown_in_its_zone(plant, mixed, console):
    started = (await plant.detail(mixed[0])).run.started
    tokyo = started.astimezone(UTC) + timedelta(hours=9)
    ui = await console("runs")
    await ui.type("tcustom\n")
    await ui.sees("Zone")
    span = [f"{tokyo + timedelta(minutes=n):%Y-%m-%d %H:%M}" for n in (-5, 5)]
    await ui.type(f"{span[0]}\n{span[1]}\nAsia/Tokio\n")
    await ui.sees("'Asia/Tokio' is not a time zone", span[0])
    await ui.press("backspace", "backspace", "y", "o", "enter")
    await ui.sees("4 runs", f"{tokyo:%H:%M:%S}", without=["Zone"])


async def test_sorts(plant, world, console):
    await plant.apply(
        chain("{type: wait, duration: 150ms}", name="slow"), chain("{type: mock.call}")
    )
    first, slow, last = [(await plant.run(0, name)).id[:8] for name in ("test", "slow", "test")]
    ui = await console("runs")
    for order, heading, top in [
        ("slowest", "TOOK ▼", slow),
        ("oldest", "STARTED ▲", first),
        ("ended", "ENDED ▼", last),
    ]:
        await ui.type(f"s{order}\n")
        await ui.sees(heading)
        await ui.is_on(top)


async def test_retry_opens_on_cancel_and_then_retries(plant, mixed, console):
    ui = await console("runs status=failed")
    await ui.is_on(mixed[1])
    await ui.press("r")
    await ui.sees(f"Retry run {mixed[1]} of test?")
    await ui.press("enter")
    await ui.sees(mixed[1], without=["Retry run"])
    assert not (await plant.detail(mixed[1])).retried_as
    await ui.press("r")
    await ui.sees("Retry run")
    await ui.press("right", "enter")
    await ui.sees("retried as")
    await plant.reaches((await plant.detail(mixed[1])).retried_as, "completed")


async def test_an_old_input_drives_a_machine_only_with_a_yes(plant, world, console):
    await plant.apply(chain("{type: mock.call}", "{type: mock.output, delivery: commands}"))
    world.failures["7"] = 1
    failed = (await plant.run(7)).id
    ui = await console("runs")
    await ui.is_on("failed")
    await ui.press("r")
    await ui.sees("Send commands")
    await ui.type("yes\n")
    await ui.sees("retried as")
    await plant.reaches((await plant.detail(failed)).retried_as, "completed")
    assert "allowing commands" in (await plant.ask(calls.ListAudit()))[0].detail


async def test_cancel_one_and_say_why_a_key_does_nothing(plant, mixed, console):
    ui = await console("runs")
    await ui.is_on(mixed[3])
    await ui.press("r")
    await ui.sees("retry: this run is running")
    await ui.type("cwrong part\n")
    await ui.sees("■ cancelled")
    assert (await plant.detail(mixed[3])).cancelled.reason == "wrong part"


async def test_retry_cancel_and_discard_all_that_match(plant, world, console):
    await plant.apply(*(chain("{type: mock.call, gate: input}", name=n) for n in ("one", "two")))
    world.gates["bad"].set()
    world.failures["bad"] = 5
    for name in ("one", "one", "one", "two", "two"):
        await plant.run("bad", name)
    for name in ("one", "one", "two"):
        await plant.fire("stuck", name)
    ui = await console("runs pipeline=one")
    await ui.press("R")
    await ui.sees("Retry 3 runs?", "pipeline=one")
    await ui.type("mended\n")
    await ui.sees("retried 3 runs")
    await plant.ended(3, statuses=("completed",))
    await ui.press("C")
    await ui.sees("Cancel 2 runs?")
    await ui.type("\n")
    await ui.sees("Reason is needed")
    await ui.type("stuck\n")
    await ui.sees("cancelled 2 runs")
    assert [run.pipeline for run in await plant.runs(statuses=("running",))] == ["two"]
    await ui.command("dead-letters")
    await ui.sees("is=dead-letter", "2 runs")
    await ui.press("X")
    await ui.sees("Discard 2 dead letters?")
    await ui.type("scrap\n")
    await ui.sees("discarded 2 runs", "0 runs")
    await ui.press("X")
    await ui.sees("no run that matches can be discarded")


async def test_copy_and_save_to_a_file(plant, mixed, console, tmp_path):
    ui = await console(f"runs id={mixed[0]}")
    await ui.is_on(mixed[0])
    await ui.press("y")
    assert ui.app.clipboard == (await plant.detail(mixed[0])).run.id
    await ui.press("enter")
    await ui.sees("INPUT")
    await ui.press("y")
    await ui.sees("copied the run as JSON")
    await ui.command(f"save-copy {tmp_path}/run.json")
    await ui.sees("saved to")
    assert json.loads((tmp_path / "run.json").read_text())["trigger"]["result"] == "part B2"
    await ui.command(f"save-copy {tmp_path}/run.json")
    await ui.sees("cannot write", "exists;")


async def test_a_bad_filter_stays_open_to_be_mended(mixed, console):
    ui = await console("runs")
    await ui.type("/status=faled\n")
    await ui.sees("did you mean 'failed'?", "/ status=faled")
    await ui.press("backspace", "backspace", "backspace", "tab", "enter")
    await ui.sees("/ status=failed", "1 run")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("part=A7", 'write "part=A7" in quotes'),
        ("since=yesterday", "is not a time"),
        ("since=1h until=2h", "swap them"),
        ("id=xyz", "not the start of a run's id"),
        ("sort=big", "choose from newest"),
        ("zone=Mars", "not a time zone"),
    ],
)
def test_a_bad_filter_names_its_cause(text, message):
    with pytest.raises(BadInput, match=message):
        Query.read(text)


def test_a_filter_reads_back_as_it_was_written():
    query = Query.read(r"""Status=FAILED pipeline="a \"b\" c" O'Brien "x=1" since=1h""")
    assert Query.read(str(query)) == query
    wanted = query.filter()
    assert (wanted.pipeline, wanted.statuses) == ('a "b" c', ("failed",))
    assert wanted.search == "O'Brien x=1"
    assert wanted.since < datetime.now(UTC) - timedelta(minutes=59)


async def test_a_run_that_a_rule_rejected_is_no_real_failure(plant, console):
    schema = "{kind: schema, name: heat, topics: line1/heat, max: 2, strict: true}"
    await plant.apply(schema, chain("{type: uns.publish, topic: line1/heat}"))
    run_id = (await plant.run(3)).id[:8]
    ui = await console()
    await ui.sees("1 failed", without=["had errors"])
    await ui.press("3")
    await ui.sees("✗ rejected", "rejected by a validation rule")
    await ui.press("v")
    await ui.sees("Runs › Violations", "line1/heat")
    await ui.command("runs is=real")
    await ui.sees("0 runs", without=[run_id])


async def test_retry_all_leaves_what_was_not_counted(plant, world, console):
    await plant.apply(chain("{type: mock.call}"))
    world.failures["bad"] = 2
    await plant.run("bad")
    ui = await console("runs")
    await ui.press("R")
    await ui.sees("Retry 1 run?")
    await plant.run("bad")
    await ui.type("mended\n")
    await ui.sees("retried 1 run")


async def test_a_copy_is_saved_under_a_name_that_starts_with_a_tilde(
    console, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    ui = await console("runs")
    await ui.press("U")
    await ui.command("save-copy ~out.txt")
    await ui.sees("saved to")
    assert "console" in (tmp_path / "~out.txt").read_text()
