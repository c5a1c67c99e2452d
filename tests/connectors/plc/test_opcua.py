"""Reading and writing, against node-opcua and asyncua's server."""

import struct
from datetime import UTC, datetime

import pytest
from asyncua import ua
from asyncua.common.structures104 import new_enum, new_struct
from asyncua.common.structures104 import new_struct_field as member

from tests.support.commands import EXAMPLES
from tests.support.plant import chain
from tests.support.plc import Fires, failure, node, opcua, result, values

READ, WRITE = "opcua.read", "opcua.write"


@pytest.fixture
async def server(plant, node_opcua):
    await plant.apply(opcua(node_opcua.opc_port))
    return node_opcua


@pytest.fixture
async def other_server(plant, asyncua_server):
    await plant.apply(opcua(asyncua_server.port))
    return asyncua_server


async def test_the_machine_example(plant, node_opcua, modbus_device):
    tags = {"Force": {"type": "Double", "value": 12.5}}
    node_opcua.do("add", tags | {"OilTemperature": {"type": "Float", "value": 61.2}})
    text = (EXAMPLES / "machine.yaml").read_text()
    text = text.replace("port: 5020", f"port: {modbus_device.port}")
    await plant.apply(text.replace(":4840", f":{node_opcua.opc_port}"))
    assert (await plant.run({"setpoint": -7}, "set-chiller")).status == "completed"
    assert (modbus_device.requests[0][:3], modbus_device.writes) == ((1, 6, 10), [0xFFF9])
    read = (await plant.run(None, "read-press")).result
    assert values(read) == {"force": 12.5, "oil": 61.2}
    assert read["force"]["quality"] == "Good"
    for moment in ("sourceTimestamp", "serverTimestamp"):
        assert abs((datetime.now(UTC) - datetime.fromisoformat(read["force"][moment])).days) <= 1


async def test_each_tag_has_its_own_quality(plant, server):
    server.do("add", {name: {"type": "Double", "value": 5} for name in ("Ok", "Bad", "Odd", "Nan")})
    server.do("set", "Bad", [5], "BadSensorFailure")
    server.do("set", "Odd", [6], "UncertainSensorNotAccurate")
    server.do("set", "Nan", ["NaN"])
    names = ["Ok", "Bad", "Odd", "Nan", "Missing"]
    tags = ", ".join(f"{name}: 'nsu=urn:press;s={name}'" for name in names)
    read = await result(plant, READ, f"scale: 2, tags: {{{tags}, Other: 'nsu=urn:other;s=Ok'}}")
    assert [(one["value"], one["quality"]) for one in read.values()] == [
        (10, "Good"),
        (None, "BadSensorFailure"),
        (12, "UncertainSensorNotAccurate"),
        (None, "BadNotFinite"),
        (None, "BadNodeIdUnknown"),
        (None, "BadNodeIdUnknown"),
    ]
    assert "ns=2;s=Missing (BadNodeIdUnknown)" in await failure(
        plant, READ, "address: ns=2;s=Missing"
    )


async def test_more_tags_than_the_server_gives_in_one_read(plant, server):
    server.do("add", {f"M{n}": {"type": "Int32", "value": n, "folder": "Many"} for n in range(600)})
    tags = ", ".join(f"t{n}: ns=2;s=M{n}" for n in range(600))
    assert list(values(await result(plant, READ, f"tags: {{{tags}}}")).values()) == [*range(600)]


async def test_a_write_has_the_nodes_type_and_no_timestamp(plant, server):
    server.do("add", {"I": {"type": "Int16", "value": 0}, "F": {"type": "Float", "value": 0}})
    await result(plant, WRITE, "address: ns=2;s=I, scale: 0.1", 21.3)
    await result(plant, WRITE, "address: ns=2;s=F", 7)
    assert "does not fit int16" in await failure(plant, WRITE, "address: ns=2;s=I", 40000)
    assert "does not fit float32" in await failure(plant, WRITE, "address: ns=2;s=F", 1e39)
    assert server.do("writes", "I") == [{"value": 213, "type": "Int16", "stamped": False}]
    assert server.do("writes", "F") == [{"value": 7, "type": "Float", "stamped": False}]


async def test_a_write_that_the_server_refuses(plant, server):
    server.do("add", {"Fixed": {"type": "Int16", "value": 0, "readOnly": True}})
    error = await failure(plant, WRITE, "address: ns=2;s=Fixed", 1)
    assert "was refused: ns=2;s=Fixed: BadNotWritable" in error
    assert "BadNodeIdUnknown" in await failure(plant, WRITE, "address: ns=2;s=Missing", 1)


@pytest.mark.parametrize(
    ("kind", "first", "value"),
    [
        ("Boolean", False, True),
        ("UInt64", 0, 2**64 - 1),
        ("String", "", "A7 [red] é"),
        ("Float", [0.0], [1.1, 2.2]),
        ("ByteString", b"", {"$base64": "/wA="}),
        ("DateTime", datetime.now(UTC), "2027-01-02T03:04:05.000000Z"),
        ("LocalizedText", ua.LocalizedText(""), "Presse"),
    ],
)
async def test_each_type_is_written_and_read(plant, other_server, kind, first, value):
    other_server.add(kind, first, ua.VariantType[kind])
    await result(plant, WRITE, f"address: ns=2;s={kind}", value)
    assert (await result(plant, READ, f"address: ns=2;s={kind}"))["value"] == value


async def test_structures_and_padded_text(plant, other_server):
    other_server.add("Range", ua.Range(1.5, float("inf")))
    other_server.add("Padded", "A7\0\0")
    other_server.add(
        "Custom", ua.ExtensionObject(ua.NodeId(5001, 2), b"\xff\0"), None, ua.NodeId(22)
    )
    tags = "{range: ns=2;s=Range, padded: ns=2;s=Padded, custom: ns=2;s=Custom}"
    assert values(await result(plant, READ, f"tags: {tags}")) == {
        "range": {"Low": 1.5, "High": None},
        "padded": "A7",
        "custom": {"undecoded": True, "typeId": "ns=2;i=5001", "body": {"$base64": "/wA="}},
    }


async def test_a_servers_own_structure_is_an_object(plant, other_server):
    server, types = other_server.server, ua.VariantType

    async def define():
        mode = await new_enum(server, 2, "Mode", ["Off", "Auto"])
        axis, _ = await new_struct(server, 2, "Axis", [member("Position", types.Float)])
        members = [
            member("Name", types.String),
            member("Mode", mode),
            member("Axes", axis, array=True),
            member("Hours", types.UInt16, optional=True),
            member("Starts", types.UInt16, optional=True),
        ]
        robot, _ = await new_struct(server, 2, "Robot", members)
        return robot.nodeid, (await robot.read_data_type_definition()).DefaultEncodingId

    datatype, encoding = other_server.run(define())
    body = struct.pack("<Ii2siiffH", 0b10, 2, b"R1", 1, 2, 1.1, 2.2, 9)
    for name, data in (("Robot1", body), ("Robot2", body + b"\0")):
        other_server.add(name, ua.ExtensionObject(encoding, data), None, datatype)
    read = values(await result(plant, READ, "tags: {fits: ns=2;s=Robot1, not: ns=2;s=Robot2}"))
    axes = [{"Position": 1.1}, {"Position": 2.2}]
    assert read["fits"] == {"Name": "R1", "Mode": 1, "Axes": axes, "Hours": None, "Starts": 9}
    assert read["not"]["undecoded"] is True
    await plant.apply(chain(trigger=node("opcua.trigger", "address: ns=2;s=Robot1")))
    assert (await Fires(plant).until(lambda fired: fired[-1]))[-1]["value"] == read["fits"]
