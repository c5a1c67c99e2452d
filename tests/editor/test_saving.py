"""Drafts, conflicts, versions and the enabled switch, in a real console."""

import sys
from contextlib import nullcontext

from plantline_tui.editor.edits import Edit
from plantline_tui.editor.shelf import Shelf
from tests.editor.keys import SET, definition, editor, save
from tests.support.plant import chain
from tests.support.waiting import eventually


async def test_a_draft_is_there_for_the_next_console(plant, console):
    await plant.apply(chain(SET))
    first = await editor(console)
    await first.type("lrdouble\n")
    await first.sees("unsaved")
    second = await editor(console)
    await second.sees("Your unsaved draft is back", "double")
    await save(second, 2)
    await (await editor(console)).sees("v2", "double", without=["unsaved"])


async def test_code_that_is_still_being_typed_is_in_the_draft(plant, console):
    await plant.apply(chain())
    first = await editor(console)
    await first.type("ajavascript\n\nreturn 42")
    shelf = Shelf(plant.workspace.folder)
    await eventually(lambda: "return 42" in str(shelf.kept("test")))
    second = await editor(console)
    await save(second, 2)
    assert (await plant.run()).result == 42


async def test_editing_goes_on_while_the_engine_is_away(plant, console):
    await plant.apply(chain(SET))
    ui = await editor(console)
    await plant.stop()
    await ui.sees("stale since")
    await ui.type("lawait\n5s")
    await ui.press("escape", "w")
    await ui.sees("no engine is running", "unsaved")
    await plant.start()
    await ui.sees("live")
    await save(ui, 2)


async def test_leaving_asks_what_becomes_of_the_draft(plant, console):
    await plant.apply(chain(SET))
    ui = await console("pipelines")

    async def enter():
        await ui.sees("test", without=["a add"])
        await ui.press("enter")
        await ui.sees("a add")

    await enter()
    await ui.press("l", "d", "escape", *"keep", "enter")
    await enter()
    await ui.sees("draft is back", without=["n1"])
    await ui.press("escape", *"discard", "enter")
    await enter()
    await ui.sees("n1", without=["unsaved"])


async def test_two_people_saving_get_a_diff_and_can_keep_both_changes(plant, console):
    await plant.apply(chain(SET))
    ui = await editor(console)
    await ui.type("lrmine\n")
    await plant.apply("# Theirs.\n" + chain(SET, priority="high"))
    await ui.sees("saved v2")
    await ui.press("w")
    await ui.sees("as v2?")
    await ui.press("enter")
    await ui.sees("Not saved", "+ priority: high", "do not overlap")
    assert (await definition(plant)).version.version == 2
    await ui.press("enter")
    await ui.sees("as v3?")
    await ui.press("enter")
    await ui.sees("saved as v3")
    expected = "# Theirs.\n" + chain(SET, priority="high").replace("n1", "mine")
    assert (await definition(plant)).text == expected


async def test_an_unchanged_editor_follows_what_others_save(plant, console):
    await plant.apply(chain())
    ui = await editor(console)
    await plant.apply(chain(SET))
    await ui.sees("saved v2: added n1", "│ n1")


async def test_versions_are_compared_on_the_canvas_and_reverted(plant, console):
    await plant.apply(chain(SET))
    await plant.apply(chain())
    ui = await editor(console)
    await ui.press("v")
    await ui.sees("v2 current", "v1 created")
    await ui.press("down", "enter")
    await ui.sees("From v1 to v2", "- n1", "removed")
    await ui.press("r")
    await ui.sees("Revert to v1?")
    await ui.press("tab", "enter")
    await ui.sees("v3 is now as v1 was", "│ n1")
    assert (await definition(plant)).text == chain(SET)


async def test_disabling_takes_effect_at_once_and_keeps_the_draft(plant, console):
    await plant.apply(chain(SET))
    ui = await editor(console)
    await ui.press("l", "d", "O", "tab", "enter")
    await ui.sees("v2 · disabled", "unsaved")
    assert "n1" in (await definition(plant)).data["nodes"]
    await save(ui, 3)
    saved = (await definition(plant)).data
    assert (saved["enabled"], list(saved["nodes"])) == (False, ["start"])


async def test_the_yaml_goes_through_the_users_editor(plant, console, tmp_path, monkeypatch):
    """The editor is a mock that first breaks the YAML and then mends it. No terminal is lent."""
    script = tmp_path / "editor.py"
    script.write_text(
        "import sys, pathlib\n"
        "file = pathlib.Path(sys.argv[1]); text = file.read_text()\n"
        "file.write_text(text.replace('[broken', '# A note.') if '[' in text else text + '[broken')"
    )
    monkeypatch.setenv("VISUAL", f"{sys.executable} {script}")
    await plant.apply(chain(SET))
    ui = await editor(console)
    monkeypatch.setattr(ui.app, "suspend", nullcontext)
    await ui.press("E")
    await ui.sees("Cannot read this: line")
    await ui.press("enter")
    await ui.sees("1 unsaved")
    await save(ui, 2)
    assert (await definition(plant)).text == chain(SET) + "# A note.\n"


async def test_a_pipeline_has_one_editor(plant, console):
    await plant.apply(chain(SET))
    ui = await editor(console)
    first = ui.app.screen
    ui.app.call_later(ui.app.drill_into, "audit")
    await ui.sees("newest first")
    await ui.command("edit test")
    await ui.sees("a add")
    assert ui.app.views[1:] == [first]


async def test_ctrl_c_closes_a_form_as_escape_does(plant, console):
    await plant.apply(chain())
    ui = await editor(console)
    await ui.type("await\n5s")
    await ui.press("ctrl+c")
    await ui.sees("a add", "unsaved")
    await eventually(lambda: "5s" in str(Shelf(plant.workspace.folder).kept("test")))


async def test_a_form_opens_on_a_draft_with_faulty_defaults(plant, console):
    await plant.apply(chain(SET))
    ui = await editor(console)
    screen = ui.app.screen
    screen.draft.apply(Edit(screen.draft.state.data | {"defaults": "retry"}, "typed", None))
    await ui.press("l", "enter")
    await ui.sees("Parameters")
