"""Server processes on loopback. The tests start theirs with this too."""

import os
import random
import shlex
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

ROOT = Path(__file__).resolve().parents[2]
HOST = "127.0.0.1"

# Linux gives outgoing connections ports from 32768 up. One of those could take a server's port
# while the server restarts.
PORTS = range(20_000, 32_000)
BLOCK = 100


class HarnessError(Exception):
    """Something that a benchmark or a test needs is missing, or did not work."""


def _unused_ports() -> Iterator[int]:
    """Claim ports a block at a time. A claim is an abstract socket, so it ends with the process."""
    claims = []
    blocks = PORTS[::BLOCK]
    for first in random.sample(blocks, len(blocks)):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0plantline-ports-{first}")
        except OSError:
            claim.close()
            continue
        claims.append(claim)
        for port in range(first, first + BLOCK):
            try:
                socket.create_server((HOST, port)).close()
            except OSError:
                continue
            yield port


_ports, _ports_lock = _unused_ports(), threading.Lock()


def free_port() -> int:
    """A port that nothing listens on, and that no other call gets, in any running process."""
    with _ports_lock:
        return next(_ports)


def answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def find_program(name: str) -> str:
    """The path of a program: the copy that our install scripts made, or else the system's."""
    ours = [str(path) for top in (".servers", ".peers") for path in ROOT.glob(f"{top}/*/*bin")]
    # Debian keeps servers off an ordinary user's PATH.
    folders = [*sorted(ours), *os.get_exec_path(), "/usr/sbin"]
    if path := shutil.which(name, path=os.pathsep.join(folders)):
        return path
    raise HarnessError(
        f"{name} is not installed: run scripts/install-servers "
        "(and, for the benchmarks, benchmarks/install-peers)"
    )


# The kernel sends the parent-death signal when the thread that forked ends, so every server is
# forked by this one, which lasts as long as the process.
_parent = ThreadPoolExecutor(max_workers=1, thread_name_prefix="servers")


class Server:
    """A process that listens on `port` and works in `folder`. It never outlives this process."""

    start_timeout = 60.0
    stop_timeout = 20.0

    def __init__(
        self, folder: Path, port: int, command: Sequence[str], env: Mapping[str, str] | None = None
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port = folder, port
        self._command, self._env = command, {**os.environ, **(env or {})}
        self._log_file = folder / f"{Path(command[0]).name}-{port}.log"
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        if not self._process:
            raise self._failure("is not running")
        return self._process.pid

    @property
    def log(self) -> str:
        """All that the server has printed, across restarts."""
        return self._log_file.read_text(errors="replace") if self._log_file.exists() else ""

    def start(self) -> Self:
        """Start, and return once the port answers."""
        if answers(self.port):
            raise self._failure(f"cannot start: port {self.port} is in use")
        with self._log_file.open("ab") as log:
            self._process = process = _parent.submit(
                subprocess.Popen[bytes],
                ["setpriv", "--pdeathsig", "KILL", *self._command],
                cwd=self.folder,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            ).result()
        deadline = time.monotonic() + self.start_timeout
        while not answers(self.port):
            if process.poll() is not None:
                raise self._failure(f"exited with status {process.returncode}")
            if time.monotonic() > deadline:
                self.kill()
                raise self._failure(f"did not open port {self.port} in {self.start_timeout:g} s")
            time.sleep(0.01)
        return self

    def stop(self) -> None:
        """Let the server shut down cleanly. One that is not running stays as it is."""
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(self.stop_timeout)
            except subprocess.TimeoutExpired:
                raise self._failure(f"did not stop in {self.stop_timeout:g} s") from None
            finally:
                self.kill()

    def kill(self) -> None:
        """End the server as a crash would."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self) -> None:
        """Stop, then start on the same port and with the same folder."""
        self.stop()
        self.start()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _failure(self, what: str) -> HarnessError:
        return HarnessError(f"{shlex.join(self._command)} {what}. Its log:\n{self.log[-4000:]}")
