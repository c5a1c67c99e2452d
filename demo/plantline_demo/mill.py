"""OP10, a simulated milling machine with an OPC UA server. Its tool wears with each part."""

import asyncio
import logging
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from itertools import count
from typing import Any

from asyncua import ua
from asyncua.server.server import Server
from asyncua.ua.status_codes import StatusCodes

from plantline_demo.loopback import HOST, free_port, meanwhile

_PART_SECONDS = 0.4
_TOOL_LIFE = 150
_FIRST_PART = 4300
"""Late in a tool's life, so that the first is soon worn."""
_DROPOUT_EVERY = 29
"""Every so many parts the vibration sensor drops out, which fails a run."""


@asynccontextmanager
async def mill() -> AsyncIterator[int]:
    """Gives the server's port."""
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)
    server, port, noise = Server(), free_port(), random.Random(1)
    await server.init()
    server.set_endpoint(f"opc.tcp://{HOST}:{port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    index = await server.register_namespace("urn:plantline:demo")
    machine = await server.nodes.objects.add_object(f"ns={index};s=OP10", f"{index}:OP10")
    tags = {
        name: await machine.add_variable(f"ns={index};s=OP10.{name}", f"{index}:{name}", value)
        for name, value in _measure(_FIRST_PART, noise).items()
    }
    async with server, meanwhile(_machine_parts(server, tags, noise)):
        yield port


def _measure(part: int, noise: random.Random) -> dict[str, float]:
    """The count comes last, so that whoever it wakes reads this part's values."""
    tool, made = divmod(part, _TOOL_LIFE)
    wear = made / _TOOL_LIFE
    return {
        "Vibration": round(2 + 1.2 * wear + 2.2 * wear**6 + noise.gauss(0, 0.12), 2),
        "Temperature": round(58 + 16 * wear + noise.gauss(0, 0.25), 1),
        "Tool": tool,
        "PartCount": part,
    }


async def _machine_parts(server: Server, tags: dict[str, Any], noise: random.Random) -> None:
    for part in count(_FIRST_PART + 1):
        await asyncio.sleep(_PART_SECONDS)
        for name, value in _measure(part, noise).items():
            failed = name == "Vibration" and (part - _FIRST_PART) % _DROPOUT_EVERY == 5
            status: Any = StatusCodes.BadSensorFailure if failed else StatusCodes.Good
            now: Any = datetime.now(UTC)
            data = ua.DataValue(ua.Variant(value), ua.StatusCode(status), now)
            await server.write_attribute_value(tags[name].nodeid, data)
