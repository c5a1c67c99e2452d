"""JavaScript's expression grammar, and the tree that each of its rules builds."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import lark

from . import syntax
from .errors import ExpressionSyntaxError, shorten
from .syntax import Literal, Node
from .tokens import Token
from .values import NUMBERS, UNDEFINED, as_number, to_text

_GRAMMAR = r"""
?start: coalesce
    | coalesce "?" start ":" start                      -> conditional
    | (name | group) "=>" start                         -> arrow

?coalesce: either     | coalesce "??" either            -> binary
?either:   both       | either "||" both                -> binary
?both:     bit_or     | both "&&" bit_or                -> binary
?bit_or:   bit_xor    | bit_or "|" bit_xor              -> binary
?bit_xor:  bit_and    | bit_xor "^" bit_and             -> binary
?bit_and:  equality   | bit_and "&" equality            -> binary
?equality: order      | equality EQUALITY order         -> binary
?order:    shift      | order ORDER shift               -> binary
?shift:    sum        | shift SHIFT sum                 -> binary
?sum:      product    | sum SIGN product                -> binary
?product:  power      | product PRODUCT power           -> binary
?power:    prefixed   | postfix "**" power              -> binary
?prefixed: postfix    | (SIGN | PREFIX) prefixed        -> unary

?postfix: name | group
    | NUMBER                                            -> number
    | STRING                                            -> string
    | "`" TEXT ("${" start "}" TEXT)* "`"               -> template
    | "[" _items? "]"                                   -> array
    | "{" _entries? "}"                                 -> object
    | "new" NAME                                        -> new
    | postfix ("." | "?.") NAME                         -> field
    | postfix "?."? "[" start "]"                       -> index
    | postfix "(" _items? ")"                           -> call

name: NAME
group: "(" _items? ")"
_items: _item_list ","?
_item_list: (_item_list ",")? (start | spread)
_entries: _entry_list ","?
_entry_list: (_entry_list ",")? (entry | spread)
entry: NAME | (NAME | STRING | NUMBER | "[" start "]") ":" start
spread: "..." start

%declare NAME NUMBER STRING TEXT EQUALITY ORDER SHIFT SIGN PRODUCT PREFIX
"""

# One terminal for all the operators of a rank keeps the table small, and quick to build.
_RANKS = {
    "EQUALITY": "== != === !==",
    "ORDER": "< <= > >= in",
    "SHIFT": "<< >> >>>",
    "SIGN": "+ -",
    "PRODUCT": "* / %",
    "PREFIX": "! ~ typeof",
}
_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": UNDEFINED}
_NO_STATEMENTS = "statements need a javascript node"
_ADVICE = {
    "=": "to compare, write ===",
    "and": "write &&",
    "or": "write ||",
    "not": "write !",
    "if": "write test ? this : that",
    "**": "write (-a) ** b or -(a ** b)",
    "{": "within an expression, write a field without {{ }}",
    **dict.fromkeys(["//", "/*"], "an expression cannot hold comments"),
    **dict.fromkeys(["++", "--"], "an expression changes nothing"),
    **dict.fromkeys("“”‘’„", "use straight quotes"),
    **dict.fromkeys([";", "return", "const", "let", "var", "function"], _NO_STATEMENTS),
}


class _Terminal(NamedTuple):
    """A token, with the grammar's name for it. Lark's parser reads only `type`."""

    type: str
    kind: str
    text: str
    start: int
    end: int


def parse(tokens: Iterable[Token]) -> Node:
    """The tree of one expression. Takes tokens up to the first END, and no more."""
    grammar, terminals = _load()
    parser: Any = grammar.parse_interactive()
    previous = None
    for token in tokens:
        try:
            tree: Node = parser.feed_token(_Terminal(terminals.get(token.kind, token.kind), *token))
        except lark.UnexpectedToken as error:
            problem = _explain(token, previous, error.expected)
            raise ExpressionSyntaxError(problem, token.start) from None
        if token.kind == "END":
            break
        previous = token
    return tree


@cache
def _load() -> tuple[lark.Lark, dict[str, str]]:
    grammar = lark.Lark(
        _GRAMMAR, parser="lalr", lexer="basic", keep_all_tokens=True, transformer=_Builder()
    )
    terminals = {terminal.pattern.value: terminal.name for terminal in grammar.terminals}
    terminals |= {symbol: rank for rank, symbols in _RANKS.items() for symbol in symbols.split()}
    return grammar, terminals | {"END": "$END"}


def _explain(token: Token, previous: Token | None, expected: set[str]) -> str:
    after = previous.kind if previous else ""
    if after == "?." and token.kind == "(":
        return "?.( ) is not supported; write value?.method( )"
    if after in (".", "?.") or (token.kind == "NUMBER" and token.text.startswith(".")):
        return 'a name must follow the dot; write other keys as [0] or ["a key"]'
    if previous is None and token.kind == "END":
        return "the expression is empty"
    for culprit in (token, previous):
        if culprit and culprit.kind != "STRING" and culprit.text in _ADVICE:
            return f"unexpected {culprit.text}; {_ADVICE[culprit.text]}"
    if "STRING" in expected:
        return "a value is missing"
    if token.kind in ("NAME", "NUMBER", "STRING"):
        return "an operator or a comma is missing"
    return "the expression is unfinished" if token.kind == "END" else f"unexpected {token.kind}"


def _span(children: list[Any]) -> tuple[int, int]:
    return children[0].start, children[-1].end


def _nodes(children: list[Any]) -> list[Any]:
    return [child for child in children if not isinstance(child, _Terminal)]


def _is_constant(node: Node) -> bool:
    return isinstance(node, Literal) and node.value is not UNDEFINED


class _Builder(lark.Transformer[Any, Node]):
    def conditional(self, children: list[Any]) -> Node:
        return syntax.Conditional(*_span(children), *_nodes(children))

    def arrow(self, children: list[Any]) -> Node:
        head, _, body = children
        parameters = head.items if isinstance(head, syntax.Group) else [head]
        return syntax.Arrow(*_span(children), parameters, body)

    def binary(self, children: list[Any]) -> Node:
        left, operator, right = children
        return syntax.Binary(*_span(children), left, operator.text, right)

    def unary(self, children: list[Any]) -> Node:
        operator, operand = children
        if operator.text == "-" and isinstance(operand, Literal) and type(operand.value) in NUMBERS:
            return Literal(*_span(children), -operand.value)
        return syntax.Unary(*_span(children), operator.text, operand)

    def number(self, children: list[Any]) -> Literal:
        text = children[0].text
        if re.match("0[0-9]", text):
            problem = f"{shorten(text)} starts with a zero; drop it, or put the digits in quotes"
            raise ExpressionSyntaxError(problem, children[0].start)
        value = as_number(text.replace("_", ""))
        if value is None:
            raise ExpressionSyntaxError(
                f"{shorten(text)} is not a finite number", children[0].start
            )
        return Literal(*_span(children), value)

    def string(self, children: list[Any]) -> Literal:
        return Literal(*_span(children), children[0].text)

    def template(self, children: list[Any]) -> Node:
        # Texts and expressions alternate, with one mark between each two.
        parts = [child.text if isinstance(child, _Terminal) else child for child in children[1::2]]
        return syntax.Template(*_span(children), [part for part in parts if part])

    def array(self, children: list[Any]) -> Node:
        items = _nodes(children)
        if all(map(_is_constant, items)):
            return Literal(*_span(children), [item.value for item in items])
        return syntax.Array(*_span(children), items)

    def object(self, children: list[Any]) -> Node:
        entries = _nodes(children)
        if all(isinstance(entry, tuple) and all(map(_is_constant, entry)) for entry in entries):
            fields = {to_text(key.value): value.value for key, value in entries}
            return Literal(*_span(children), fields)
        return syntax.Object(*_span(children), entries)

    def entry(self, children: list[Any]) -> tuple[Node, Node]:
        first = children[0]
        if first.kind == "[":
            return children[1], children[-1]
        key = self.number([first]) if first.kind == "NUMBER" else self.string([first])
        return key, self.name(children) if len(children) == 1 else children[-1]

    def spread(self, children: list[Any]) -> Node:
        return syntax.Spread(*_span(children), children[1])

    def name(self, children: list[Any]) -> Node:
        text = children[0].text
        if text in _CONSTANTS:
            return Literal(*_span(children), _CONSTANTS[text])
        return syntax.Name(*_span(children), text)

    def new(self, children: list[Any]) -> Node:
        return syntax.Name(*_span(children), f"new {children[1].text}")

    def group(self, children: list[Any]) -> Node:
        return syntax.Group(*_span(children), _nodes(children))

    def field(self, children: list[Any]) -> Node:
        target, dot, name = children
        return syntax.Member(*_span(children), target, self.string([name]), dot.kind == "?.")

    def index(self, children: list[Any]) -> Node:
        return syntax.Member(*_span(children), children[0], children[-2], children[1].kind == "?.")

    def call(self, children: list[Any]) -> Node:
        return syntax.Call(*_span(children), children[0], _nodes(children[1:]))
