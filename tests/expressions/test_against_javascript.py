"""QuickJS is the judge wherever the reference page names no difference."""

import json
import re
from itertools import product

import pytest
import quickjs
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from plantline_engine.expressions import ExpressionError, Values, compile_expression, to_text

SEEDED = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
INPUT = {"n": 21.5, "i": -7, "s": " Press-1 é ", "b": True, "z": None, "a": [3, -1.5, 10, 3]}

# Forms by the type that they give. N is a number, I a small integer, S text, B a boolean, A an
# array of numbers, and X any of them. Each is kept within what both languages define alike.
LEAVES = {
    "I": ["0", "1", "2", "5", "(-1)", "(-3)", "$input.i", "0x0F"],
    "N": ["$input.n", "0.1", "2.5", "(-2.5)", "1.005", "1e-7", "255", "1234.5678"],
    "S": ["$input.s", "''", "'a'", "'-'", "'s'", "'a,b,,c'", "'Straße'"],
    "B": ["true", "false", "$input.b"],
    "A": ["$input.a", "[]", "[1, 2, 3]"],
}
FORMS = {
    "I": [
        *("(Math.trunc(#N) % 9)", "Math.sign(#N)", "(#S.length % 9)", "(#I & #I)", "(#I ^ #I)"),
        *("#A.indexOf(#N, #I)", "#A.lastIndexOf(#N)", "#A.findIndex(x => x > #N)"),
        *("#A.findLastIndex(x => x < #N)", "#S.indexOf(#S, #I)", "#S.lastIndexOf(#S)"),
    ],
    "N": [
        *("#I", "(#N + #N)", "(#N - #N * #I)", "(#N * #N % 1e4)", "(#N / (Math.abs(#N) + 1))"),
        *("(#N % (#I || 7))", "(- #N)", "(#I ** 2)", "(~#I | #I)", "((#I << 30) % 1e4)"),
        *("((#I >>> 3) % 1e4)", "(#I >> 1)", "(#B ? #N : #N)", "(#N || #N)", "($input.z ?? #N)"),
        *("Math.round(#N)", "Math.floor(#N)", "Math.ceil(#N)", "Math.sqrt(Math.abs(#N))"),
        *("Math.min(#N, ...#A)", "Math.max(#N, #N)", "Number(#B)", "Number(String(#N))"),
        *("parseFloat(#N + ' x')", "parseInt(#I + '.9')", "parseInt('0x1' + Math.abs(#I), 16)"),
        *("#A.reduce((a, b, i) => a + b * i, #N)", "(#A.at(#I) ?? 0)", "(#A[#I] ?? 0)"),
        *("(#A.find(x => x > #N) ?? 0)", "(#A.findLast(x => x) ?? 0)", "(#S + 'x').charCodeAt(0)"),
    ],
    "S": [
        *("(#S + '' + #N)", "`${#N}/${#B}${#S}`", "String(#N)", "typeof (#X)", "(#S && #S)"),
        *("#S.toUpperCase()", "#S.toLowerCase()", "#S.trim()", "#S.trimStart()", "#S.trimEnd()"),
        *("#S.slice(#I)", "#S.slice(#I, #I)", "#S.substring(#I, #I)", "#S.substr(#I, #I)"),
        *("#S.charAt(#I)", "(#S.at(#I) ?? '')", "#S.padStart(#I, #S)", "#S.padEnd(9)"),
        *("#S.replace(#S, #S)", "#S.replaceAll(#S, #S)", "#S.repeat(2)", "#S.concat(#S, #N)"),
        *("#S.split(#S).join('|')", "#S.split(#S, #I).join()", "#A.join(#S)", "#I.toString(2)"),
        *("#N.toFixed(2)", "#N.toPrecision(3)", "encodeURIComponent(#S)"),
        *("JSON.stringify({a: #X, b: [#X, {}]}, null, #I)", "decodeURIComponent('%C3%A9+')"),
    ],
    "B": [
        *("(#N < #N)", "(#N >= #N)", "('x' + #S <= 'x' + #S)", "(#N === #N)", "(#S !== #S)"),
        *("(#N == String(#N))", "(#B == #I)", "(#B === #I)", "(#X == null)", "(!#X)"),
        *("Boolean(#X)", "Array.isArray(#X)", "Number.isInteger(#X)", "Number.isFinite(#X)"),
        *("#S.includes(#S, #I)", "#S.startsWith(#S, #I)", "#S.endsWith(#S)", "(#S in {a: 1})"),
        *("#A.includes(#X)", "#A.some(x => x > #N)", "#A.every((x, i) => x > i)"),
        *("Object.hasOwn({a: 1}, #S)", "(#B && #B || #B)"),
    ],
    "A": [
        *("[#N, ...#A]", "#A.map((x, i) => x * i + #N)", "#A.filter(x => x > #N)"),
        *("#A.slice(#I, #I)", "#A.concat(#A, #N)", "#A.toReversed()", "[#A, [#A]].flat(2)"),
        *("#A.toSorted((a, b) => b - a)", "#A.flatMap(x => [x, #N])", "JSON.parse(`[${#N}]`)"),
        *("Array.from({length: #I}, (_, i) => i)", "Object.values({...{a: #N}, b: #N, a: 1})"),
        *("Object.entries(#A).map(([key, x]) => key * x)", "Object.keys(#A).map(Number)"),
        "(Object.groupBy(#A, x => x > #N).true ?? [])",
    ],
}


@st.composite
def expressions(draw, kind="X", depth=3):
    if kind == "X":
        kind = draw(st.sampled_from("NSBAI"))
    form = draw(st.sampled_from(FORMS[kind] if depth else LEAVES[kind]))
    first, *holes = form.split("#")
    for hole in holes:
        inner = draw(expressions(hole[0], draw(st.integers(0, depth - 1))))
        first += f"({inner}){hole[1:]}"
    return first


@pytest.fixture(scope="module")
def javascript():
    context = quickjs.Context()
    context.eval(f"const $input = {json.dumps(INPUT)}")
    return lambda source: context.eval(f"JSON.stringify(({source}) ?? null)")


def ours(source):
    return to_text([compile_expression(source)(Values(INPUT))])[1:-1]


@settings(SEEDED, max_examples=600)
@given(source=expressions())
def test_random_expressions(javascript, source):
    assert ours(source) == javascript(source)


def test_precedence_of_every_pair_of_operators(javascript):
    symbols = re.findall(r"\S+", "** * / % + - << >> >>> < >= == !== & ^ | && ||")
    agreed, refusals = set(), []
    for first, second, (a, b, c) in product(symbols, symbols, [(7, 3, 2), (0, 1, 5), (2, 2, 1)]):
        source = f"{a} {first} {b} {second} {c}"
        try:
            result = ours(source)
        except ExpressionError as error:
            refusals.append(str(error))
        else:
            assert result == javascript(source), source
            agreed.add((first, second))
    documented = re.compile(" is (true|false), so |negative count|past the 32 bits")
    assert [refusal for refusal in refusals if not documented.search(refusal)] == []
    assert len(agreed) > 280


@settings(SEEDED, max_examples=200)
@given(
    number=st.floats(-1e20, 1e20) | st.floats(-9, 9).map(lambda x: round(x, 3)),
    digits=st.integers(1, 20),
)
def test_printing_numbers(javascript, number, digits):
    x = f"({number:.17e})"
    source = f"[{x}.toFixed({digits}), {x}.toPrecision({digits}), {x}.toExponential({digits})]"
    assert ours(source) == javascript(source)


@settings(SEEDED, max_examples=200)
@given(number=st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_as_text(javascript, number):
    assert to_text(number) == javascript(repr(number))


@settings(SEEDED, max_examples=60)
@given(time=st.integers(-(10**13), 10**14), parts=st.lists(st.integers(-70, 70), max_size=6))
def test_dates(javascript, time, parts):
    names = ["FullYear", "Month", "Date", "Day", "Hours", "Minutes", "Seconds", "Milliseconds"]
    getters = ", ".join(f"d.getUTC{name}()" for name in names)
    zoned = "d.toISOString().replace('Z', '-05:30')"
    results = f"d, {getters}, Date.parse({zoned}), Date.UTC(2024, ...{parts})"
    source = f"[new Date({time})].map(d => [{results}])"
    assert ours(source) == javascript(source)


@pytest.mark.parametrize(
    "call",
    [
        *(f"{name}(0.3)" for name in ("cbrt", "exp", "log", "log2", "log10", "sin", "cos", "tan")),
        *("asin(0.3)", "acos(0.3)", "atan(0.3)", "atan2(1, -2)", "hypot(3, 4, 5)", "pow(2, 0.3)"),
        *("PI", "E", "LN2", "LN10", "SQRT2", "round(0.49999999999999994)"),
    ],
)
def test_math(javascript, call):
    assert float(ours(f"Math.{call}")) == pytest.approx(
        float(javascript(f"Math.{call}")), rel=1e-14
    )
