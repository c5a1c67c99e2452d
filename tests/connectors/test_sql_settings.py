"""What is checked with no database, and the SQL for the two that no test has a server for."""

from importlib.util import find_spec

import pytest

from plantline_engine.connectors.sql._dialects import Mssql, Oracle
from plantline_engine.model import declarations
from tests.support.connecting import connection, node
from tests.support.plant import chain, problems

FILE = connection("sql", dialect="sqlite", database="readings.db")
SERVER = {"host": "127.0.0.1", "username": "plantline", "database": "mes"}


@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        ("sql.query", {"statement": "SELECT {{ $input.n }}"}, "write :name here"),
        ("sql.execute", {"statement": "DELETE FROM t WHERE a = '{{ $input }}'"}, "parameters: {"),
        ("sql.query", {"statement": "SELECT :n"}, ":n has no value"),
        ("sql.query", {"statement": "SELECT :lime", "parameters": {"line": 1}}, "mean 'line'"),
        ("sql.query", {"statement": "SELECT ':n'", "parameters": {"n": 1}}, "no :n outside quotes"),
        ("sql.query", {"statement": " "}, "write a SQL statement"),
        ("sql.insert", {"table": "{{ $input.table }}"}, "cannot come from data"),
        ("sql.insert", {"table": "t", "on_conflict": "keep"}, "with key"),
    ],
)
def test_a_faulty_node_is_explained(kind, settings, expected):
    [problem] = problems(f"{FILE}\n---\n{chain(node(kind, **settings))}")
    assert expected in problem


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"dialect": "sqlite", "database": "../plant/plantline.db"}, "the workspace's own"),
        ({"dialect": "sqlite", "database": ":memory:"}, "would lose its rows"),
        ({"dialect": "sqlite"} | SERVER, "SQLite is a file"),
        ({"dialect": "postgres", "database": "mes"}, "'host' is required for postgres"),
    ],
)
def test_a_faulty_connection_is_explained(settings, expected):
    [problem] = problems(connection("sql", **settings))
    assert expected in problem


@pytest.mark.parametrize(
    ("dialect", "extra"),
    [("postgres",) * 2, ("mariadb", "mysql"), ("mysql",) * 2, ("mssql",) * 2, ("oracle",) * 2],
)
def test_a_missing_driver_gives_the_install_command(monkeypatch, dialect, extra):
    drivers = ("asyncpg", "asyncmy", "aioodbc", "oracledb")
    monkeypatch.setattr(declarations, "find_spec", lambda m: m not in drivers and find_spec(m))
    [problem] = problems(connection("sql", dialect=dialect, **SERVER))
    assert f"'{dialect}' needs the '{extra}' extra: pip install '.[{extra}]'" in problem


def test_the_upserts_of_sql_server_and_oracle():
    def upsert(dialect, changed):
        return object.__new__(dialect).upsert("T", ["K", "V"], ["K"], changed)

    insert = "WHEN NOT MATCHED THEN INSERT (K, V) VALUES (s.K, s.V)"
    assert upsert(Mssql, ["V"]) == (
        "MERGE INTO T WITH (HOLDLOCK) t USING (SELECT ? AS K, ? AS V) s ON t.K = s.K "
        f"WHEN MATCHED THEN UPDATE SET t.V = s.V {insert};"
    )
    assert upsert(Oracle, []) == (
        f"MERGE INTO T t USING (SELECT :1 AS K, :2 AS V FROM dual) s ON (t.K = s.K) {insert}"
    )
