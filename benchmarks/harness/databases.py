"""PostgreSQL and MariaDB, with a password for the login `plantline`."""

import asyncio
import os
import pwd
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import asyncmy
import asyncpg

from benchmarks.harness.servers import HOST, HarnessError, Server, find_program, free_port

USER, PASSWORD = "plantline", "database-password"
READINGS = "CREATE TABLE readings (seq INT, series VARCHAR(20), value DOUBLE PRECISION)"


class DatabaseServer(Server):
    dialect: str
    database: str

    @property
    def settings(self) -> dict[str, object]:
        """Those of a Plantline connection, whose password is the secret `peer`."""
        place = {"host": HOST, "port": self.port, "database": self.database}
        login = {"username": USER, "password": "${secret:peer}"}
        return {"type": "sql", "dialect": self.dialect, **place, **login}

    async def connect(self) -> Any:
        raise NotImplementedError

    def run(self, statement: str) -> list[tuple[Any, ...]]:
        """Through the bare driver, from a thread, so that it works inside an event loop too."""
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, asyncio.wait_for(self._run(statement), 20)).result()

    async def _run(self, statement: str) -> list[tuple[Any, ...]]:
        raise NotImplementedError

    def start(self) -> Self:
        """The port opens a moment before logins work."""
        super().start()
        deadline = time.monotonic() + self.start_timeout
        while True:
            try:
                self.run("SELECT 1")
                return self
            except (OSError, asyncpg.PostgresError, asyncmy.errors.Error) as error:
                if time.monotonic() > deadline:
                    raise self._failure(f"takes no login: {error}") from None
                time.sleep(0.05)


def _prepare(command: list[str], folder: Path, script: str = "") -> None:
    done = subprocess.run(command, cwd=folder, input=script, capture_output=True, text=True)
    if done.returncode:
        raise HarnessError(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")


class Postgres(DatabaseServer):
    """`certificate` is a PEM file with its key, and turns TLS on."""

    dialect = database = "postgres"

    def __init__(self, folder: Path, certificate: bytes = b"") -> None:
        program, port, data = find_program("postgres"), free_port(), folder / "data"
        data.mkdir(parents=True, mode=0o700)
        (folder / "password").write_text(PASSWORD)
        (folder / "server.pem").write_bytes(certificate)
        (folder / "server.pem").chmod(0o600)
        as_user = []
        if os.geteuid() == 0:  # it refuses to be root, but its files may be in root's folders
            nobody = pwd.getpwnam("nobody")
            os.chown(data, nobody.pw_uid, nobody.pw_gid)
            as_user = ["setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}"]
            as_user += ["--clear-groups", "--pdeathsig=KILL", "--securebits=+no_setuid_fixup"]
            as_user += ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
        initdb = [str(Path(program).with_name("initdb")), "-D", str(data), "-N", "-E", "UTF8"]
        login = ["--no-locale", "-U", USER, "-A", "scram-sha-256", "--pwfile=password"]
        _prepare([*as_user, *initdb, *login], folder)
        command = [program, "-D", str(data), "-p", str(port), "-h", HOST, "-k", ""]
        command += ["--timezone=Asia/Tokyo", "--dynamic_shared_memory_type=mmap"]
        if certificate:
            command += ["-l", *(f"--ssl_{x}_file={folder}/server.pem" for x in ("cert", "key"))]
        super().__init__(folder, port, [*as_user, *command])

    def stop(self) -> None:
        if self._process:
            self._process.send_signal(signal.SIGINT)  # on SIGTERM it waits for its clients
        super().stop()

    async def connect(self) -> Any:
        return await asyncpg.connect(
            host=HOST,
            port=self.port,
            user=USER,
            password=PASSWORD,
            database=self.database,
            ssl=False,
        )

    async def _run(self, statement: str) -> list[tuple[Any, ...]]:
        connection = await self.connect()
        try:
            return [tuple(row) for row in await connection.fetch(statement)]
        finally:
            await connection.close()


class MariaDb(DatabaseServer):
    """Set up as old installations are: it cuts a value to fit unless a session says otherwise."""

    dialect, database = "mariadb", "plant"

    def __init__(self, folder: Path, certificate: bytes = b"") -> None:
        program, port = find_program("mariadbd"), free_port()
        (folder / "data").mkdir(parents=True)
        (folder / "server.pem").write_bytes(certificate)
        (folder / "setup.sql").write_text(
            f"CREATE DATABASE IF NOT EXISTS {self.database} CHARACTER SET utf8mb4;\n"
            f"GRANT ALL ON *.* TO {USER}@'{HOST}' IDENTIFIED BY '{PASSWORD}';\n"
        )
        common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=16M"]
        common += ["--user=root"] if os.geteuid() == 0 else []
        # mariadb-install-db does the same, but needs a package that starts a system service.
        scripts = sorted(Path(program).resolve().parents[1].glob("share/m*/*_system_tables.sql"))
        tables = "CREATE DATABASE mysql;\nUSE mysql;\n" + scripts[0].read_text()
        _prepare([program, *common, "--bootstrap"], folder, tables)
        command = [program, *common, f"--port={port}", f"--bind-address={HOST}"]
        command += ["--socket=socket", "--pid-file=pid", f"--init-file={folder}/setup.sql"]
        command += ["--skip-name-resolve", "--sql-mode=", "--default-time-zone=+09:00"]
        command += ["--max-connect-errors=1000000"]
        if certificate:
            command += [f"--ssl-{part}={folder}/server.pem" for part in ("cert", "key")]
        super().__init__(folder, port, command)

    async def connect(self) -> Any:
        return await asyncmy.connect(
            host=HOST, port=self.port, user=USER, password=PASSWORD, database=self.database
        )

    async def _run(self, statement: str) -> list[tuple[Any, ...]]:
        async with await self.connect() as connection, connection.cursor() as cursor:
            await cursor.execute(statement)
            rows = list(await cursor.fetchall())
            await connection.commit()
            return rows
