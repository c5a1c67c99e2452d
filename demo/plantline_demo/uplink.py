"""The link to head office. It fails on cue, so that a buffer fills and drains."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from itertools import chain, repeat

from plantline_demo.loopback import HOST, free_port, meanwhile

_FIRST_UP, _UP, _DOWN = 15, 90, 20


@asynccontextmanager
async def uplink(target: int) -> AsyncIterator[int]:
    """Gives a port that leads to `target` while the link is up."""
    port = free_port()
    async with meanwhile(_come_and_go(port, target)):
        yield port


async def _come_and_go(port: int, target: int) -> None:
    ends: list[asyncio.StreamWriter] = []

    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection(HOST, target)
        ends.extend((writer, far_writer))
        await asyncio.gather(_carry(reader, far_writer), _carry(far_reader, writer))

    for seconds in chain([_FIRST_UP], repeat(_UP)):
        try:
            with closing(await asyncio.start_server(join, HOST, port)):
                await asyncio.sleep(seconds)
        finally:
            while ends:
                ends.pop().close()
        await asyncio.sleep(_DOWN)


async def _carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with closing(sink), suppress(OSError):
        while (data := await source.read(65536)) and not sink.is_closing():
            sink.write(data)
