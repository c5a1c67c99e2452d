import datetime
import subprocess
import sys
from urllib.parse import quote

import pytest

from plantline_engine.expressions import (
    ExpressionError,
    ExpressionSyntaxError,
    Values,
    compile_test,
    compile_text,
    compile_value,
    has_expression,
    to_number,
    to_text,
)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("{{ $input.count }}", 7),
        ("{{ $input.count }}\n", "7\n"),
        ("{{ $input.count }}{{ $input.whole }}", "720"),
        ("{{ $input.absent }}", None),
        ("{{ {a: {b: $index}} }}", {"a": {"b": 2}}),
        ("{{{a: {b: 1}}}}", {"a": {"b": 1}}),
        ("{{ '}}' }} {{ `}}${'}}'}` }}", "}} }}}}"),
        ('{"a":{"b":{{ $input.on }}}}', '{"a":{"b":true}}'),
        ("it's {a} ${b} }} {{ $input.list }}", "it's {a} ${b} }} [3,1,2]"),
        ({"a": [1, {"b": "{{ $index }}"}], "c": "$index"}, {"a": [1, {"b": 2}], "c": "$index"}),
        ({"{{ $index }}": 1.0}, {"2": 1.0}),
        ("{{ $index }}," * 20, "2," * 20),
    ],
)
def test_value(scope, value, expected):
    assert repr(compile_value(value)(scope)) == repr(expected)


def test_constants_and_inputs_are_not_copied(scope):
    constant = {"limits": [1, 2]}
    assert compile_value(constant)(None) is constant
    result = compile_value([constant, "{{ $input.list }}", "{{ {...$input} }}"])(scope)
    assert result[0] is constant
    assert result[1] is result[2]["list"] is scope.input["list"]


def test_a_selection_shares_the_items_of_its_input():
    rows = [{"a": 1}, {"a": 2}]
    assert compile_value("{{ $input.filter(row => row.a > 1) }}")(Values(rows))[0] is rows[1]


def test_each_run_gets_its_own_result():
    evaluator = compile_value({"a": "{{ $input }}"})
    assert [evaluator(Values(1)), evaluator(Values(2))] == [{"a": 1}, {"a": 2}]


@pytest.mark.parametrize("fault", ["{{ 1 + }}", "{{ $inpt }}", float("nan"), datetime.date.min])
def test_a_syntax_error_has_the_path_of_its_value(fault):
    with pytest.raises(ExpressionSyntaxError) as caught:
        compile_value({"good": "{{ 1 }}", "rows": [0, {"bad": fault}]})
    assert caught.value.path == ("rows", 1, "bad")


def test_text_is_always_text(scope):
    assert compile_text("{{ $input.count }}")(scope) == "7"
    assert compile_text("")(scope) == ""


def test_only_interpolated_parts_are_escaped():
    url = compile_text("/a b/{{ $input }}?n={{ 1 }}&t={{ `&${$input}` }}", quote)
    assert url(Values("x y")) == "/a b/x%20y?n=1&t=%26x%20y"


@pytest.mark.parametrize("compiler", [compile_text, compile_value])
@pytest.mark.parametrize("field", ["absent", "nothing"])
def test_text_refuses_a_missing_field_and_null(scope, compiler, field):
    with pytest.raises(ExpressionError, match=rf"^\$input.{field} is (missing|null), so"):
        compiler(f"out/{{{{ $input.{field} }}}}")(scope)


def test_only_what_is_used_is_read():
    class OnlyInput:
        input = 1

    assert compile_test("$input > 0 || $trigger.result || $node.a")(OnlyInput())


def test_a_source_is_compiled_once():
    assert compile_test("$input > 1") is compile_test("$input > 1")


def test_the_parser_is_loaded_only_for_an_expression():
    script = (
        "import sys, plantline_engine.expressions as e;"
        "e.compile_value({'a': 'b'}); e.compile_text('a'); e.variables('{{ $input }}');"
        "assert not {'lark', 'pydantic'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_has_expression():
    assert has_expression("a {{ b")
    assert not has_expression('{"a": {"b": "$input"}}')


def test_to_text():
    values = ["a", 20.0, 1e21, 1e-7, 2**64, True, None, {"é": [1.0, "\n"]}]
    texts = ["a", "20", "1e+21", "1e-7", str(2**64), "true", "null", '{"é":[1,"\\n"]}']
    assert list(map(to_text, values)) == texts


def test_to_number():
    values = [1, 2.5, 3.0, " 21.5 ", "-007", "0x1F", "1e3", str(2**64 + 1)]
    assert repr(list(map(to_number, values))) == repr([1, 2.5, 3, 21.5, -7, 31, 1000, 2**64 + 1])


@pytest.mark.parametrize(
    "value", ["", "1,5", "1_0", "nan", "1e999", "١", "9" * 5000, True, None, [1]]
)
def test_to_number_is_strict(value):
    with pytest.raises(ExpressionError, match="a number is needed"):
        to_number(value)
