"""A mock of a broker's front door, since librdkafka's mock has neither TLS nor SASL."""

import asyncio
import struct
from contextlib import closing, suppress

from tests.support.servers import HOST

HANDSHAKE, VERSIONS, AUTHENTICATE = 17, 18, 36
AUTHENTICATION_FAILED = 58


async def open_gate(port, broker_port, tls, username, password):
    """A server that wants a SASL PLAIN login, and then passes requests on to the broker."""
    login = f"\0{username}\0{password}".encode()

    async def serve(reader, writer):
        from_broker, to_broker = await asyncio.open_connection(HOST, broker_port)
        admitted = False
        with closing(writer), closing(to_broker), suppress(EOFError, OSError):
            while True:
                request = await _read(reader)
                (kind, version), correlation = struct.unpack_from(">hh", request), request[4:8]
                if kind == HANDSHAKE:
                    answer = correlation + struct.pack(">hih", 0, 1, 5) + b"PLAIN"
                elif kind == AUTHENTICATE:
                    admitted = request.endswith(login)
                    error = 0 if admitted else AUTHENTICATION_FAILED
                    answer = correlation + struct.pack(">hh5si", error, 5, b"wrong", 0)
                    answer += bytes(8 * version)
                elif admitted or kind == VERSIONS:
                    _write(to_broker, request)
                    answer = await _read(from_broker)
                    answer = _with_sasl(answer) if kind == VERSIONS else answer
                else:
                    return
                _write(writer, answer)

    return await asyncio.start_server(serve, HOST, port, ssl=tls)


def _with_sasl(versions):
    count = int.from_bytes(versions[6:10])
    more = struct.pack(">i6h", count + 2, HANDSHAKE, 1, 1, AUTHENTICATE, 0, 1)
    return versions[:6] + more + versions[10:]


async def _read(reader):
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))


def _write(writer, frame):
    writer.write(len(frame).to_bytes(4) + frame)
