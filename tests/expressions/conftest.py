import json

import pytest

from plantline_engine.expressions import Values, compile_expression

READING = {
    "value": 21.5,
    "count": 7,
    "whole": 20.0,
    "name": "abc",
    "numeric": "21.5",
    "empty": "",
    "nothing": None,
    "on": True,
    "list": [3, 1, 2],
    "nested": {"a": {"b": 1}},
    "big": 2**64 + 1,
}


@pytest.fixture
def scope():
    return Values(
        input=json.loads(json.dumps(READING)),
        trigger={"_metadata": {"topic": "a/b"}, "result": {"series": "s1"}},
        item={"id": 4},
        index=2,
        execution={"id": "r1"},
        pipeline={"name": "demo"},
        nodes={"read tags": {"result": 5, "status": "completed", "error": None}},
    )


@pytest.fixture
def evaluate(scope):
    """Evaluates on the sample reading, and checks that the reading is left as it was."""
    yield lambda source: compile_expression(source)(scope)
    assert repr(scope.input) == repr(READING)
