"""Serves the calls and the event stream on the workspace's socket."""

import asyncio
import logging
import os
import pkgutil
import socket
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Any

import msgspec
from aiohttp import web

from plantline_engine.api import routes
from plantline_engine.insight.metrics import Meter
from plantline_engine.insight.status import engine_status
from plantline_engine.model.calls import Call, EmergencyStop, Failure, path_of
from plantline_engine.model.errors import BadInput, Forbidden, NotNow, PlantlineError
from plantline_engine.model.limits import PAYLOAD_BYTES
from plantline_engine.model.status import Pulse
from plantline_engine.runtime.engine import Engine
from plantline_engine.workspace import login_of
from plantline_storage.database import StorageError

log = logging.getLogger(__name__)

PULSE_GAP, HEARTBEAT = 0.25, 2.0
_LARGEST_REQUEST = 4 * PAYLOAD_BYTES


class Server:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._meter = engine, Meter(engine.journal)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        for module in pkgutil.iter_modules(routes.__path__):
            import_module(f"{routes.__name__}.{module.name}")
        app = web.Application(middlewares=[_as_failures], client_max_size=_LARGEST_REQUEST)
        app.router.add_get("/events", self._events)
        for call in routes.HANDLERS:
            app.router.add_post(path_of(call), partial(self._answer, call))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
        await runner.setup()
        workspace = self._engine.workspace
        workspace.socket.unlink(missing_ok=True)
        listening = socket.socket(socket.AF_UNIX)
        with workspace.socket_address() as address:
            listening.bind(address)
        try:
            await web.SockSite(runner, listening).start()
            yield
        finally:
            await runner.cleanup()
            workspace.socket.unlink(missing_ok=True)

    def _caller(self, request: web.Request) -> routes.Caller:
        peer = request.get_extra_info("socket")
        if peer is None:
            raise Forbidden("the caller has gone")
        _, uid, _ = struct.unpack("iII", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if uid not in (0, os.geteuid(), self._engine.workspace.folder.stat().st_uid):
            raise Forbidden(f"only the workspace's owner may use it, not {login_of(uid)}")
        return routes.Caller(login_of(uid), self._engine, self._meter)

    async def _answer(self, kind: type[Call[Any]], request: web.Request) -> web.Response:
        caller, journal = self._caller(request), self._engine.journal
        try:
            call = msgspec.json.decode(await request.read() or b"{}", type=kind)
        except (ValueError, RecursionError) as error:
            raise BadInput(f"the request cannot be read: {error}") from None
        if kind.changes and journal.fault and kind is not EmergencyStop:
            raise NotNow(f"nothing can be changed now: {journal.fault}")
        answer = await routes.HANDLERS[kind](call, caller)
        if kind.changes and not journal.fault:
            await journal.committed()
        return _json(answer)

    async def _events(self, request: web.Request) -> web.StreamResponse:
        self._caller(request)
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        await response.prepare(request)
        with self._engine.changes.subscribed() as changes, suppress(ConnectionError):
            while True:
                changed, changes.topics = sorted(changes.topics), set()
                changes.something_changed.clear()
                pulse = Pulse(engine_status(self._engine, self._meter), changed)
                await response.write(msgspec.json.encode(pulse) + b"\n")
                await asyncio.sleep(PULSE_GAP)
                with suppress(TimeoutError):
                    await asyncio.wait_for(changes.something_changed.wait(), HEARTBEAT - PULSE_GAP)
        return response


def _json(value: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value, enc_hook=repr)
    return web.Response(body=body, status=status, content_type="application/json")


@web.middleware
async def _as_failures(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except PlantlineError as error:
        return _json(Failure(str(error), error.problems), error.http_status)
    except StorageError as error:
        return _json(Failure(str(error)), PlantlineError.http_status)
    except OverflowError:
        return _json(Failure("a number or time in the request is too large"), BadInput.http_status)
    except web.HTTPRequestEntityTooLarge:
        return _json(Failure("the request is too large; send it in parts"), BadInput.http_status)
    except web.HTTPException:
        raise
    except Exception as error:
        log.exception("%s failed", request.path)
        return _json(Failure(f"the engine failed ({error!r}); see 'plantline logs'"), 500)
