"""Statements that take many rows at once."""

import sqlite3
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import chain
from typing import Any

from sqlalchemy import ClauseElement, Table
from sqlalchemy.dialects import sqlite

Row = tuple[Any, ...]

_ANY_SIZE, _MOST_ROWS = 32, 512


class Bulk:
    """A statement for one row, whose placeholders are repeated to take many.

    `executemany` would give up and retake the GIL for each row, and wait behind the busy event
    loop each time. Larger sizes are powers of two, so that few statements are ever prepared.
    """

    def __init__(self, statement: ClauseElement, *, last: bool = False) -> None:
        self._statement = statement
        self.last = last
        """It runs after the others of its batch, since it may remove what they add."""
        self._sql_for = cache(self._sql)

    @cached_property
    def _one_row(self) -> str:
        return str(self._statement.compile(dialect=sqlite.dialect()))

    def _sql(self, rows: int, width: int) -> str:
        row = f"({', '.join('?' * width)})"
        many = ", ".join([row] * rows)
        if f"IN {row}" in self._one_row:
            many = f"({many})"
        return self._one_row.replace(row, many)

    def execute(self, connection: sqlite3.Connection, rows: Sequence[Row]) -> None:
        done = 0
        while done < len(rows):
            if (count := len(rows) - done) > _ANY_SIZE:
                count = min(1 << count.bit_length() - 1, _MOST_ROWS)
            values = tuple(chain.from_iterable(rows[done : done + count]))
            connection.execute(self._sql_for(count, len(rows[0])), values)
            done += count


def upsert(table: Table, *kept: str) -> Bulk:
    """Insert whole rows, or overwrite all but the `kept` columns of those that exist."""
    insert = sqlite.insert(table)
    changes = {c.name: c for c in insert.excluded if not c.primary_key and c.name not in kept}
    return Bulk(insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes))
