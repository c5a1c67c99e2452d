"""Results go to standard output and messages to standard error, both as plain, safe text."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from typing import TypeVar

import msgspec

from plantline_tui.text import visible

T = TypeVar("T")

_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def say(message: str) -> None:
    print(visible(message), file=sys.stderr)


def show(line: str = "") -> None:
    print(visible(line))


def json_text(value: object, indent: int = 0) -> str:
    text = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def show_json(value: object, indent: int = 2) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(json_text(value, indent).encode() + b"\n")
    sys.stdout.buffer.flush()


def show_table(rows: Iterable[Sequence[object]]) -> None:
    from rich.cells import cell_len

    cells = [[visible("-" if cell is None else str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        print("  ".join(padded).rstrip())


def show_listing(
    items: Sequence[T],
    as_json: bool,
    headings: str,
    row: Callable[[T], Sequence[object]],
    when_empty: str,
) -> None:
    if as_json:
        show_json(items)
    elif items:
        show_table([headings.split(), *map(row, items)])
    else:
        say(when_empty)


def local_time(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    local = moment.astimezone()
    today = local.date() == date.today()  # noqa: DTZ011
    return f"{local:%H:%M:%S}" if today else f"{local:%Y-%m-%d %H:%M:%S}"
