"""Three simulated presses that publish each stroke to an embedded MQTT broker."""

import asyncio
import json
import logging
import math
import random
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count

import aiomqtt
from amqtt.broker import Broker

from plantline_demo.loopback import HOST, free_port, meanwhile

_PRESSES = ("press1", "press2", "press3")
_CYCLE = 120
_IDLE = range(20, 70)
"""The strokes of each cycle that the last press sits out, so that its topics go stale."""


@asynccontextmanager
async def presses() -> AsyncIterator[int]:
    """Gives the broker's port."""
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="amqtt")
    port = free_port()
    broker = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {}},
        }
    )
    await broker.start()
    try:
        async with meanwhile(_press(port)):
            yield port
    finally:
        await broker.shutdown()


async def _press(port: int) -> None:
    noise = random.Random(1)
    async with aiomqtt.Client(HOST, port) as client:
        for stroke in count():
            for number, press in enumerate(_PRESSES):
                await asyncio.sleep(1 / len(_PRESSES))
                if press == _PRESSES[-1] and stroke % _CYCLE in _IDLE:
                    continue
                force = 410 + 25 * math.sin(stroke / 8 + 2 * number) + noise.gauss(0, 3)
                reading = json.dumps({"force": round(force, 1), "strokes": 18_000 + stroke})
                await client.publish(f"line1/{press}/stroke", reading, qos=1)
