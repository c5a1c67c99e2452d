"""A program on a pseudo-terminal, as an SSH user would run it."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import pyte

from benchmarks.harness.servers import HarnessError


class Terminal:
    """It is not the program's controlling terminal, so closing it sends no hangup signal."""

    def __init__(
        self,
        command: Sequence[str | Path],
        size: tuple[int, int] = (80, 24),
        env: Mapping[str, str] | None = None,
    ) -> None:
        ours, theirs = os.openpty()
        self._port = os.fdopen(ours, "r+b", buffering=0)
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        plain = {"TERM": "xterm-256color", "LANG": "C.UTF-8", "COLUMNS": "", "LINES": ""}
        unset = ("NO_COLOR", "LC_ALL", "LC_CTYPE")
        inherited = {name: value for name, value in os.environ.items() if name not in unset}
        self.received = bytearray()
        self._screen, self._drawn = pyte.Screen(*size), 0
        self._stream = pyte.ByteStream(self._screen)
        self.began = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=inherited | plain | dict(env or {}),
            start_new_session=True,
        )
        os.close(theirs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self.close()

    def close(self) -> None:
        self._port.close()

    @property
    def text(self) -> str:
        self._stream.feed(bytes(self.received[self._drawn :]))
        self._drawn = len(self.received)
        return "\n".join(line.rstrip() for line in self._screen.display)

    def type(self, keys: str) -> None:
        self._port.write(keys.encode())

    def _read(self, seconds: float) -> bool:
        """False once the program has let go of the terminal."""
        try:
            if select.select([self._port], [], [], max(seconds, 0))[0]:
                self.received += self._port.read(2**16)
        except OSError:
            return False
        return True

    def listen(self, seconds: float) -> int:
        """How many bytes arrive in this time."""
        before, end = len(self.received), time.monotonic() + seconds
        while time.monotonic() < end and self._read(end - time.monotonic()):
            pass
        return len(self.received) - before

    def sees(self, *texts: str, timeout: float = 60) -> str:
        end = time.monotonic() + timeout
        while not all(text in self.text for text in texts):
            if time.monotonic() > end or not self._read(0.1):
                raise HarnessError(f"{texts} did not appear on\n{self.text}")
        return self.text

    def time_to(self, text: str, keys: str = "", timeout: float = 120) -> float:
        """Seconds from these keys, or else from the program's start, until the text is sent."""
        start, began = (len(self.received), time.perf_counter()) if keys else (0, self.began)
        self.type(keys)
        while self.received.find(text.encode(), start) < 0:
            if time.perf_counter() - began > timeout or not self._read(1):
                raise HarnessError(f"'{text}' was not sent; the screen is\n{self.text}")
        return time.perf_counter() - began

    def exit_code(self, timeout: float = 60) -> int:
        end = time.monotonic() + timeout
        while not self._port.closed and time.monotonic() < end and self._read(0.1):
            pass
        return self.process.wait(max(end - time.monotonic(), 1))
