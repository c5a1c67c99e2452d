"""The tag browser and the watch screen, by their keys."""

from plantline_tui.screens.tags import TagBrowser
from tests.console.driving import console  # noqa: F401
from tests.support.plant import chain
from tests.support.plc import modbus, node, opcua
from tests.support.servers import free_port
from tests.support.waiting import eventually


async def test_tags_are_marked_across_folders_and_handed_back(plant, console, node_opcua):  # noqa: F811
    tags = {"Zone [/1]": "Kiln", "Zone 2": "Kiln", "Zone-2": "Dryer"}
    node_opcua.do("add", {n: {"type": "Float", "value": 6.5, "folder": f} for n, f in tags.items()})
    await plant.apply(opcua(node_opcua.opc_port))
    ui, picked = await console(), []
    ui.app.call_later(ui.app.push_screen, TagBrowser("plc"), picked.append)
    await ui.sees("plc tags", "NAME")
    await ui.command("filter kiln")
    await ui.is_on("Kiln/")
    await ui.press("enter")
    await ui.sees("Zone [/1]", "Float", "6.5")
    await ui.press("*", "escape")
    await ui.is_on("Kiln/")
    await ui.command("filter dryer")
    await ui.is_on("Dryer/")
    await ui.press("enter")
    await ui.is_on("Zone-2")
    await ui.press("space")
    await ui.sees("3 tags marked")
    await ui.press("a")
    assert (await eventually(lambda: picked))[0] == {
        "Zone_1": "nsu=urn:press;s=Zone [/1]",
        "Zone_2": "nsu=urn:press;s=Zone 2",
        "Zone_2_2": "nsu=urn:press;s=Zone-2",
    }


async def test_browsing_says_why_it_cannot(plant, console):  # noqa: F811
    await plant.apply(opcua(free_port()))
    ui = await console("connections")
    await ui.is_on("plc")
    await ui.press("b")
    await ui.sees("plc tags", "is down: cannot open")
    await ui.press("escape")
    await ui.sees(without=["plc tags"])


async def test_a_register_is_watched_from_the_connections_screen(plant, console, modbus_device):  # noqa: F811
    modbus_device.set("holding", 10, [0x428E, 0x6666])
    await plant.apply(modbus(modbus_device.port))
    ui = await console("connections")
    await ui.is_on("plc")
    await ui.press("w")
    await ui.sees("holding:10, MW2:int")
    await ui.type("holding:10\n")
    await ui.sees("words 428E 6666", "ABCD  float32 71.2", "DCBA")
    modbus_device.set("holding", 10, [7])
    await ui.sees("words 0007 6666", "17038")


async def test_a_devices_read_functions_are_browsed_and_watched(plant, console, modbus_device):  # noqa: F811
    modbus_device.set("holding", 0, [65])
    supply = "{type: modbus.read, address: holding:0, scale: 0.1, unit: °C}"
    await plant.apply(modbus(modbus_device.port, f"functions: {{supply: {supply}}}"))
    ui = await console("connections")
    await ui.is_on("plc")
    await ui.press("b")
    await ui.sees("supply", "uint16", "6.5", "holding:0")
    await ui.press("y")
    assert "supply:\n    address: holding:0\n    scale: 0.1\n" in ui.app.copied
    await ui.press("w")
    await ui.sees("watch plc", "6.5", "°C", "words 0041")


async def test_a_picked_tag_lands_in_the_nodes_form(plant, console, node_opcua):  # noqa: F811
    node_opcua.do("add", {"Wear": {"type": "Float", "value": 1}})
    reading = chain(node("opcua.read", "tags: {force: ns=2;s=Force}"))
    await plant.apply(opcua(node_opcua.opc_port), reading)
    ui = await console("pipelines")
    await ui.is_on("test")
    await ui.press("enter")
    await ui.sees("n1")
    await ui.press("l", "enter")
    await ui.sees("browse tags")
    for _ in range(20):
        if "browse tags" not in ui.cursor:
            await ui.press("down")
    await ui.press("enter")
    await ui.sees("plc tags", "NAME")
    await ui.command("filter wear")
    await ui.is_on("Wear")
    await ui.press("a")
    await ui.sees("browse tags", "force", "nsu=urn:press;s=Wear")
