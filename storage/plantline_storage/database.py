"""Opens the database: one connection that writes, and a few that read."""

import os
import sqlite3
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Executable, Row, create_engine, event
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import create_async_engine

Found = Row[*tuple[Any, ...]]

WAL_LIMIT = 64 * 2**20

_NETWORK_FILESYSTEMS = ("nfs", "cifs", "smb", "fuse.sshfs", "ceph", "glusterfs", "fuse.glusterfs")
_WRITER_PRAGMAS = (
    "auto_vacuum = INCREMENTAL",  # takes effect only before the first table
    "journal_mode = WAL",
    "synchronous = FULL",
    "wal_autocheckpoint = 4000",
    f"journal_size_limit = {WAL_LIMIT}",
    "busy_timeout = 250",
    "cache_size = -4000",
    "secure_delete = OFF",  # some builds overwrite each freed page, which doubles the writes
)


class StorageError(Exception):
    """The database cannot be used. The message names the file and the cause."""


class Database:
    def __init__(self, file: Path) -> None:
        self.file = file
        refuse_network_filesystem(file.parent)
        self._writing = create_engine(
            URL.create("sqlite", database=str(file)), connect_args={"cached_statements": 400}
        )
        event.listen(self._writing, "connect", _set_up_writer)
        event.listen(self._writing, "begin", _begin)
        try:
            self.writer = self._writing.connect()
            with self.writer.begin():
                migrate(self.writer)
        except (DBAPIError, sqlite3.Error) as error:
            self._writing.dispose()
            raise self.explain(error) from None
        except CommandError:
            self._writing.dispose()
            raise StorageError(f"{file} was written by a newer release of Plantline") from None
        url = URL.create("sqlite+aiosqlite", database=str(file))
        self._reading = create_async_engine(url, pool_size=4, isolation_level="AUTOCOMMIT")

    async def read(self, query: Executable) -> Sequence[Found]:
        """One short read: no cursor stays open to hold back a checkpoint."""
        try:
            async with self._reading.connect() as connection:
                return (await connection.execute(query)).all()
        except DBAPIError as error:
            raise self.explain(error) from error

    @cached_property
    def driver(self) -> sqlite3.Connection:
        """The writer's own connection, for what cannot run inside a transaction."""
        driver = self.writer.connection.driver_connection
        assert isinstance(driver, sqlite3.Connection)
        return driver

    @property
    def bytes(self) -> int:
        return self.file.stat().st_size + self.wal_bytes

    @property
    def wal_bytes(self) -> int:
        wal = Path(f"{self.file}-wal")
        return wal.stat().st_size if wal.exists() else 0

    @property
    def free_bytes(self) -> int:
        disk = os.statvfs(self.file.parent)
        return disk.f_bavail * disk.f_frsize

    def explain(self, error: Exception) -> StorageError:
        cause = getattr(error, "orig", error)
        if getattr(cause, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return StorageError(
                f"{self.file} is damaged ({cause}) and has been left as it is. Restore a backup, "
                "or salvage it with the sqlite3 shell's .recover command"
            )
        return StorageError(f"cannot use {self.file}: {cause}")

    async def close(self) -> None:
        await self._reading.dispose()
        self.writer.close()
        self._writing.dispose()


def migrate(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "plantline_storage:migrations")
    command.upgrade(config, "head")


def refuse_network_filesystem(folder: Path) -> None:
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    mount = max(reversed(mounts), key=lambda m: len(m.mountpoint), default=None)
    if mount and mount.fstype.startswith(_NETWORK_FILESYSTEMS):
        raise StorageError(
            f"{folder} is on a network filesystem ({mount.fstype}), where SQLite's locks and "
            "write-ahead log are unsafe; put the workspace on a local disk"
        )


def _set_up_writer(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    for pragma in _WRITER_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection) -> None:
    connection.connection.cursor().execute("BEGIN IMMEDIATE")
