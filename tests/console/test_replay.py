import json

import pytest
from rich.cells import cell_len

from plantline_tui.canvas import EdgeId
from tests.support.plant import chain

GUARD = """
kind: pipeline
name: test
history: full
nodes:
  part: {type: manual.trigger}
  is-worn: {type: condition, test: $input.vibration > 4.5}
  order: {type: mock.call, retry: {attempts: 3, delay: 1ms}}
  publish: {type: mock.output}
edges:
  - {from: part, to: is-worn}
  - {from: is-worn, port: "true", to: order}
  - {from: is-worn, port: "false", to: publish}
"""
WORN = {"vibration": 6.1}


@pytest.fixture
async def failed(plant, world):
    await plant.apply(GUARD)
    await plant.run({"vibration": 1, "tool": "T4"})
    world.failures[str(WORN)] = 3
    return (await plant.run(WORN)).id


async def test_enter_opens_on_the_failure_with_the_path_taken(failed, console):
    ui = await console("runs")
    await ui.is_on(failed[:8])
    await ui.press("enter")
    await ui.sees(
        f"Runs › test v1 › run {failed[:8]}",
        "order · ✗ failed",
        "3 attempts",
        "vibration: 6.1",
        "the mock failed",
        "attempt 1",
    )
    taken = ui.app.screen.canvas.overlay.taken
    assert taken[EdgeId("is-worn", "order", "true")]
    assert not taken[EdgeId("is-worn", "publish", "false")]
    await ui.press("escape")
    await ui.sees("paused")
    await ui.is_on(failed[:8])


async def test_it_draws_the_version_that_ran(plant, failed, console):
    await plant.apply(GUARD.replace("order", "renamed"))
    ui = await console(f"run {failed[:8]}")
    await ui.sees("test v1", "✗ order", without=["renamed"])


async def test_stepping_moving_and_the_waterfall(failed, console):
    ui = await console(f"run {failed}")
    await ui.press("[")
    await ui.sees("is-worn · ✓ completed", "→ true")
    await ui.press("left")
    await ui.sees("part · ✓ completed", "_metadata", "manual_trigger")
    await ui.press("]", "]", "w")
    await ui.sees("NODE", "TOOK", "░")
    await ui.is_on("order")
    await ui.press("g")
    await ui.sees("part · ✓ completed")
    await ui.press("w")
    await ui.sees("✓ is-worn", without=["TOOK"])


async def test_the_diff_with_the_last_good_run(failed, console):
    ui = await console(f"run {failed}")
    await ui.press("d")
    screen = await ui.sees("LAST GOOD", "from good run")
    rows = [" ".join(line.split()) for line in screen.splitlines()]
    assert "~ part result.vibration 1 6.1" in rows
    assert '! part result.tool "T4" (missing)' in rows
    assert "! is-worn left by false true" in rows
    assert sum("result.tool" in row for row in rows) == 1
    await ui.press("o")
    await ui.sees("✓ completed", "INPUT")


async def test_no_good_run_to_compare_with(plant, console):
    await plant.apply(GUARD)
    ui = await console(f"run {(await plant.run({})).id}")
    await ui.press("d")
    await ui.sees("no other good run of 'test'")


async def test_switching_retrying_and_following_the_retry(plant, failed, console):
    good = (await plant.runs())[0].id[:8]
    ui = await console(f"run {failed}")
    await ui.press("s")
    await ui.sees("Runs of test")
    await ui.type("completed\n")
    await ui.sees(f"run {good}")
    await ui.command(f"run {failed}")
    await ui.sees("r retry")
    await ui.press("r")
    await ui.sees("Retry run")
    await ui.press("tab", "enter")
    await ui.sees("manual · retried as")
    await ui.press("o")
    await ui.sees(f"retry of {failed[:8]}", "✓ completed")


async def test_loop_items(plant, world, console):
    loop = "{type: for_each, items: $input, body: {nodes: {each: {type: mock.call}}}}"
    await plant.apply(chain(loop, history="full"))
    world.failures["C"] = 1
    ui = await console(f"run {(await plant.run(['A', 'B', 'C'])).id}")
    await ui.sees("each · ✗ failed", "item 2 (0–2)", '"C"')
    await ui.press("<")
    await ui.sees("each · ✓ completed", "item 1 ", '"B"')
    await ui.command("item 0")
    await ui.sees('"A"')
    await ui.command("item 3")
    await ui.sees("items 0 to 2")
    await ui.press("F")
    await ui.sees('"C"')


async def test_a_run_under_way_and_its_message_are_followed(plant, world, console):
    await plant.apply(
        chain("{type: wait, duration: 1ms}", "{type: mock.call, gate: shut}", "{type: mock.output}")
    )
    world.go_down()
    ui = await console(f"run {await plant.fire(1)}")
    await ui.sees("● running", "c cancel")
    world.gates["shut"].set()
    await ui.sees("✓ completed", without=["c cancel"])
    await ui.press("]", "]", "]")
    await ui.sees("message waiting")
    world.trouble = None
    await ui.sees("message delivered")


async def test_it_says_what_history_did_not_keep(plant, console):
    await plant.apply(chain("{type: mock.call}", history="minimal"))
    ui = await console(f"run {(await plant.run(1)).id}")
    await ui.sees("Not kept at history: minimal")


async def test_the_viewer_folds_finds_zooms_and_copies(plant, console):
    await plant.apply(chain("{type: mock.call}", history="full"))
    value = {"line": {"press": 2}, "parts": [{"id": f"P{n}"} for n in range(100)]}
    ui = await console(f"run {(await plant.run(value)).id}")
    await ui.press("]", "enter", "z")
    await ui.sees("press: 2", "▸parts: [100 items]", without=["INPUT", "P7"])
    await ui.press("enter")
    await ui.sees("▸line: {press}", without=["press: 2"])
    await ui.type("/p7\n")
    await ui.is_on('id: "P7"')
    await ui.press("n")
    await ui.is_on('id: "P70"')
    await ui.press("left", "y")
    await ui.sees("copied the value")
    assert json.loads(ui.app.clipboard) == {"id": "P70"}
    await ui.type("/nowhere\n")
    await ui.sees("'nowhere' is not in the data")
    await ui.press("escape")
    await ui.sees("INPUT", "OUTPUT", "✓ start")


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("[/line1/temp] [bold]x", "[/line1/temp] [bold]x"),
        ("\x1b[2J\x1b]0;t\x07\r\u202e", r"\x1b[2J\x1b]0;t\x07\r\u202e"),
        ("機械🏭e\u0301" * 30, "機械🏭"),
        (2**63 - 1, str(2**63 - 1)),
        ({"[red]\n": 1}, r"[red]\n"),
    ],
)
async def test_data_is_shown_as_data(plant, world, console, value, shown):
    await plant.apply(chain("{type: mock.call}"))
    world.failures[str(value)] = 1
    await plant.run(value)
    ui = await console("runs", size=(160, 30))
    for key, wanted in (("j", "the mock failed"), ("enter", shown)):
        await ui.sees("✗ failed")
        await ui.press(key)
        await ui.sees(wanted)
        assert {cell_len(strip.text) for strip in ui.strips} == {160}
        assert not set(ui.text) & set("\x1b\x07\r\u202e")


@pytest.mark.parametrize("kind", ["text", "numbers"])
async def test_ten_megabytes_are_cut_on_screen_and_whole_in_a_file(plant, console, tmp_path, kind):
    value = {"big": "x" * 10**7 if kind == "text" else [123456789] * 10**6}
    await plant.apply(chain("{type: mock.call}", history="full"))
    ui = await console(f"run {await plant.fire(value)}")
    await ui.sees("✓ completed", "cut: the start of 9.5 MiB")
    await ui.press("enter", "*", "G", "escape", "y")
    await ui.sees("more than a terminal copies")
    assert not ui.app.clipboard
    await ui.command(f"save-copy {tmp_path}/run.json")
    await ui.sees("saved to")
    assert json.loads((tmp_path / "run.json").read_text())["trigger"]["result"] == value


async def test_an_unknown_run_lands_on_the_overview_with_the_reason(console):
    ui = await console("run 12345678")
    await ui.sees("there is no run '12345678'", "Overview")
