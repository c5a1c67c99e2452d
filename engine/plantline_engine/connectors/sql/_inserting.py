"""Puts rows into a table. Only names that the database itself has listed reach the SQL."""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

from sqlalchemy import Date, DateTime, inspect

from plantline_engine.connectors.sql._database import Session
from plantline_engine.connectors.sql._values import in_utc
from plantline_engine.model.errors import hint
from plantline_engine.sdk import Down, Json, Message, Refused

if TYPE_CHECKING:
    from plantline_engine.connectors.sql.nodes import SqlInsert

_NESTS = {dict, list}


def insert(session: Session, node: "SqlInsert", messages: Sequence[Message]) -> None:
    known = session.dialect.tables
    table: Table | None = known.pop(node.table, None)  # after a failure it is looked at afresh
    groups = [(fields, list(alike)) for fields, alike in groupby(node.rows_of(messages), tuple)]
    if not table or not all(_find(f, table.types) for fields, _ in groups for f in fields):
        table = Table(session, node.table)
    for fields, alike in groups:
        columns = table.columns(fields, Refused)
        rows = table.bound(columns, alike)
        # One upsert cannot change a row twice, so only plain rows share a statement.
        if not node.key and (step := session.dialect.values_at_once // len(columns)) > 1:
            starts = range(0, len(rows) - step + 1, step)
            if joined := [tuple(chain.from_iterable(rows[at : at + step])) for at in starts]:
                session.connection.exec_driver_sql(table.statement(node, columns, step), joined)
                rows = rows[len(joined) * step :]
        if rows:
            session.connection.exec_driver_sql(table.statement(node, columns), rows)
    known[node.table] = table


def _find(name: str, names: Collection[str]) -> str | None:
    """Databases fold the letter case of a name that was created without quotes."""
    if name in names:
        return name
    alike = [other for other in names if other.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


class Table:
    def __init__(self, session: Session, written: str) -> None:
        self._dialect, self._written = session.dialect, written
        self._sql = session.connection.dialect
        inspector = inspect(session.connection)
        schema, _, name = written.rpartition(".")
        place = _find(schema, inspector.get_schema_names()) if schema else None
        if schema and not place:
            raise Down(f"the database has no schema '{schema}'")
        if not inspector.has_table(name, place):
            tables = inspector.get_table_names(place)
            if not (found := _find(name, tables)):
                raise Down(f"the database has no table '{written}'{hint(name, tables)}")
            name = found
        self._name = ".".join(self._quote(part) for part in (place, name) if part)
        self.types = {one["name"]: one["type"] for one in inspector.get_columns(name, place)}
        self._unique: list[set[str | None]] = []
        if not self._dialect.checks_keys:
            primary = inspector.get_pk_constraint(name, place)["constrained_columns"]
            indexes = [i["column_names"] for i in inspector.get_indexes(name, place) if i["unique"]]
            self._unique = [set(primary), *map(set, indexes)]

    def _quote(self, name: str) -> str:
        if self._sql.requires_name_normalize:  # SQLAlchemy lists Oracle's names in lower case
            name = str(self._sql.denormalize_name(name))
        return self._sql.identifier_preparer.quote_identifier(name)

    def columns(self, fields: Sequence[str], failure: Callable[[str], Exception]) -> list[str]:
        columns: list[str] = []
        for field in fields:
            if not (column := _find(field, self.types)):
                advice = hint(field[:128], self.types)
                raise failure(f"the table '{self._written}' has no column '{field[:128]}'{advice}")
            if column in columns:
                raise failure(f"two fields are for the column '{column}'")
            columns.append(column)
        return columns

    def statement(self, node: "SqlInsert", columns: list[str], rows: int = 1) -> str:
        quoted = list(map(self._quote, columns))
        if not node.key:
            return self._dialect.insert(self._name, quoted, rows)
        key = self.columns(node.key, Down)
        if not self._dialect.checks_keys and set(key) not in self._unique:
            raise Down(
                f"the table '{self._written}' has no primary key or unique index on "
                f"({', '.join(key)}); add one, or change key"
            )
        if absent := [column for column in key if column not in columns]:
            raise Refused(f"it has no value for the key '{absent[0]}'")
        key = list(map(self._quote, key))
        changed = [c for c in quoted if c not in key] if node.on_conflict == "update" else []
        return self._dialect.upsert(self._name, quoted, key, changed)

    def bound(self, columns: list[str], rows: list[dict[str, Json]]) -> list[tuple[Any, ...]]:
        """Column by column, since most need no change and are then never walked in Python."""
        cells: list[Sequence[Any]] = list(zip(*map(dict.values, rows), strict=True))
        for index, column in enumerate(columns):
            kind, values = self.types[column], cells[index]
            if not _NESTS.isdisjoint(map(type, values)):
                values = [self._dialect.bind(v) if type(v) in _NESTS else v for v in values]
            if isinstance(kind, Date | DateTime) and not self._dialect.parses_times:
                values = [_time(v, zoned=getattr(kind, "timezone", False)) for v in values]
            cells[index] = values
        return list(zip(*cells, strict=True))


def _time(value: Json, *, zoned: bool) -> Any:
    moment = in_utc(value)
    return moment.replace(tzinfo=UTC) if zoned and isinstance(moment, datetime) else moment
