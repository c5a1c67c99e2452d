"""A write goes only while it is wanted, only within its limits, and never twice."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from asyncua import ua
from asyncua.server.uaprocessor import UaProcessor
from asyncua.ua.ua_binary import uatcp_to_binary

from plantline_engine.model import calls
from plantline_engine.runtime import clock
from tests.support.plant import chain, problems
from tests.support.plc import failure, modbus, node, opcua, result, s7
from tests.support.servers import free_port
from tests.support.waiting import eventually

ADDRESSES = {"modbus": "holding:0", "s7": "DB1.DBW0:int", "opcua": "ns=2;s=I"}


class Device:
    """One 16-bit integer in a real server, behind the connection `plc`."""

    def __init__(self, plant, kind, writes):
        self.plant, self.kind, self.writes = plant, kind, writes
        self.write, self.address = f"{kind}.write", f'address: "{ADDRESSES[kind]}"'

    @property
    def client(self):
        return self.plant.engine.link("plc").client

    @asynccontextmanager
    async def busy(self):
        """Keeps a write waiting as a slow request would. It gives whether one is waiting."""
        client = self.client
        if self.kind == "opcua":
            turn, type_of = asyncio.Lock(), client._type_of

            async def slowly(tag):
                async with turn:
                    return await type_of(tag)

            client._types.clear()
            client._type_of = slowly
        else:
            turn = client._turn
        async with turn:
            yield lambda: turn._waiters


@pytest.fixture
def servers(request):
    """Starts a protocol's server, and gives its connection and what has been written to it."""

    def start(kind):
        if kind == "modbus":
            server = request.getfixturevalue("modbus_device")
            return modbus(server.port), lambda: server.writes
        if kind == "s7":
            server = request.getfixturevalue("s7_device")
            text = s7(server.port, timeout="15s")  # so that no heartbeat is taken for the write
            return text, lambda: [int.from_bytes(one["data"]) for one in server.writes]
        server = request.getfixturevalue("node_opcua")
        server.do("add", {"I": {"type": "Int16", "value": 0}})
        return opcua(server.opc_port), lambda: [one["value"] for one in server.do("writes", "I")]

    return start


@pytest.fixture(params=ADDRESSES)
def peer(request, servers):
    return request.param, *servers(request.param)


@pytest.fixture
async def device(plant, peer):
    kind, connection, writes = peer
    await plant.apply(connection)
    return Device(plant, kind, writes)


@pytest.mark.parametrize("fate", ["expired", "discarded"])
async def test_a_waiting_write_is_held_back(plant, device, fate, monkeypatch):
    await result(plant, device.write, device.address, 1)
    client = device.client
    async with device.busy() as waiting:
        run = await plant.fire(2)
        await eventually(waiting)
        if fate == "expired":
            now = clock.now
            monkeypatch.setattr(clock, "now", lambda: now() + 31 * clock.SECOND)
        else:
            await plant.estop("outputs")
    if fate == "discarded":
        await plant.until(calls.ListBuffers(), lambda found: found[0].state == "held")
        await read_behind_it(plant, device)
        await plant.ask(calls.Resume("all clear"))
    assert fate in (await plant.reaches(run, "failed")).run.error
    assert (await plant.run(3)).status == "completed"
    assert device.writes() == [1, 3]
    assert device.client is client


async def read_behind_it(plant, device):
    """A read takes its turn after the write, so by its end the write has had its own."""
    await plant.apply(chain(node(f"{device.kind}.read", device.address), name="look"))
    assert (await plant.run(pipeline="look")).status == "completed"


async def test_the_limits_hold_for_the_rounded_value(plant, device):
    limited = f"{device.address}, scale: 10, minimum: 12, maximum: 255"
    error = await failure(plant, device.write, limited, 255)
    assert "255 would be rounded to 260, which is above the maximum of 255" in error
    error = await failure(plant, device.write, limited, 13)
    assert "13 would be rounded to 10, which is below the minimum of 12" in error
    await result(plant, device.write, limited, 254)
    await result(plant, device.write, f"{device.address}, scale: 0.1, maximum: 0.3", 0.3)
    assert device.writes() == [25, 3]


def test_a_constant_that_rounds_past_a_limit_is_found_by_validation():
    write = node("modbus.write", "address: holding:0, scale: 10, maximum: 255, value: 255")
    assert "rounded to 260" in problems(f"{modbus(502)}---\n{chain(write)}")[0]


async def test_a_waiting_write_keeps_its_own_tag_and_limits(plant, node_opcua):
    node_opcua.do("add", {"I": {"type": "Int16", "value": 0}})

    def writing(settings):
        return chain(node("opcua.write", f"address: ns=2;s=I, {settings}"))

    await plant.apply(opcua(free_port()), writing("scale: 10, maximum: 255"))
    run = await plant.fire(255)
    await plant.reaches(run, "waiting")
    await plant.apply(opcua(node_opcua.opc_port), writing("scale: 1"))
    assert "rounded to 260" in (await plant.reaches(run, "failed")).run.error
    assert node_opcua.do("writes", "I") == []


def status(name):
    return ua.StatusCode(getattr(ua.StatusCodes, name))


@pytest.mark.parametrize(
    ("way", "name", "said", "times"),
    [
        ("transport", "BadSecurityChecksFailed", "outcome is unknown", 1),
        ("transport", "BadRequestTooLarge", "outcome is unknown", 1),
        ("fault", "BadUnexpectedError", "outcome is unknown", 1),
        ("fault", "BadUserAccessDenied", "was refused", 2),
        ("result", "BadInternalError", "outcome is unknown", 1),
        ("result", "BadOutOfRange", "was refused", 2),
        ("nothing", "Good", "outcome is unknown", 1),
    ],
)
async def test_only_a_proven_refusal_is_retried(
    plant, asyncua_server, monkeypatch, way, name, said, times
):
    """The server is real, but its answer to a write is replaced by a mock."""
    respond, writes = UaProcessor.send_response, []

    def answer(self, handle, header, response, *rest):
        if isinstance(response, ua.WriteResponse):
            writes.append(response)
            if way == "transport":
                error = ua.ErrorMessage(status(name), "")
                return self._transport.write(uatcp_to_binary(ua.MessageType.Error, error))
            if way == "fault":
                response = ua.ServiceFault()
                response.ResponseHeader.ServiceResult = status(name)
            else:
                response.Results = [status(name)] if way == "result" else []
        return respond(self, handle, header, response, *rest)

    monkeypatch.setattr(UaProcessor, "send_response", answer)
    asyncua_server.add(tag := f"{way}{name}", 0, ua.VariantType.Int16)
    await plant.apply(opcua(asyncua_server.port))
    retried = f"address: ns=2;s={tag}, retry: {{attempts: 2, delay: 10ms}}"
    assert said in await failure(plant, "opcua.write", retried, 1)
    assert len(writes) == times
