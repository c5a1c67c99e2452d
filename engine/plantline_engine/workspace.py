"""A workspace: the folder that holds one plant's database, settings, socket and log."""

import fcntl
import os
import pwd
import struct
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import msgspec
import platformdirs

from plantline_engine.model.errors import BadInput, Forbidden, NotNow
from plantline_engine.model.records import Notice
from plantline_engine.model.status import StopScope

# Unlike flock, this kind of lock can be looked at without being taken.
_LOCK = struct.Struct("hhqqi4x")
_WHOLE_FILE = _LOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)

READY = "ready"
"""What an engine in the background tells whoever started it."""


class Hold(msgspec.Struct):
    """An emergency stop that the engine has yet to store."""

    scope: StopScope
    notice: Notice


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @classmethod
    def locate(cls, given: Path | None = None) -> "Workspace":
        chosen: object = given or os.environ.get("PLANTLINE_WORKSPACE")
        if not chosen:
            machine_wide = platformdirs.site_config_path("plantline") / "plantline.toml"
            chosen = read_toml(machine_wide).get("workspace")
        folder = Path(str(chosen or platformdirs.user_data_path("plantline") / "default"))
        return cls(Path(os.path.expanduser(folder)).resolve())  # noqa: PTH111 (never raises)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def database(self) -> Path:
        return self.folder / "plantline.db"

    @property
    def settings(self) -> Path:
        return self.folder / "plantline.toml"

    @property
    def log(self) -> Path:
        return self.folder / "engine.log"

    @property
    def lock(self) -> Path:
        return self.folder / "engine.lock"

    @property
    def socket(self) -> Path:
        return self.folder / "engine.sock"

    @property
    def secrets(self) -> Path:
        return self.folder / "secrets.json"

    @property
    def exists(self) -> bool:
        return os.path.exists(self.database)  # noqa: PTH110 (unlike Path's, it never raises)

    def create(self) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.lock.touch()
        except OSError as error:
            raise Forbidden(
                f"cannot write to the workspace {self.folder}: {error.strerror}; "
                "choose another with --workspace"
            ) from None

    def take(self) -> BinaryIO:
        """Become the workspace's one engine, until the file is closed or the process dies."""
        lock = self.lock.open("r+b", buffering=0)
        try:
            fcntl.fcntl(lock, fcntl.F_OFD_SETLK, _WHOLE_FILE)
        except BlockingIOError:
            lock.close()
            running = f"an engine is already running in {self.folder} (pid {self.engine_pid()})"
            raise NotNow(running) from None
        lock.write(b"%-10d" % os.getpid())
        return lock

    def engine_pid(self) -> int | None:
        """Of the process that holds the workspace, even if it does not answer."""
        with suppress(FileNotFoundError, ValueError), self.lock.open("rb") as lock:
            held = _LOCK.unpack(fcntl.fcntl(lock, fcntl.F_OFD_GETLK, _WHOLE_FILE))[0]
            return None if held == fcntl.F_UNLCK else int(lock.read())
        return None

    @contextmanager
    def socket_address(self) -> Iterator[str]:
        """A short way to the socket, whose address holds 108 bytes however long the path is."""
        folder = os.open(self.folder, os.O_PATH | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{folder}/{self.socket.name}"
        finally:
            os.close(folder)

    def confirm(self, name: str) -> None:
        if name != self.name:
            raise BadInput(f"nothing was stopped: confirm with this workspace's name, {self.name}")

    def leave_hold(self, hold: Hold) -> Path:
        file = self.folder / f"{hold.notice.at:%Y%m%dT%H%M%S.%f}.estop"
        write_durably(file, msgspec.json.encode(hold))
        return file

    def holds(self) -> dict[Path, Hold]:
        return {file: _read_hold(file) for file in sorted(self.folder.glob("*.estop"))}

    def read_log(self, lines: int) -> list[str]:
        files = (self.log.with_suffix(".log.1"), self.log)
        text = "".join(file.read_text(errors="replace") for file in files if file.exists())
        return text.splitlines()[-lines:]


def _read_hold(file: Path) -> Hold:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Hold)
    except (OSError, ValueError):  # someone wanted a stop; this is the one that cancels nothing
        left = datetime.fromtimestamp(file.lstat().st_mtime, UTC)
        return Hold("outputs", Notice("unknown", f"{file.name} cannot be read", left))


def login_of(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"


def read_toml(file: Path) -> dict[str, object]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise BadInput(f"{file}: {error}") from None


def write_durably(file: Path, data: bytes) -> None:
    """Replace a file, whole or not at all, readable by its owner alone."""
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
        if os.geteuid() == 0:  # the engine must be able to read what root leaves for it
            os.fchown(out.fileno(), file.parent.stat().st_uid, -1)
        out.write(data)
        out.flush()
        os.fsync(out.fileno())
    draft.replace(file)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
