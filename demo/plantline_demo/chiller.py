"""A simulated coolant chiller on Modbus TCP."""

import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from plantline_demo.loopback import HOST, free_port

_GLITCH_EVERY = 40
_OPEN_CIRCUIT = 0x7FFF
"""What the supply probe reads for a second now and then. Its schema rejects that."""


@asynccontextmanager
async def chiller() -> AsyncIterator[int]:
    """Gives the device's port."""
    port, began = free_port(), time.monotonic()

    async def measure(*request: object) -> None:
        seconds, registers = time.monotonic() - began, request[4]
        assert isinstance(registers, list)
        supply = round(70 + 12 * math.sin(seconds / 7))
        registers[0] = _OPEN_CIRCUIT if int(seconds) % _GLITCH_EVERY == 8 else supply
        registers[1:3] = supply + round(48 + 6 * math.sin(seconds / 3)), 310 + int(seconds) % 7

    holding = SimData(0, count=3, values=0, datatype=DataType.REGISTERS)
    server = ModbusTcpServer(SimDevice(1, [holding], action=measure), address=(HOST, port))
    await server.serve_forever(background=True)
    try:
        yield port
    finally:
        await server.shutdown()
