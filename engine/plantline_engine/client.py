"""The typed client of a workspace's engine, used by the console and by the commands."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager
from typing import Self, TypeVar

import httpx
import msgspec

from plantline_engine.model.calls import Call, Failure, answer_of, path_of
from plantline_engine.model.errors import BY_HTTP_STATUS, Forbidden, NoEngine, PlantlineError
from plantline_engine.model.status import Pulse
from plantline_engine.workspace import Workspace

R = TypeVar("R")

SILENCE = 5.0
"""The event stream beats every two seconds, so this much silence means a hung engine."""


class Client:
    """`async with Client(workspace) as engine: page = await engine.ask(ListRuns())`."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._address = ExitStack()
        self._http: httpx.AsyncClient | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._http:
            await self._http.aclose()
        self._address.close()

    async def ask(self, call: Call[R], timeout: float | None = 60) -> R:
        with self._reaching() as http:
            body = msgspec.json.encode(call)
            response = await http.post(path_of(type(call)), content=body, timeout=timeout)
        _check(response)
        answer: R = msgspec.json.decode(response.content, type=answer_of(type(call)))
        return answer

    async def pulses(self) -> AsyncIterator[Pulse]:
        """The event stream. It ends only by raising `NoEngine`."""
        with self._reaching() as http:
            async with http.stream("GET", "/events", timeout=SILENCE) as response:
                if response.is_error:
                    await response.aread()
                    _check(response)
                async for line in response.aiter_lines():
                    yield msgspec.json.decode(line, type=Pulse)
        raise NoEngine(f"the engine of '{self.workspace.name}' has stopped")

    @contextmanager
    def _reaching(self) -> Iterator[httpx.AsyncClient]:
        name = self.workspace.name
        try:
            if self._http is None:
                address = self._address.enter_context(self.workspace.socket_address())
                # There is no TLS on the socket, and loading certificates would slow each command.
                transport = httpx.AsyncHTTPTransport(uds=address, verify=False)
                self._http = httpx.AsyncClient(
                    transport=transport, base_url="http://engine", trust_env=False
                )
            yield self._http
        except httpx.TimeoutException:
            raise NoEngine(f"the engine of '{name}' does not answer") from None
        except (httpx.TransportError, OSError) as error:
            if _is_denied(error):
                raise Forbidden(f"you have no access to {self.workspace.folder}") from None
            raise NoEngine(
                f"no engine is running in {self.workspace.folder}; "
                "start one with 'plantline engine start'"
            ) from None


def _is_denied(error: BaseException | None) -> bool:
    while error and not isinstance(error, PermissionError):
        error = error.__cause__ or error.__context__
    return error is not None


def _check(response: httpx.Response) -> None:
    if response.is_error:
        try:
            failure = msgspec.json.decode(response.content, type=Failure)
        except msgspec.DecodeError:
            failure = Failure(f"the engine answered '{response.text}'; is it another version?")
        kind = BY_HTTP_STATUS.get(response.status_code, PlantlineError)
        raise kind(failure.message, failure.problems)
