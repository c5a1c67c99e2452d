"""What the tests of the editor's screens share."""

from plantline_engine.model import calls

SET = "{type: set, fields: {twice: '{{ $input.value * 2 }}'}}"


async def definition(plant, name="test", kind="pipeline"):
    return await plant.ask(calls.GetDefinition(kind, name))


async def save(ui, version, key="enter"):
    await ui.press("w")
    await ui.sees(f"as v{version}?")
    await ui.press(key)
    await ui.sees(f"saved as v{version}")


async def editor(console, name="test", **options):
    ui = await console(f"edit {name}", **options)
    await ui.sees("a add" if not options.get("read_only") else "enter edit")
    return ui
