"""The tables. Times are microseconds since 1970; blobs are JSON.

A `key` is the time at which its row was made, bumped where needed so that keys only ever rise.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)
from sqlalchemy.types import TypeEngine

metadata = MetaData()

_KEY = BigInteger().with_variant(Integer, "sqlite")  # there, the row id itself


def _required(name: str, kind: type[TypeEngine[Any]]) -> Column[Any]:
    return Column(name, kind, nullable=False)


# SQLite uses a partial index only for a query that spells its condition the same way.
QUEUED = text("status = 'queued'")
DEAD_LETTER = text("dead_letter")
SILENT = text("silent")
IN_FULL = text("history = 'full'")
SET_ASIDE = text("state != 'waiting'")

facts = Table(
    "facts",
    metadata,
    Column("name", Text, primary_key=True),
    _required("value", LargeBinary),
)

versions = Table(
    "versions",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    _required("change", Text),
    _required("author", Text),
    _required("at", BigInteger),
    _required("summary", Text),
    _required("text", Text),
    _required("data", LargeBinary),
)

# The queue is the runs whose status is `queued`.
runs = Table(
    "runs",
    metadata,
    Column("key", _KEY, primary_key=True, autoincrement=False),
    _required("pipeline", Text),
    _required("version", Integer),
    _required("status", Text),
    _required("started", BigInteger),  # when it was received, until it starts
    _required("ended", BigInteger),  # 0 until it ends
    _required("duration_ms", BigInteger),  # -1 until it has both started and ended
    _required("triggered_by", Text),
    _required("history", Text),
    _required("silent", Boolean),
    _required("dead_letter", Boolean),
    _required("rejected", Boolean),  # it failed only on a topic's schema
    _required("size", BigInteger),
    Column("error", Text),
    _required("facts", LargeBinary),
    Column("trigger", LargeBinary),
    Column("visits", LargeBinary),
    # With the status first, one index serves a sort under any status filter.
    Index("runs_by_started", "status", "started"),
    Index("runs_by_ended", "status", "ended"),
    Index("runs_by_duration", "status", "duration_ms"),
    Index("runs_by_pipeline", "pipeline", "status", "started"),
    Index("runs_queued", "pipeline", "key", "size", sqlite_where=QUEUED),
    Index("runs_dead", "status", "started", "pipeline", "size", sqlite_where=DEAD_LETTER),
    Index("runs_silent", "status", "started", sqlite_where=SILENT),
    Index("runs_in_full", "pipeline", "status", "started", sqlite_where=IN_FULL),
)

# What an unfinished run has done so far. It moves into the run's row when the run ends.
progress = Table(
    "progress",
    metadata,
    Column("run", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    _required("visits", LargeBinary),
)

# An entry is deleted once it is delivered. Any other fate stays on record. A `refused` entry
# awaits a decision; a refused command never does, and is stored as `rejected`.
entries = Table(
    "entries",
    metadata,
    Column("key", _KEY, primary_key=True, autoincrement=False),
    _required("pipeline", Text),
    _required("node", Text),
    _required("type", Text),
    _required("version", Integer),
    _required("state", Text),
    _required("run", BigInteger),
    _required("produced", BigInteger),
    Column("expires", BigInteger),
    _required("command", Boolean),
    _required("size", BigInteger),
    Column("reason", Text),
    _required("message", LargeBinary),
    Index("entries_by_output", "state", "pipeline", "node", "type"),
    Index("entries_set_aside", "run", sqlite_where=SET_ASIDE),
)

node_state = Table(
    "node_state",
    metadata,
    Column("pipeline", Text, primary_key=True),
    Column("owner", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    _required("value", LargeBinary),
)

# Each trigger's name at its source. A row outlives its trigger until the source has forgotten it.
subscriptions = Table(
    "subscriptions",
    metadata,
    Column("identity", Text, primary_key=True),
    _required("pipeline", Text),
    _required("node", Text),
    _required("version", Integer),
    _required("removed", Boolean),
)

counters = Table(
    "counters",
    metadata,
    Column("span", Integer, primary_key=True),  # seconds
    Column("start", BigInteger, primary_key=True),  # seconds since 1970
    Column("pipeline", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    _required("count", BigInteger),
    sqlite_with_rowid=False,
)

# With each topic, the last reading that was pruned: the latest value, if no newer one is stored.
topics = Table(
    "topics",
    metadata,
    Column("id", _KEY, primary_key=True, autoincrement=False),
    _required("name", Text),
    _required("level", Text),
    _required("key", BigInteger),
    _required("at", BigInteger),
    _required("value", LargeBinary),
    _required("quality", Text),
    Column("unit", Text),
)

readings = Table(
    "readings",
    metadata,
    Column("key", _KEY, primary_key=True, autoincrement=False),
    _required("topic", BigInteger),
    _required("at", BigInteger),  # when it was measured
    Column("number", Double),
    _required("written", BigInteger),  # the bytes of all readings so far, so sizes need no scan
    _required("quality", Text),
    Column("unit", Text),
    _required("value", LargeBinary),
    Index("readings_by_time", "topic", "at", "key", "number"),
)

findings = Table(
    "findings",
    metadata,
    Column("key", _KEY, primary_key=True, autoincrement=False),
    _required("list", Text),
    _required("at", BigInteger),
    _required("topic", Text),
    _required("what", Text),
    _required("message", Text),
    _required("schema", Text),
    _required("stored", Boolean),
    Column("run", BigInteger),
    Index("findings_by_list", "list"),
)

# Triggers in the database refuse to change or delete its rows.
audit = Table(
    "audit",
    metadata,
    Column("key", _KEY, primary_key=True, autoincrement=False),
    _required("at", BigInteger),
    _required("by", Text),
    _required("action", Text),
    _required("subject", Text),
    _required("reason", Text),
    _required("detail", Text),
)
