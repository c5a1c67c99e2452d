import math

import pytest

from plantline_engine.expressions import (
    ExpressionError,
    ExpressionSyntaxError,
    Values,
    compile_expression,
    compile_text,
)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("$inpt.a", "unknown variable $inpt; did you mean $input?"),
        ("$json.a", "there are $input, $trigger"),
        ("input.a", "did you mean $input?"),
        ("value > 3", "a field is written $input.value"),
        ("True", "did you mean true?"),
        ("round(1)", "did you mean Math.round?"),
        ("Math.rond(1)", "did you mean Math.round?"),
        ("parseint('1')", "did you mean parseInt?"),
        ("[1].map(tag => tga)", "unknown name tga"),
        ("[[1].map(x => x), x]", "unknown name x"),
        ("$input.toUppercase()", "unknown method toUppercase; did you mean toUpperCase?"),
        ("$input.push(1)", "never changed in place"),
        ("$input.match('a')", "use a javascript node"),
        ("$input.replace(/a\\d'/g, '')", "regular expressions are not supported here"),
        ("$input[$index]()", "cannot be computed"),
        ("$input()", "$input is not a function"),
        ("__import__('os')", "unknown name __import__"),
        ("Math.round(1, 2)", "Math.round takes 1 argument, not 2"),
        ("$input.trim(1)", "trim takes no arguments, not 1"),
        ("$input.padStart()", "padStart takes 1 to 2 arguments, not 0"),
        ("Math.abs", "write ( ) after it"),
        ("Math", "Math is not a value"),
        ("Infinity", "every number here is finite"),
        ("new Set([1])", "for distinct items"),
        ("$node", "must be followed by the name of a node"),
        ("Object.keys($node)", "must be followed by the name of a node"),
        ("x => x", "an arrow function belongs in a call"),
        ("[1].includes(x => x)", "an arrow function belongs in a call"),
        ("[1].map(3)", "map needs a function"),
        ("[1].reduce(Math.max)", "reduce needs a function"),
        ("[1].map($item => 1)", "a parameter is a name without $"),
        ("[1].map(x => { return x })", "statements need a javascript node"),
        ("$input.a = 3", "to compare, write ==="),
        ("$input.a and $input.b", "write &&"),
        ("not $input.a", "write !"),
        ("$input.list.0", "write other keys as [0]"),
        ("$input.oil-level", "a field with a hyphen"),
        ("$input.a === “x”", "use straight quotes"),
        ("$input.a // why", "cannot hold comments"),
        ("$input.a >", "a value is missing"),
        ("$input.a 3", "an operator or a comma is missing"),
        ("$input.a ? 1", "unfinished"),
        ("-2 ** 2", "write (-a) ** b"),
        ("(1,5)", "a decimal takes a point"),
        ("007", "starts with a zero"),
        ("1e999", "not a finite number"),
        ("0b12", "not a finite number"),
        ("", "the expression is empty"),
        ("{{ }}", "the expression is empty"),
        ("[(1]", "this ( is not closed with )"),
        ("1)", "unexpected )"),
        ("'abc", "this text is not closed with '"),
        ("`abc", "this text is not closed with `"),
        ("{{ 1 }", "this {{ is not closed with }}"),
        ("{{ $input.a }} > 2", "put all of it inside one {{ }}"),
        ("1 > {{ $input.a }}", "write a field without {{ }}"),
        (r"'\ud800'", "no character"),
        (r"'C:\users'", r"write \\ for a backslash"),
    ],
)
def test_a_syntax_error_says_what_is_wrong(source, message):
    with pytest.raises(ExpressionSyntaxError) as caught:
        compile_expression(source)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("source", "place"),
    [
        ("a/{{ 1 }}/{{ $inpt }}", "(at character 14: `$inpt }}`)"),
        ("a\n{{ 1 +\n  $inpt }}\nb", "(at line 3, character 3: `$inpt }}`)"),
        ("a {{ 1", "(at character 3: `{{ 1`)"),
    ],
)
def test_a_syntax_error_says_where(source, place):
    with pytest.raises(ExpressionSyntaxError) as caught:
        compile_text(source)
    assert str(caught.value).endswith(place)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("$input.absent > -50", "$input.absent is missing, so it cannot be compared with -50"),
        ("0 <= $input.nothing", "$input.nothing is null, so it cannot be compared with 0"),
        ("$input.name > 3", '$input.name is the text "abc", so it cannot be compared with 3'),
        ("$input.name > $input.nothing", "$input.nothing is null"),
        ("$input.name.value > 3", '$input.name.value is missing ($input.name is the text "abc")'),
        ("$input.list.value > 3", "($input.list is an array)"),
        ("$input.list[5] + 1", "$input.list[5] is missing (the length of $input.list is 3)"),
        ("$input.absent?.a * 2", "$input.absent?.a is missing"),
        ("($input.absent ?? $input.other) * 2", "$input.other is missing"),
        ("[{}].map(tag => tag.value).reduce((a, b) => a + b, 0)", "tag.value is missing"),
        ("$input.absent.a", "$input.absent is missing, so $input.absent.a cannot be read"),
        ("($input.absent?.a).b", "cannot be read"),
        ("$input.nothing.a", "$input.nothing is null"),
        ("$node.other.result", 'the node "other" has not run'),
        ("$node[1]", "needs the name of a node"),
        ("-$input.nothing", "$input.nothing is null"),
        ("$input.absent & 1", "$input.absent is missing"),
        ("$input.on * 2", "$input.on is true"),
        ("$input.list * 2", "$input.list is an array"),
        ("$input.name + 1", '$input.name is the text "abc"'),
        ("$input.name + $input.absent", "$input.absent is missing"),
        ("$input.numeric + 1", "could add or join"),
        ("$input.numeric + $input.numeric", "could add or join"),
        ("'21,5' * 1", 'is the text "21,5"'),
        ("'a' + $input.nothing", "$input.nothing is null, so it cannot be put into text"),
        ("`${$input.absent}`", "$input.absent is missing, so it cannot be put into text"),
        ("['a', $input.absent].join('/')", "$input.absent is missing"),
        ("{[$input.absent]: 1}", "$input.absent is missing"),
        ("1 < $input.count < 9", "1 < $input.count is true"),
        ("$input.count & 4 === 4", "4 === 4 is true"),
        ("1 / 0", "1 / 0 divides by zero"),
        ("1 % ($input.count - 7)", "divides by zero: ($input.count - 7) is 0"),
        ("1 / (1e308 * 10)", "1e308 * 10 is too large a number"),
        ("(-8) ** 0.5", "has no finite result"),
        ("1 << 40", "multiply by 2 ** n"),
        ("1 >> -1", "negative count"),
        ("1 in $input.list", "use .includes( )"),
        ("[...$input.absent]", "$input.absent is missing, but an array is needed"),
        ("{...$input.list}", "$input.list is an array, but an object is needed"),
        ("$input.name.trim", "is a method; write ( ) after it"),
        ("$input.numeric.toFixed(1)", 'is the text "21.5", so it has no method toFixed'),
        ("$input.absent.trim()", "$input.absent is missing, so it has no method trim"),
        ("Math.round($input.nothing)", "$input.nothing is null, but Math.round needs a number"),
        ("Math.max(1, ...[2, null])", "an item of [2, null] is null"),
        ("Math.max(...[])", "takes at least 1 argument, not 0"),
        ("[null].map(Math.abs)", "an item is null"),
        ("Math.log(0)", "Math.log(0): there is no finite result for 0"),
        ("Number($input.name)", 'Number($input.name): the value is the text "abc"'),
        ("parseInt('x')", "does not start with a finite number"),
        ("(0.5).toString(2)", "only a whole number"),
        ("[].reduce((a, b) => a)", "needs a value to start from"),
        ("[1, 'a'].sort()", "all numbers or all text"),
        ("[1, 2].sort((a, b) => a > b)", "must give a number"),
        ("JSON.parse($input.name)", 'the text "abc", which is not JSON'),
        ("JSON.parse('NaN')", "not JSON"),
        ("JSON.parse('[1e999]')", "not JSON"),
        (r"""JSON.parse('"\\ud800"')""", "not JSON"),
        ("String.fromCharCode(0xd800)", "not that of a character"),
        ("decodeURIComponent('%ff')", "not percent-encoded UTF-8"),
        ("new Date($input.nothing)", "the value is null, which is not a time"),
        ("new Date('1700010100000')", "is not an ISO 8601 time"),
        ("new Date('2025-02-30')", "is not an ISO 8601 time"),
        ("new Date(1.7e18)", "is it in another unit?"),
    ],
)
def test_a_run_time_error_names_the_field(evaluate, source, message):
    with pytest.raises(ExpressionError) as caught:
        evaluate(source)
    assert message in str(caught.value)


NUMERIC_USES = [
    "$input * 1",
    "$input + 0",
    "1 / $input",
    "$input > 0",
    "$input | 0",
    "Number($input)",
]


@pytest.mark.parametrize("source", NUMERIC_USES)
@pytest.mark.parametrize("payload", ["", " ", None, "NaN", "Infinity", math.nan, math.inf])
def test_an_empty_or_non_finite_reading_is_never_a_number(source, payload):
    with pytest.raises(ExpressionError, match=r"\$input"):
        compile_expression(source)(Values(payload))


@pytest.mark.parametrize("source", ["$input", "[$input]", "`${$input}`", "JSON.stringify($input)"])
@pytest.mark.parametrize("payload", [math.nan, -math.inf, b"\xff"])
def test_what_json_cannot_hold_does_not_come_out(source, payload):
    with pytest.raises(ExpressionError):
        compile_expression(source)(Values(payload))


def test_a_failing_scope_gives_an_expression_error():
    class Broken(Values):
        def node(self, name):
            raise KeyError(name)

    with pytest.raises(ExpressionError, match="KeyError"):
        compile_expression("$node.a")(Broken())
