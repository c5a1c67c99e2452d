"""Importing, browsing and watching, through the commands."""

import json
import subprocess

import openpyxl
import pytest

from plantline_engine.model import calls
from plantline_engine.model.commissioning import DraftTags, Watch
from plantline_engine.model.errors import BadInput
from plantline_engine.model.tables import TableError, TableOptions
from plantline_tui.tag_lists import read_tag_list
from tests.support.commands import PLANTLINE
from tests.support.plant import chain
from tests.support.plc import connection, modbus, node, opcua, s7
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

LIST = "name,address,type,scale,unit\nsupply,40001,INT,0.1,°C\nflow,40002,Real,,m³/h\n"
TAGS = {
    "supply": {"address": "holding:0", "datatype": "INT", "scale": 0.1, "unit": "°C"},
    "flow": {"address": "holding:1", "datatype": "Real", "unit": "m³/h"},
}


async def imported(plant, data, notation=None):
    rows, _ = read_tag_list(data if isinstance(data, bytes) else data.encode(), TableOptions())
    await plant.apply((await plant.ask(DraftTags("plc", "tags.csv", rows, notation))).text)
    functions = (await plant.ask(calls.GetDefinition("connection", "plc"))).data["functions"]
    return {name: {k: v for k, v in f.items() if k != "type"} for name, f in functions.items()}


@pytest.mark.parametrize(
    ("text", "notation"),
    [
        (LIST, "modicon"),
        (
            "\ufeffChiller 2\r\n\r\nTag Name;Register;Data Type;Factor;Units\r\n"
            "supply;40001;INT;0,1;°C\r\n;;;;\r\nflow;40002;Real;;m³/h\r\n",
            "modicon",
        ),
        (
            "name,table,address,type,scale,unit\n"
            "supply,Holding Register,1,INT,0.1,°C\nflow,HR,2,Real,,m³/h",
            "from-1",
        ),
        (LIST.replace("40001", "holding:0").replace("40002", "holding:1"), None),
    ],
)
async def test_lists_as_plants_save_them(plant, text, notation):
    await plant.apply(modbus(502))
    assert await imported(plant, text, notation) == TAGS


async def test_a_list_for_s7_and_for_opc_ua(plant):
    await plant.apply(s7(102))
    text = "Name,Data Type,Logical Address\nspeed,Real,%MD4\npart,String[20],DB1.DBX0.0"
    assert await imported(plant, text) == {
        "speed": {"address": "%MD4", "datatype": "Real"},
        "part": {"address": "DB1.DBX0.0", "datatype": "string", "length": 20},
    }
    await plant.apply(opcua(4840))
    text = "name,NodeId,type\nforce,ns=2;s=Force,Double"
    assert await imported(plant, text) == {"force": {"address": "ns=2;s=Force"}}


async def test_every_faulty_row_is_named_and_nothing_is_guessed(plant):
    await plant.apply(modbus(502, "functions: {stop: {type: modbus.write, address: coil:0}}"))
    with pytest.raises(BadInput) as refused:
        await imported(plant, LIST)
    assert "tags.csv:2: 'supply': '40001' can be counted in" in str(refused.value.problems[0])
    with pytest.raises(BadInput) as refused:
        await imported(
            plant, LIST + "flow,40004,,,\nx,40005,long,,\ny,17,,,\nstop,40006,,,", "modicon"
        )
    said = [(problem.line, problem.message) for problem in refused.value.problems]
    expected = ["also on line 3", "unknown data type 'long'", "under 5 digits", "modbus.write"]
    assert [line for line, _ in said] == [4, 5, 6, 7]
    assert all(part in message for part, (_, message) in zip(expected, said, strict=True))
    with pytest.raises(TableError, match="line 4: this tag has no address"):
        await imported(plant, LIST + "spare,,,,")
    with pytest.raises(TableError, match="line 2: '#REF!' is no scale"):
        await imported(plant, LIST.replace("0.1", "#REF!"))
    with pytest.raises(BadInput) as refused:
        await imported(plant, "name,address\nsupply,40001.0", "modicon")
    assert "reads as one bit" in refused.value.problems[0].message


async def test_a_huge_list_is_refused_and_a_flood_of_faults_is_cut(plant):
    await plant.apply(modbus(502))
    with pytest.raises(BadInput, match="at most 10,000 tags"):
        await imported(plant, "name,address\n" + "t,1\n" * 10_001)
    with pytest.raises(BadInput, match="there are 10 more faults"):
        await imported(plant, "name,address\n" + "t,1\n" * 60)


async def test_importing_again_keeps_what_the_list_has_no_column_for(plant):
    await plant.apply(
        modbus(
            502, "functions: {flow: {type: modbus.read, address: input:0, order: CDAB, scale: 2}}"
        )
    )
    assert (await imported(plant, LIST, "modicon"))["flow"] == TAGS["flow"] | {"order": "CDAB"}


def test_from_a_workbook_to_a_read_group_and_a_test_read(cli, modbus_device):
    modbus_device.set("holding", 0, [*range(300), 0x6666, 0x428E])
    book = openpyxl.Workbook()
    book.active.append(["Name", "Address", "Type", "Scale", "Unit", "Wired by"])
    for number in range(300):
        book.active.append([f"t{number}", 40001 + number, "int16", 0.5, "bar", "shift b"])
    book.save(cli.folder / "tags.xlsx")
    cli.apply("# the chiller\n" + modbus(modbus_device.port))
    done = cli("tags", "import", "plc", "tags.xlsx", "--notation", "modicon", "--label", "line=a")
    assert done.stdout == "connection plc v2: 300 added, 0 changed, 0 unchanged\n"
    assert "Wired by" in done.stderr
    again = cli("tags", "import", "plc", "tags.xlsx", "--notation", "modicon", "--dry-run")
    assert again.stdout.startswith("# the chiller\n")

    pipeline = cli.file(again.stdout, chain(node("modbus.read", "group: {line: a}")))
    read = json.loads(cli("run", pipeline).stdout)
    assert [reading["value"] for reading in read.values()] == [n / 2 for n in range(300)]
    assert len(modbus_device.requests) == 3
    assert cli("tags", "browse", "plc").stdout.splitlines()[4].split() == [
        "t3",
        "int16",
        "-",
        "1.5",
        "holding:3",
    ]

    first, *rest = cli("watch", "plc", "modicon:40301", "-n", 1).stdout.splitlines()
    assert first.split()[1:] == ["modicon:40301", "26214", "at", "holding:300"]
    assert rest[0] == "  words 6666 428E"
    assert [line.split()[0] for line in rest[1:]] == ["ABCD", "CDAB", "BADC", "DCBA"]
    assert rest[2].split()[1:5] == ["float32", "71.2", "int32", str(0x428E6666)]
    assert "say which table" in cli("watch", "plc", "40301", exits=2).stderr
    assert json.loads(cli("watch", "plc", "holding:3@2", "-n", 1, "--json").stdout)["value"] == 0


def test_browsing_a_server_and_watching_a_topic(cli, node_opcua, broker):
    node_opcua.do("add", {"Temp": {"type": "Float", "value": 71.2, "folder": "Oven"}})
    mqtt = connection("mqtt", host="127.0.0.1", port=broker.port).replace("plc", "broker")
    cli.apply(opcua(node_opcua.opc_port), mqtt)
    assert "nsu=urn:press;s=Oven" in cli("tags", "browse", "plc").stdout
    [tag] = cli.json("tags", "browse", "plc", "nsu=urn:press;s=Oven", "--depth", 2)
    assert (
        tag.items()
        >= {"name": "Temp", "datatype": "Float", "value": 71.2, "writable": True}.items()
    )
    assert cli("watch", "plc", tag["address"], "-n", 1).stdout.split()[2] == "71.2"
    assert "BadNodeIdUnknown" in cli("tags", "browse", "plc", "ns=2;s=No", exits=2).stderr
    assert "works for modbus, opcua, s7" in cli("tags", "browse", "broker", exits=2).stderr

    peer = broker.peer()
    peer.publish("line/a", "\x1b[2J", retain=True)
    command = [PLANTLINE, "watch", "broker", "line/#", "-n", "2"]
    with subprocess.Popen(command, env=cli.environment, stdout=subprocess.PIPE, text=True) as watch:
        retained = watch.stdout.readline()
        peer.publish("line/b", {"value": 1})
        live = watch.stdout.readline()
    assert retained.split()[1:] == ["line/a", '"\\u001b[2J"', "retained"]
    assert live.split()[1:] == ["line/b", '{"value":1}']
    assert watch.returncode == 0
    assert "take messages from the group" in cli("watch", "broker", "$share/g/a", exits=2).stderr


async def test_a_watch_reports_an_outage_and_outlasts_it(plant, s7_device):
    with Proxy(s7_device.port) as link:
        await plant.apply(s7(link.port))
        call = Watch("one", "plc", "MB0")
        await plant.until(call, lambda news: [one.value for one in news.seen] == [0])
        link.cut()
        await plant.until(call, lambda news: news.error)
        s7_device.memory["MK"][0] = 5
        link.restore()
        news = await plant.until(call, lambda news: news.seen)
        assert (news.seen[0].value, news.error) == (5, None)


async def test_a_watch_ends_when_nobody_asks(plant, broker, monkeypatch):
    monkeypatch.setattr("plantline_engine.api.routes.commissioning._LINGER", 2)
    await plant.apply(connection("mqtt", host="127.0.0.1", port=broker.port))
    await plant.ask(Watch("one", "plc", "#"))
    await eventually(lambda: "disconnected" in broker.log.partition(" as plantline")[2])
    assert " c1," in broker.log.partition(" as plantline")[2].splitlines()[0]  # a clean session
