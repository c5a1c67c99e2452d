"""Whatever is typed and whatever arrives: a result in strict JSON, or a foreseen error."""

import json
import re
from contextlib import suppress
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plantline_engine.expressions import (
    ExpressionError,
    ExpressionSyntaxError,
    Values,
    compile_expression,
    compile_value,
    rename_node,
)
from plantline_engine.expressions.library import FUNCTIONS, METHODS

ODD_VALUES = [None, True, 0, -1, 2.5, 1e308, -(10**308), "", "é😀", "7", [], [[1, "a"]], {"a": 1}]
OPERATORS = re.findall(r"\S+", "+ - * / % ** & | ^ << >> >>> < >= == === in && ??")
PIECES = [
    *OPERATORS,
    *re.findall(
        "[^ ]+", "( ) [ ] { } {{ }} ` ${ ' \" \\ , . ?. ? : ... => ! typeof new x 1 .5 \r \n"
    ),
    *(
        "$input",
        "$node",
        "Math",
        "Date",
        ".map(",
        "x => ",
        ".length",
        "'a'",
        "[1]",
        "Number",
        "null",
    ),
]


def check(evaluator, value):
    try:
        result = evaluator(Values(value))
    except ExpressionError as error:
        unforeseen = error.__cause__
    else:
        unforeseen = None
        assert (
            json.loads(json.dumps(result, allow_nan=False, ensure_ascii=False).encode()) == result
        )
    assert unforeseen is None, value


@pytest.mark.parametrize(
    "source",
    [
        *(f"$input[0] {symbol} $input[1]" for symbol in OPERATORS),
        *("$input[0][$input[1]]", "{...$input[0], [$input[1]]: [...$input[1]]}"),
    ],
)
def test_operators_on_odd_values(source):
    for pair in product(ODD_VALUES, repeat=2):
        check(compile_expression(source), list(pair))


@pytest.mark.parametrize("callee", [*FUNCTIONS, *(f"$input[2].{name}" for name in METHODS)])
def test_the_library_on_odd_values(callee):
    evaluators = []
    for arguments in (
        "",
        "$input[0]",
        "$input[0], $input[1]",
        "x => $input[0]",
        "$input[0], x => x",
    ):
        with suppress(ExpressionSyntaxError):
            evaluators.append(compile_expression(f"{callee}({arguments})"))
    assert evaluators
    receivers = [None] if callee in FUNCTIONS else [2.5, 1e308, "", "é😀", [], [[1, "a"], 2], {}]
    for evaluator, *values in product(evaluators, ODD_VALUES, ODD_VALUES, receivers):
        check(evaluator, values)


@settings(derandomize=True, deadline=None, database=None, max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_anything_typed(text):
    source = f"{{{{ {text} }}}}"
    assert rename_node(source, "absent", "other") == source
    try:
        evaluator = compile_value(source)
    except ExpressionSyntaxError as error:
        message = str(error)
    else:
        check(evaluator, {"x": [1]})
        return
    assert "(at " in message
