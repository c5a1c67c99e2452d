"""Runs the examples of the reference page."""

import json
import re
from pathlib import Path

import pytest

from plantline_engine.expressions import ExpressionError, Values, compile_expression, compile_value
from plantline_engine.expressions.library import CONSTANTS, FUNCTIONS, METHODS

PAGE = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
COMPILERS = {"js": compile_expression, "text": compile_value}
EXAMPLES = [
    (language, *map(str.strip, line.split("→")))
    for language, block in BLOCKS
    if language in COMPILERS
    for line in block.splitlines()
]


@pytest.mark.parametrize(("language", "source", "shown"), EXAMPLES)
def test_example(language, source, shown):
    evaluator, scope = COMPILERS[language](source), Values(json.loads(dict(BLOCKS)["json"]))
    if shown.startswith("fails: "):
        with pytest.raises(ExpressionError, match=re.escape(shown.removeprefix("fails: "))):
            evaluator(scope)
    else:
        assert repr(evaluator(scope)) == repr(json.loads(shown))


def test_the_page_lists_the_whole_library_and_nothing_more():
    section = PAGE[PAGE.index("## Functions") : PAGE.index("## Limits")]
    rows = "".join(line for line in section.splitlines() if line.startswith("|"))
    listed = set(re.findall("`(.*?)`", rows)) - {"length", "getUTC..."}
    assert listed == {name.replace("getUTC", "get") for name in (*CONSTANTS, *FUNCTIONS, *METHODS)}
