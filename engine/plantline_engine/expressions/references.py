"""What a text refers to, for checks and for renaming.

These never raise: a pipeline is still edited while one of its expressions is broken.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from .errors import ExpressionSyntaxError
from .tokens import IDENTIFIER, Token, scan_expression, scan_template
from .values import quote

_EDGE = Token("END", "", 0, 0)


def variables(source: str, *, bare: bool = False) -> set[str]:
    """The `$names` that a text uses, each with its `$`. With `bare`, the braces are optional."""
    tokens = _tokens(source, bare)
    return {tokens[at].text for at in _variable_positions(tokens)}


def referenced_nodes(source: str, *, bare: bool = False) -> set[str]:
    """The nodes that a text names outright, as in `$node["name"]` or `$node.name`."""
    return {name.text for _, name in _node_references(source, bare)}


def rename_node(source: str, old: str, new: str, *, bare: bool = False) -> str:
    """The text with its references to one node renamed, and all else as it was."""
    pieces: list[str] = []
    position = 0
    for before, name in _node_references(source, bare):
        if name.text != old:
            continue
        if name.kind != "NAME":
            start, spelling = name.start, _escape(new, source[name.start - (name.kind == "TEXT")])
            if name.kind == "STRING":
                spelling = source[start] + spelling + source[start]
        elif re.fullmatch(IDENTIFIER, new):
            start, spelling = name.start, new
        else:
            start, spelling = before.start if before.kind == "." else name.start, f"[{quote(new)}]"
        pieces += source[position:start], spelling
        position = name.end
    return "".join(pieces) + source[position:]


def _escape(name: str, mark: str) -> str:
    """A name as it is written between two of these quotation marks."""
    text = quote(name)[1:-1]
    if mark != '"':
        text = text.replace('\\"', '"').replace(mark, f"\\{mark}")
    return text.replace("${", "\\${") if mark == "`" else text


def _tokens(source: str, bare: bool) -> list[Token]:
    tokens = [_EDGE]
    with suppress(ExpressionSyntaxError):
        # If this fails, the list keeps the tokens that came before the fault.
        tokens.extend(scan_expression(source) if bare else scan_template(source))
    return [*tokens, _EDGE]


def _variable_positions(tokens: list[Token]) -> Iterator[int]:
    for at, token in enumerate(tokens):
        if token.kind == "NAME" and token.text.startswith("$"):
            before, after = tokens[at - 1].kind, tokens[at + 1].kind
            is_key = before in ("{", ",") and after == ":"
            if before not in (".", "?.") and not is_key:
                yield at


def _node_references(source: str, bare: bool) -> Iterator[tuple[Token, Token]]:
    """Each token that names a node, after the one that precedes it."""
    tokens = _tokens(source, bare)
    for at in _variable_positions(tokens):
        if tokens[at].text != "$node":
            continue
        if tokens[at + 1].kind == "?." and tokens[at + 2].kind == "[":
            at += 1
        following = tokens[at + 1 : at + 6]
        match [token.kind for token in following]:
            case ["." | "?.", "NAME", *_] | ["[", "STRING", "]", *_]:
                yield following[0], following[1]
            case ["[", "`", "TEXT", "`", "]"]:
                yield following[1], following[2]
