"""The OPC UA servers take seconds to start, so all tests share them."""

import os

import pytest

from benchmarks.harness.controllers import NodeOpcUa
from tests.support.servers import HarnessError


@pytest.fixture(scope="session")
def node_opcua(tmp_path_factory):
    try:
        server = NodeOpcUa(tmp_path_factory.mktemp("node-opcua"))
    except HarnessError as missing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(missing))
    server.start()
    yield server
    server.kill()


@pytest.fixture(scope="session")
def asyncua_server():
    from tests.support.controllers import AsyncuaServer

    with AsyncuaServer() as server:
        yield server


@pytest.fixture
def modbus_device():
    from tests.support.controllers import ModbusDevice

    with ModbusDevice() as device:
        yield device


@pytest.fixture
def s7_device():
    from tests.support.controllers import S7Device

    with S7Device() as device:
        yield device
