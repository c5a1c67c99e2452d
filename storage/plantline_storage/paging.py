"""Reads the next part of a backlog, bounded in rows and in bytes."""

from collections.abc import Sequence
from itertools import accumulate

from sqlalchemy import ColumnExpressionArgument, Table, select

from plantline_storage.database import Database, Found


async def next_rows(
    database: Database,
    table: Table,
    conditions: Sequence[ColumnExpressionArgument[bool]],
    after: int,
    most_rows: int,
    most_bytes: int,
) -> Sequence[Found]:
    key = table.c.key
    sizes = await database.read(
        select(key, table.c.size).where(*conditions, key > after).order_by(key).limit(most_rows)
    )
    if not sizes:
        return []
    fitting = sum(total <= most_bytes for total in accumulate(size for _, size in sizes))
    last = sizes[max(fitting, 1) - 1].key
    return await database.read(
        select(table).where(*conditions, key > after, key <= last).order_by(key)
    )
