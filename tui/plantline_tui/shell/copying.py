"""Copying by OSC 52. A terminal never says whether it took the text, so a file is the way out."""

import asyncio
from datetime import datetime
from pathlib import Path

import msgspec

from plantline_engine.model.errors import BadInput
from plantline_engine.model.units import format_size
from plantline_tui.shell.actions import action
from plantline_tui.shell.app import Console

_MOST_BYTES = 74_000
"""Terminals commonly take 100,000 bytes of base64."""


def as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def copy(app: Console, text: str, what: str) -> None:
    app.copied = text
    if (size := len(text.encode())) > _MOST_BYTES:
        too_large = f"{what} is {format_size(size)}, more than a terminal copies"
        app.say(f"{too_large}; :save-copy writes it to a file", "warn")
    else:
        app.copy_to_clipboard(text)
        app.say(f"copied {what} (if your terminal did not take it, :save-copy writes a file)")


@action(
    "save-copy",
    on=Console,
    unless=lambda app: None if app.copied else "copy something first, with y",
)
async def save(app: Console, name: str = "") -> None:
    """Write what was last copied to a new file."""
    name = name or f"plantline-{datetime.now():%Y%m%d-%H%M%S}.txt"  # noqa: DTZ005

    def write() -> Path:
        file = Path(name).expanduser() if name.startswith("~/") else Path(name)
        with file.open("x", encoding="utf-8") as out:
            out.write(app.copied + "\n")
        return file.resolve()

    try:
        app.say(f"saved to {await asyncio.to_thread(write)}")
    except OSError as error:
        raise BadInput(f"cannot write {name}: {error.strerror}; name another file") from None
