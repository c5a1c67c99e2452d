"""Against python-snap7's own server: there is no independent one."""

import struct

import pytest

from plantline_engine.model import calls
from tests.support.plc import failure, result, s7, values
from tests.support.servers import free_port

READ, WRITE = "s7.read", "s7.write"


@pytest.fixture
async def device(plant, s7_device):
    await plant.apply(s7(s7_device.port))
    return s7_device


@pytest.mark.parametrize(
    ("tag", "value", "data"),
    [
        ("address: DB1.DBB4", 200, "c8"),
        ("address: DB1.DBB4:sint", -2, "fe"),
        ("address: DB1.DBW4:INT", -2, "fffe"),
        ("address: '%DB1.DBW4', datatype: word, scale: 0.1", 25.7, "0101"),
        ("address: db1.dbd4:real", 71.2, "428e6666"),
        ("address: DB1.DBD4:dint", -70000, "fffeee90"),
        ("address: DB1.DBX4.0:lreal", 0.1, "3fb999999999999a"),
        ("address: DB1.DBB4:ulint", 2**64 - 1, "ff" * 8),
        ("address: DB1.DBB3:string, length: 8", "A7", "024137"),
    ],
)
async def test_each_type_is_written_and_read(plant, device, tag, value, data):
    memory = device.memory["DB"]
    memory[3] = 8
    await result(plant, WRITE, tag, value)
    assert memory[:16].hex() == f"00000008{data}".ljust(32, "0")
    assert await result(plant, READ, tag) == {"value": value, "quality": "Good"}


async def test_flags_inputs_and_outputs_in_english_and_german(plant, device):
    device.memory["MK"][10:12] = b"\x01\x02"
    device.memory["PE"][0], device.memory["PA"][4] = 0b10, 0b1000_0000
    read = await result(plant, READ, "tags: {m: MW10:int, i: I0.1, e: E0.0, q: Q4.7, a: AB4}")
    assert values(read) == {"m": 258, "i": True, "e": False, "q": True, "a": 128}


async def test_a_bit_is_sent_as_a_bit_so_that_its_neighbours_are_left_alone(plant, device):
    await result(plant, WRITE, "address: DB1.DBX2.3", True)
    assert device.writes == [{"bits": True, "at": 2 * 8 + 3, "data": b"\x01"}]


async def test_many_tags_take_few_requests_and_a_wrong_one_spoils_no_other(plant, device):
    device.memory["DB"][:] = struct.pack(">250f", *range(250))
    tags = ", ".join(f"t{n}: DB1.DBD{4 * n}" for n in range(251))
    read = await result(plant, READ, f"datatype: real, tags: {{{tags}, far: DB9.DBD0}}")
    assert list(values(read).values()) == [*range(250), None, None]
    assert read["t250"]["quality"] == read["far"]["quality"] == "BadIllegalAddress"
    blocks = [(start, count) for area, start, count in device.reads if area == "DB"]
    assert blocks[:2] == [(0, 460), (460, 460)]


async def test_refusals_name_the_address(plant, device):
    assert "cannot read DB9.DBB0 (BadIllegalAddress)" in await failure(
        plant, READ, "address: DB9.DBB0"
    )
    assert "was refused: DB9.DBB0" in await failure(plant, WRITE, "address: DB9.DBB0", 1)
    assert "does not fit uint8 (0 to 255)" in await failure(plant, WRITE, "address: MB0", 256)
    assert device.writes == []


async def test_a_connection_test(plant, s7_device):
    assert (await plant.ask(calls.TryConnection(s7(s7_device.port)))).ok
    assert "Connection refused" in (await plant.ask(calls.TryConnection(s7(free_port())))).error
