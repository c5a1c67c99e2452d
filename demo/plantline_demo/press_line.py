"""Three simulated presses that publish each stroke to an embedded broker."""

import asyncio
import json
import logging
import random
import socket
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count

import aiomqtt
from amqtt.broker import Broker

HOST = "127.0.0.1"
PRESSES = ("press1", "press2", "press3")
_STROKE_SECONDS = 0.2
_TOOL_LIFE = 60
_DROPOUT_EVERY = 13
"""Every so many strokes a vibration sensor drops out, which fails a run."""


@asynccontextmanager
async def press_line() -> AsyncIterator[int]:
    """Gives the broker's port."""
    logging.getLogger("amqtt").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="amqtt")
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    broker = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {}},
        }
    )
    await broker.start()
    pressing = asyncio.create_task(_press(port))
    try:
        yield port
    finally:
        pressing.cancel()
        await asyncio.wait([pressing])
        await broker.shutdown()


async def _press(port: int) -> None:
    noise = random.Random(1)
    async with aiomqtt.Client(HOST, port) as client:
        for stroke in count(1):
            press = PRESSES[stroke % len(PRESSES)]
            wear = (stroke // len(PRESSES) + 25 * PRESSES.index(press)) % _TOOL_LIFE / _TOOL_LIFE
            vibration = round(2 + 3.2 * wear + noise.gauss(0, 0.2), 2)
            reading = {
                "press": press,
                "part": f"A{stroke}",
                "temperature": round(62 + 14 * wear + noise.gauss(0, 0.5), 1),
                "vibration": vibration if stroke % _DROPOUT_EVERY else None,
            }
            await client.publish(f"plant/line1/{press}/stroke", json.dumps(reading), qos=1)
            await asyncio.sleep(_STROKE_SECONDS)
