"""An open database: its sessions, its transactions, and whose fault an error is."""

import asyncio
import binascii
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from sqlalchemy import Connection, event, exc, literal_column, select
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from plantline_engine.connectors.sql._dialects import DIALECTS, Dialect
from plantline_engine.sdk import Broke, Down, Host, NodeError, Refused, Unanswered

if TYPE_CHECKING:
    from plantline_engine.connectors.sql.connection import Sql

T = TypeVar("T")

_SESSION_AGE = 60
"""Firewalls drop idle sessions without a word, so an older one is replaced before it is used."""


class Session(NamedTuple):
    """What a piece of work is given. It looks blocking, but SQLAlchemy awaits underneath."""

    connection: Connection
    dialect: Dialect


@asynccontextmanager
async def open_database(settings: "Sql", host: Host) -> AsyncIterator["Database"]:
    database = Database(settings, DIALECTS[settings.dialect](settings, host))
    try:
        await database.ping()
        yield database
    finally:
        await database.close()


class Database:
    def __init__(self, settings: "Sql", dialect: Dialect) -> None:
        self._settings, self._dialect = settings, dialect
        self._readers = self._pool(settings.sessions, _SESSION_AGE, writes=False)
        self._writers = self._pool(dialect.writers, _SESSION_AGE, writes=True)
        self._watcher = self._pool(1, -1, writes=False)
        self._working: dict[Any, Any] = {}
        """Each task, with the driver's connection while its statements run."""
        self._closed: asyncio.Future[Any] = asyncio.Future()

    def _pool(self, size: int, age: int, *, writes: bool) -> AsyncEngine:
        dialect = self._dialect
        engine = create_async_engine(
            dialect.url,
            connect_args=dialect.options,
            pool_size=size,
            max_overflow=0,
            pool_timeout=None,
            pool_recycle=age,
            pool_use_lifo=True,
        )

        @event.listens_for(engine.sync_engine, "connect")
        def set_up(connection: Any, _: object) -> None:
            connection.run_async(lambda driver: dialect.set_up(driver, writes=writes))

        return engine

    async def read(self, work: Callable[..., T], *arguments: object) -> T:
        """Call `work` with a `Session` and the arguments, in a transaction that is undone."""
        return await self._perform(self._readers, work, *arguments)

    async def write(self, work: Callable[..., T], *arguments: object) -> T:
        """The same, in a transaction that is committed."""
        return await self._perform(self._writers, work, *arguments)

    async def write_batch(
        self, work: Callable[..., None], target: object, items: Sequence[Any]
    ) -> list[None] | None:
        """Write the first items that a second allows, and answer as an output's `send` does.

        On a slow link or with slow statements, a whole batch could time out at each try.
        """

        def in_growing_parts(session: Session) -> list[None] | None:
            done, size, deadline = 0, 8, monotonic() + 1
            while done < len(items):
                if monotonic() > deadline:
                    return [None] * done
                work(session, target, items[done : done + size])
                done, size = done + size, size * 8
            return None

        return await self.write(in_growing_parts)

    async def ping(self) -> None:
        try:
            async with asyncio.timeout(self._settings.keepalive):
                await self._perform(self._watcher, _ping)
        except TimeoutError:
            raise Down(f"no answer from {self._settings.address}") from None

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(self._settings.keepalive / 5)
            await self.ping()

    async def _perform(self, pool: AsyncEngine, work: Callable[..., T], *arguments: object) -> T:
        """In a task of its own, so that nobody waits while a hung session is cleared away."""
        if self._closed.done():
            raise Down(f"the link to {self._settings.address} was lost")
        task = self._start(self._transact(pool, work, *arguments))
        try:
            await asyncio.wait([task, self._closed], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise Unanswered(f"the link to {self._settings.address} was lost")
            return task.result()
        finally:
            if task.cancel() and (driver := self._working[task]):
                self._start(asyncio.wait_for(self._dialect.interrupt(driver), 2))

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        task.add_done_callback(self._forget)
        self._working[task] = None
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        del self._working[task]
        if not task.cancelled():
            task.exception()  # if its caller has left, it is nobody's news

    async def _transact(self, pool: AsyncEngine, work: Callable[..., T], *arguments: object) -> T:
        dialect, writes = self._dialect, pool is self._writers
        try:
            connection = await pool.connect()
        except Exception as error:
            raise Down(f"{self._settings.address}: {_words(error)}") from None
        try:
            self._working[asyncio.current_task()] = (
                await connection.get_raw_connection()
            ).driver_connection
            if begin := dialect.begin_writing if writes else dialect.begin_reading:
                await connection.exec_driver_sql(begin)
            result = await connection.run_sync(lambda c: work(Session(c, dialect), *arguments))
            await (connection.commit() if writes else connection.rollback())
            return result
        except (exc.SQLAlchemyError, OSError, OverflowError, binascii.Error) as error:
            raise self._sort(error) from None
        finally:
            self._working[asyncio.current_task()] = None
            with suppress(exc.SQLAlchemyError, OSError):
                await connection.close()

    def _sort(self, error: Exception) -> NodeError:
        """Refused if the values are at fault. Else all would fare the same, so they wait."""
        if isinstance(error, OverflowError | binascii.Error):
            return Refused(f"a value cannot be stored: {error}")
        if isinstance(error, OSError) or getattr(error, "connection_invalidated", False):
            return Broke(f"{self._settings.address} closed the connection: {_words(error)}")
        if isinstance(error, exc.IntegrityError | exc.DataError) or (
            isinstance(error, exc.DBAPIError) and self._dialect.blames_values(error.orig)
        ):
            return Refused(f"the database refused it: {_words(error)}")
        if "text encoding of" in (words := _words(error)):  # PostgreSQL's ranges and composites
            return Down(f"{words}; cast it with ::text")
        return Down(f"the database says: {words}")

    async def close(self) -> None:
        self._closed.set_result(None)
        with suppress(TimeoutError):
            async with asyncio.timeout(3):
                while self._working:
                    await asyncio.wait(self._working)
                pools = self._readers, self._writers, self._watcher
                await asyncio.gather(*(pool.dispose() for pool in pools), return_exceptions=True)


def _ping(session: Session) -> None:
    session.connection.execute(select(literal_column("1")))


def _words(error: Exception) -> str:
    """The driver's own message. SQLAlchemy's would add the statement and all its values."""
    cause = getattr(error, "orig", None) or error
    match cause.args:
        case (int() as code, str() as text) if not isinstance(cause, OSError):
            return f"{text} ({code})"
    # Oracle's first line has an id that differs at each try, and its second has the cause.
    lines = (line for line in str(cause).splitlines() if "CONNECTION_ID=" not in line)
    return next(lines, type(cause).__name__)
