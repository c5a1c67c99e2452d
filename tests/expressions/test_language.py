"""Results are compared by repr, which tells 68 from 68.0 and 1 from True."""

from enum import StrEnum

import pytest

from plantline_engine.expressions import Values, compile_expression, compile_test

VARIABLES = [
    ("$input.nested.a['b']", 1),
    ("$trigger._metadata.topic", "a/b"),
    ("[$item.id, $index, $execution.id, $pipeline.name]", [4, 2, "r1", "demo"]),
    ('$node["read tags"].result', 5),
    ('$node["read" + " tags"].status', "completed"),
    ("$node.other", None),
    ("$node?.other?.result ?? 0", 0),
]
FIELDS = [
    ("$input.absent", None),
    ("$input.absent?.a.b.toFixed(1)", None),
    ("$input.nothing?.[1 / 0]", None),
    ("$input?.nested?.a?.b", 1),
    ("$input.name?.toUpperCase()", "ABC"),
    ("[$input.list[0], $input.list['1'], $input.list[-1], $input.list[0.5]]", [3, 1, None, None]),
    ("[$input.name[1], $input.name.length, $input.list.length]", ["b", 3, 3]),
    ("$input.name.value ?? $input.name", "abc"),
    ("{1: 'a'}[$input.absent] ?? 'unknown'", "unknown"),
    ("{20: 'a'}[$input.whole]", "a"),
    ("{in: 1, new: 2, größe: 3}.größe + {typeof: 1}.typeof", 4),
    ("$input.on?.5:1", 0.5),
]
LITERALS = [
    ("[0xff, 0b11, 0o17, 1_000, .5, 5., 1e3, 1.0, -0]", [255, 3, 15, 1000, 0.5, 5, 1000, 1, 0]),
    (r"'\x41\u0042\u{43}\n\'\q'", "ABC\n'q"),
    (r'"\ud83d\ude00"', "😀"),
    (r"`a${`b${1 + 1}`}\`\${}$`", "ab2`${}$"),
    ("``", ""),
    ("`${{a: {b: 1}}}`", '{"a":{"b":1}}'),
    ("[1, ...$input.list, ...'ab',]", [1, 3, 1, 2, "a", "b"]),
    ("{...{a: 1, b: 1}, b: 2, ['c' + 1]: 3, 1.50: 4,}", {"a": 1, "b": 2, "c1": 3, "1.5": 4}),
    ("{...$input.absent, ...(false && {a: 1}), $index}", {"$index": 2}),
    ("{a: [undefined, $input.absent]}", {"a": [None, None]}),
    ("[...[new Date(0), undefined]]", ["1970-01-01T00:00:00.000Z", None]),
    ("[undefined, new Date(0)].reverse().slice(1)", [None]),
    ("true ? {a: undefined} : 1", {"a": None}),
]
ARITHMETIC = [
    ("20 * 9 / 5 + 32", 68),
    ("[$input.value * 2, $input.whole + 0, -$input.whole, 7 / -7]", [43, 20, -20, -1]),
    ("$input.whole", 20.0),
    ("0.1 + 0.2", 0.30000000000000004),
    ("[-7 % 3, 7 % -3, 7.5 % 2, 7 % 3]", [-1, 1, 1.5, 1]),
    ("[2 ** 3 ** 2, 2 ** -1, (-2) ** 3, 4 ** 0.5]", [512, 0.5, -8, 2]),
    ("[$input.numeric * 2, +' 0x10 ', '3' - '1', -'1e3']", [43, 16, 2, -1000]),
    ("1e300 * 10", 1e301),
    ("['a' + 1 + 2, 1 + 2 + 'a', 'a' + true + [1]]", ["a12", "3a", "atrue[1]"]),
    ("$input.name + $input.numeric", "abc21.5"),
    ("$input.value.toFixed(0) + 1", "221"),
    ("$input.count + $input.value", 28.5),
]
BITS = [
    ("[6 & 3, 6 | 3, 6 ^ 3, ~6, 7.9 | 0]", [2, 7, 5, -7, 7]),
    ("[1 << 31, -1 >>> 0, -8 >> 1, 0xFFFFFFFF | 0]", [-(2**31), 2**32 - 1, -4, -1]),
    (
        "[$input.big & 1, $input.big >> 64, $input.big | 2, ~$input.big]",
        [1, 1, 2**64 + 3, -(2**64) - 2],
    ),
    ("[0x80000000 >> 40, -1 >>> 32]", [0, 2**32 - 1]),
]
LOGIC = [
    ("[true === 1, [true] === [1], {a: 0} === {a: false}, 1 === 1.0]", [False, False, False, True]),
    ("[null === undefined, $input.absent === undefined, '1' === 1]", [False, True, False]),
    ("[null == undefined, null == 0, '1.0' == 1, true == 1]", [True, False, True, True]),
    ("['a' == 0, '1.0' == '1', [] == 0, [1] != [1]]", [False, False, False, False]),
    ("[{a: 1, b: 2} === {b: 2, a: 1}, [1] === [1, 2], [] === {}]", [True, False, False]),
    ("['9' < '10', 'a' < 'b', '9' < 'a', $input.numeric >= 21.5]", [True] * 4),
    ("[0 || 'a', [] || 1, 0 && 1, {} && 2, 0 ?? 1, null ?? 1]", ["a", [], 0, 2, 0, 1]),
    ("[true || 1 / 0, false && 1 / 0, 1 ?? 1 / 0, true ? 1 : 1 / 0]", [True, False, 1, 1]),
    ("false ? 1 : false ? 2 : 3", 3),
    ("['nothing' in $input, 'absent' in $input, 1 in {1: 0}]", [True, False, True]),
    (
        "[1, '', true, null, [], $input.absent].map(x => typeof x).join()",
        "number,string,boolean,object,object,undefined",
    ),
]
ARROWS = [
    ("[1, 2].map(x => [10, 20].map(y => x + y))", [[11, 21], [12, 22]]),
    ("[1].map(x => [[2].map(x => x), x])", [[[2], 1]]),
    ("[5].map((x, i, all, extra) => [x, i, all, extra])", [[5, 0, [5], None]]),
    ("[1].map(() => $index)", [2]),
    ("[1].map(x => ({x}))", [{"x": 1}]),
    ("[{a: [1, 2], b: 3}].map(({a: [x, y], b}) => x + y + b)", [6]),
    ("[{a: 1}, {}].map(x => x.a).filter(x => x !== undefined)", [1]),
    ("[0, '1.5', '', '2'].filter(Boolean).map(Number).map(Math.round)", [2, 2]),
    ("[{PI: 3}].map(Math => Math.PI)", [3]),
]
LIBRARY = [
    ("[[1].includes(true), [true].includes(1), [[1]].includes([1])]", [False, False, True]),
    ("[$input.list.sort(), $input.list.reverse(), $input.list]", [[1, 2, 3], [2, 1, 3], [3, 1, 2]]),
    ("[[10, 9].sort(), ['b', 'a'].sort(), [].sort()]", [[9, 10], ["a", "b"], []]),
    ("Object.assign($input.nested, {c: 1}, null)", {"a": {"b": 1}, "c": 1}),
    ("[1, null, [2], true].join('|')", "1||[2]|true"),
    ("[1, [2, [3, [4]]]].flat(1e9)", [1, 2, 3, 4]),
    ("['😀a'.length, '😀a'[0], '😀a'.split('').reverse().join('')]", [2, "😀", "a😀"]),
    ("String.fromCharCode(0xd83d, 0xde00)", "😀"),
    ("'a'.replace('a', '$&')", "$&"),
    ("['B', 'a', 'A'].sort((a, b) => a.localeCompare(b))", ["a", "A", "B"]),
    ("[null, '', 'a', true, [], '1', 1].map(isNaN)", [True] * 5 + [False] * 2),
    (
        "[String(null), String([1]), {a: 1}.toString(), true.toString()]",
        ["null", "[1]", '{"a":1}', "true"],
    ),
    ("JSON.stringify({a: $input.whole, b: $input.absent})", '{"a":20,"b":null}'),
    ("Date.parse('2024-03-01 12:00')", 1709294400000),
    ("new Date(2024, 2, 0, 12)", "2024-02-29T12:00:00.000Z"),
    ("[new Date(5) - new Date(2), new Date(5) > 2, new Date(1) === new Date(1)]", [3, True, True]),
    ("[0].map(t => new Date(t)).map(date => date.getUTCFullYear())", [1970]),
    ("Math.abs(new Date() - Date.now()) < 60_000", True),
]


@pytest.mark.parametrize(
    ("source", "expected"),
    [*VARIABLES, *FIELDS, *LITERALS, *ARITHMETIC, *BITS, *LOGIC, *ARROWS, *LIBRARY],
)
def test_result(evaluate, source, expected):
    assert repr(evaluate(source)) == repr(expected)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("$input.big", 2**64 + 1),
        ("9007199254740993 + 2", 2**53 + 3),
        ("$input.big * 3 / 3 - 1", 2**64),
        ("$input.big * (10 / 2)", 5 * (2**64 + 1)),
        ("$input.big * $input.whole", 20 * (2**64 + 1)),
        ("$input.big % 10", 7),
        ("3 ** 50", 3**50),
        ("$input.big > $input.big - 1", True),
        ("Math.max(Math.round($input.big), Math.floor($input.big))", 2**64 + 1),
        ("`${$input.big}`", "18446744073709551617"),
        ("$input.big.toFixed(1)", "18446744073709551617.0"),
        ("$input.big.toString(16)", "10000000000000001"),
        ("Number('18446744073709551617')", 2**64 + 1),
        ("parseInt('18446744073709551617 parts')", 2**64 + 1),
        ("JSON.parse(JSON.stringify([$input.big]))", [2**64 + 1]),
    ],
)
def test_an_integer_keeps_every_digit(evaluate, source, expected):
    assert repr(evaluate(source)) == repr(expected)


@pytest.mark.parametrize("source", ["$input", "{{ $input }}", " {{$input}}\n"])
def test_a_test_uses_javascript_truthiness(source):
    test = compile_test(source)
    assert all(test(Values(value)) is True for value in ([], {}, "0", "false", -1, 0.5, True))
    assert all(test(Values(value)) is False for value in (0, 0.0, "", None, False))


def test_a_missing_field_is_false():
    assert compile_test("$input.absent")(Values({})) is False


def test_text_of_a_subclass_is_text():
    status = StrEnum("Status", ["completed"]).completed
    source = "[$input === 'completed', $input == 'completed', $input.toUpperCase(), `${$input}`]"
    assert compile_expression(source)(Values(status)) == [True, True, "COMPLETED", "completed"]


@pytest.mark.parametrize("name", ["__class__", "__dict__", "constructor", "real", "get", "upper"])
@pytest.mark.parametrize("value", [{}, [], "a", 1, True])
def test_a_field_is_never_a_python_attribute(value, name):
    assert compile_expression(f"$input.{name}")(Values(value)) is None


def test_no_user_text_becomes_a_python_name():
    source = "[$input.secret].map((scope, budget, type) => `${scope}{'\"\\n` + budget)"
    evaluator = compile_expression(source)
    assert evaluator(Values({"secret": "s"})) == ["s{'\"\n0"]
    assert "secret" not in evaluator.__code__.co_names + evaluator.__code__.co_consts
