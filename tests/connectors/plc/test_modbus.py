"""Against pymodbus's server, with mbpoll as the independent check of what is on the wire."""

import asyncio
import re
import subprocess

import pytest
from pymodbus import FramerType

from plantline_engine.model import calls
from tests.support.controllers import ModbusDevice, serial_cable
from tests.support.plant import chain
from tests.support.plc import (
    Fires,
    connection,
    failure,
    modbus,
    node,
    result,
    trigger_is,
    values,
)
from tests.support.servers import free_port, program
from tests.support.waiting import eventually

READ, WRITE = "modbus.read", "modbus.write"


@pytest.fixture
async def device(plant, modbus_device):
    await plant.apply(modbus(modbus_device.port))
    return modbus_device


def mbpoll(device, options, *written):
    command = [program("mbpoll"), "-p", str(device.port), "-0", "-1", "-o", "10", *options.split()]
    done = subprocess.run([*command, "127.0.0.1", "--", *written], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return re.findall(r"^\[\d+\]:\s+(\S+)", done.stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("settings", "value", "words"),
    [
        ("datatype: int16", -2, "FFFE"),
        ("datatype: uint16, order: BADC", 0x1234, "3412"),
        ("datatype: int16, scale: 0.1, offset: -40", 21.3, "0265"),
        ("datatype: float32", 71.2, "428E 6666"),
        ("datatype: uint32", 0x01020304, "0102 0304"),
        ("datatype: uint32, order: CDAB", 0x01020304, "0304 0102"),
        ("datatype: uint32, order: BADC", 0x01020304, "0201 0403"),
        ("datatype: dint, order: dcba", 0x01020304, "0403 0201"),
        ("datatype: uint64, order: CDAB", 0xF102030405060709, "0709 0506 0304 F102"),
        ("datatype: int64", -(2**62) - 1, "BFFF FFFF FFFF FFFF"),
        ("datatype: float64", 0.1, "3FB9 9999 9999 999A"),
        ("datatype: string, length: 5, order: CDAB", "A7é", "4137 E900 0000"),
        ("datatype: string, length: 4, order: BADC", "ABC", "4241 0043"),
        ("datatype: int16, count: 3", [1, -1, 2], "0001 FFFF 0002"),
    ],
)
async def test_each_type_and_order_as_mbpoll_sees_it(plant, device, settings, value, words):
    tag = f"table: holding, address: 10, {settings}"
    assert await result(plant, WRITE, tag, value) == value
    seen = mbpoll(device, f"-r 10 -c {len(words.split())} -t 4:hex")
    assert [word.removeprefix("0x") for word in seen] == words.split()
    assert await result(plant, READ, tag) == {"value": value, "quality": "Good"}


async def test_what_mbpoll_writes_is_read(plant, device):
    mbpoll(device, "-r 0 -t 4:float -B", "71.2")
    mbpoll(device, "-r 2 -t 4:float", "-6.5")
    mbpoll(device, "-r 1 -t 0", "1")
    tags = "{big: holding:0, little: {address: modicon:40003, order: CDAB}}"
    read = await result(plant, READ, f"datatype: float32, unit: °C, tags: {tags}")
    assert read["big"] == {"value": 71.2, "quality": "Good", "unit": "°C"}
    assert read["little"]["value"] == -6.5
    assert (await result(plant, READ, "address: modicon:00002"))["value"] is True


async def test_all_four_tables(plant, device):
    device.set("input", 5, [0b1000])
    device.set("holding", 5, [9])
    tags = "{c: coil:4, d: discrete:5, i: input:5, h: holding:5, b: input:5.3, o: input:5.2}"
    read = values(await result(plant, READ, f"tags: {tags}"))
    assert read == {"c": True, "d": False, "i": 8, "h": 9, "b": True, "o": False}
    assert sorted(function for _, function, _, _ in device.requests) == [1, 2, 3, 4]


async def test_coils_and_single_bits_are_written_without_their_neighbours(plant, device):
    await result(plant, WRITE, "address: coil:0", False)
    await result(plant, WRITE, "address: coil:2, count: 2", [False, True])
    assert mbpoll(device, "-r 0 -c 5 -t 0") == ["0", "0", "0", "1", "1"]
    mbpoll(device, "-r 7", "6")
    await result(plant, WRITE, "address: holding:7.8", True)
    await result(plant, WRITE, "address: holding:7.1", False)
    assert mbpoll(device, "-r 7") == ["260"]


async def test_a_device_that_lacks_single_writes(plant, modbus_device):
    await plant.apply(modbus(modbus_device.port, multiple_writes=True))
    await result(plant, WRITE, "address: holding:0", 1)
    assert [function for _, function, _, _ in modbus_device.requests] == [16]


@pytest.mark.parametrize("way", ["serial", "converter"])
async def test_rtu(plant, way):
    with serial_cable() as (ours, theirs):
        device = ModbusDevice(serial=theirs if way == "serial" else None, framer=FramerType.RTU)
        with device:
            on_serial = connection("modbus", serial=ours, parity="none")
            await plant.apply(on_serial if way == "serial" else modbus(device.port, framing="rtu"))
            await result(plant, WRITE, "address: holding:3, datatype: float32, unit_id: 2", 6.5)
            tags = "{one: holding:3, two: {address: holding:3, unit_id: 2}}"
            read = await result(plant, READ, f"datatype: float32, tags: {tags}")
            assert values(read) == {"one": 0, "two": 6.5}
            if way == "serial":
                second = await plant.ask(calls.TryConnection(on_serial))
                assert "a running connection or another program has it" in second.error


async def test_a_long_poll_is_split_between_values_and_gaps_are_bridged_if_allowed(plant, device):
    tags = ", ".join(f"t{n}: holding:{n}" for n in [*range(0, 140, 2), 145])
    await result(plant, READ, f"datatype: float32, tags: {{{tags}}}")
    assert [request[2:] for request in device.requests] == [(0, 124), (124, 16), (145, 2)]
    device.requests.clear()
    await plant.apply(modbus(device.port, max_gap=5, max_registers=101))
    await plant.run()
    assert [request[2:] for request in device.requests] == [(0, 100), (100, 47)]


async def test_a_wrong_address_or_a_nan_spoils_no_neighbour(plant, device):
    device.set("holding", 396, [0x7FC0, 0, 5, 6])
    tags = "{nan: {address: holding:396, datatype: real}, a: holding:398, b: holding:399"
    read = await result(plant, READ, f"tags: {tags}, c: holding:400, d: holding:401}}")
    assert values(read) == {"nan": None, "a": 5, "b": 6, "c": None, "d": None}
    assert (read["nan"]["quality"], read["d"]["quality"]) == ("BadNotFinite", "BadIllegalAddress")
    error = await failure(plant, READ, "address: modicon:41000")
    assert "cannot read holding:999 (BadIllegalAddress)" in error


async def test_a_write_that_the_device_refuses(plant, device):
    error = await failure(plant, WRITE, "address: holding:999", 1)
    assert re.search(r"was refused: unit 1 at .*holding:999: illegal data address", error)


@pytest.mark.parametrize(
    ("value", "why"),
    [
        (12.1, "12.1 is above the maximum of 12"),
        (-5, "-5 is below the minimum of 4"),
        (6.5, "6.5 is not a whole number"),
        ("7", '"7" is not a number'),
        (True, "true is not a number"),
        (None, "null or missing"),
    ],
)
async def test_a_value_out_of_bounds_is_never_sent(plant, device, value, why):
    error = await failure(plant, WRITE, "address: holding:0, minimum: 4, maximum: 12", value)
    assert "nothing was written to holding:0" in error
    assert why in error
    assert device.requests == []


@pytest.mark.parametrize("framer", [FramerType.SOCKET, FramerType.RTU])
async def test_a_late_answer_answers_no_later_request(plant, framer):
    with ModbusDevice(framer=framer) as device:
        framing = "rtu" if framer == FramerType.RTU else "tcp"
        await plant.apply(modbus(device.port, timeout="1s", framing=framing))
        device.set("holding", 0, [111, 222])

        async def late_for_the_first(address):  # until the next request is waiting for its own
            await eventually(lambda: len(device.requests) > 1)
            await asyncio.sleep(0.1 * address)

        device.before_answer = late_for_the_first
        assert "BadNoAnswer" in await failure(plant, READ, "address: holding:0")
        await plant.apply(chain(node(READ, "address: holding:1, retry: {attempts: 9, delay: 1s}")))
        assert (await plant.run()).result["value"] == 222


@pytest.mark.parametrize(
    "garble",
    [
        lambda frame: b"\0\0" + frame[2:],
        lambda frame: frame[:6] + b"\x02" + frame[7:],
        lambda frame: frame[:7] + b"\x04" + frame[8:],
        lambda frame: frame[:4] + b"\x00\x07\x01\x03\x04\x00\x01\x00\x02",
    ],
    ids=["transaction", "unit", "function", "length"],
)
async def test_an_answer_that_does_not_match_is_no_reading(plant, modbus_device, garble):
    await plant.apply(modbus(modbus_device.port, timeout="500ms"))
    modbus_device.garble = garble
    assert "BadNoAnswer" in await failure(plant, READ, "address: holding:0")


async def test_a_silent_unit_is_bad_and_rested_while_the_others_are_polled(plant, modbus_device):
    tags = "{silent: {address: holding:0, unit_id: 0x63}, fine: holding:0}"
    polling = chain(trigger=node("modbus.trigger", f"interval: 20ms, tags: {tags}"))
    await plant.apply(modbus(modbus_device.port, timeout="1s"), polling)
    last = (await Fires(plant).until(lambda results: len(results) > 20))[-1]
    assert (last["fine"]["quality"], last["silent"]["quality"]) == ("Good", "BadNoAnswer")
    units = [unit for unit, *_ in modbus_device.requests]
    assert 0 < units.count(99) < units.count(1) / 3
    assert (await trigger_is(plant, "up")).error is None


async def test_an_unanswered_write_is_unknown_and_is_not_sent_again(plant, modbus_device):
    await plant.apply(modbus(modbus_device.port, timeout="500ms"))
    modbus_device.garble = lambda _: b""
    error = await failure(plant, WRITE, "address: holding:0, retry: {delay: 10ms}", 5)
    assert "outcome is unknown" in error
    modbus_device.garble = None
    await result(plant, WRITE, "address: holding:0", 6)
    assert modbus_device.writes == [5, 6]


async def test_polling_on_change(plant, device):
    polling = node("modbus.trigger", "interval: 10ms, on_change: true, address: holding:0")
    await plant.apply(chain(trigger=polling))
    await eventually(lambda: len(device.requests) > 5)
    device.set("holding", 0, [7])
    assert await Fires(plant).up_to(7) == [0, 7]


async def test_a_connection_test_names_what_is_wrong(plant, modbus_device):
    async def error_of(text):
        return (await plant.ask(calls.TryConnection(text))).error

    assert await error_of(modbus(modbus_device.port)) is None
    assert "unit 9 at" in await error_of(modbus(modbus_device.port, unit=9, timeout="200ms"))
    assert "Connection refused" in await error_of(modbus(free_port()))
    missing = plant.workspace.folder / "ttyUSB9"
    assert "No such file" in await error_of(connection("modbus", serial=missing))
