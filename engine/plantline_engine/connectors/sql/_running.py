"""Runs the user's own statements."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import CursorResult, TextClause, bindparam, text

from plantline_engine.connectors.sql._database import Session
from plantline_engine.connectors.sql._values import plain
from plantline_engine.connectors.sql.statements import Statement
from plantline_engine.model.limits import NESTING, PAYLOAD_BYTES
from plantline_engine.model.units import format_size
from plantline_engine.model.values import encode, is_too_deep
from plantline_engine.sdk import Json, NodeError, Refused

_ROWS_AT_ONCE = 200


def query(session: Session, statement: Statement, values: Json, max_rows: int) -> Json:
    clause = _clause(statement).execution_options(stream_results=True)
    result = session.connection.execute(clause, _bound(session, statement, values))
    if not result.returns_rows:
        raise NodeError("the statement gives no rows; to change something, use sql.execute")
    return _read(session, result, max_rows)


def execute(session: Session, statement: Statement, values: Json, max_rows: int) -> Json:
    result = session.connection.execute(_clause(statement), _bound(session, statement, values))
    if not result.returns_rows:
        return {"affected": max(result.rowcount, 0), "rows": [], "count": 0}
    returned = _read(session, result, max_rows)
    return {"affected": returned["count"], **returned}


def execute_all(session: Session, statement: Statement, batch: Sequence[Json]) -> None:
    # One by one: a driver's executemany takes only some kinds of statement.
    clause = _clause(statement)
    for values in batch:
        session.connection.execute(clause, _bound(session, statement, values)).close()


def _clause(statement: Statement) -> TextClause:
    lists: list[Any] = [bindparam(name, expanding=True) for name in statement.lists]
    return text(statement.text).bindparams(*lists)


def _bound(session: Session, statement: Statement, values: Mapping[str, Json]) -> dict[str, Any]:
    def bind(value: Json) -> Any:
        return session.dialect.bind(value) if isinstance(value, dict | list) else value

    bound = {}
    for name in statement.names:
        if name not in values:
            raise Refused(f"it has no value for :{name}, which was added to the statement later")
        value = values[name]
        if name in statement.lists:
            bound[name] = [bind(item) for item in (value if isinstance(value, list) else [value])]
        else:
            bound[name] = bind(value)
    return bound


def _read(session: Session, result: CursorResult[Any], max_rows: int) -> dict[str, Json]:
    names = list(map(str, result.keys()))
    rows: list[Json] = []
    not_finite: list[float] = []
    size = 0
    try:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise NodeError(f"two columns are called '{repeated[0]}'; name one with AS")
        for some in result.partitions(_ROWS_AT_ONCE):
            more = [
                {name: plain(value, not_finite) for name, value in zip(names, row, strict=True)}
                for row in some
            ]
            rows += more
            size += len(encode(more))
            if len(rows) > max_rows:
                raise NodeError(f"it gives over {max_rows:,} rows; narrow it, or raise max_rows")
            if size > PAYLOAD_BYTES:
                raise NodeError(f"its rows are over {format_size(PAYLOAD_BYTES)}; narrow it")
        if is_too_deep([rows]):
            raise NodeError(f"a value is nested over {NESTING} deep; select it as text")
    except NodeError:
        session.connection.invalidate()  # to keep the session, a driver would read all the rest
        raise
    answer: dict[str, Json] = {"rows": rows, "count": len(rows)}
    if not_finite:
        answer["quality"] = f"{not_finite[0]} was replaced by null"
    return answer
