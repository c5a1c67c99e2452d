"""The tree of a parsed expression."""

from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class Node:
    """`start` and `end` are offsets into the source, so that errors can quote it."""

    start: int
    end: int


@dataclass(eq=False)
class Literal(Node):
    value: Any


@dataclass(eq=False)
class Name(Node):
    name: str


@dataclass(eq=False)
class Template(Node):
    """A template literal, or text mixed with `{{ }}`."""

    parts: list[str | Node]


@dataclass(eq=False)
class Spread(Node):
    value: Node


@dataclass(eq=False)
class Array(Node):
    items: list[Node]


@dataclass(eq=False)
class Object(Node):
    entries: list[tuple[Node, Node] | Spread]


@dataclass(eq=False)
class Group(Node):
    """Parentheses: around one value, or around the parameters of an arrow function."""

    items: list[Node]


@dataclass(eq=False)
class Arrow(Node):
    parameters: list[Node]
    body: Node


@dataclass(eq=False)
class Member(Node):
    target: Node
    key: Node
    optional: bool


@dataclass(eq=False)
class Call(Node):
    target: Node
    arguments: list[Node]


@dataclass(eq=False)
class Unary(Node):
    operator: str
    operand: Node


@dataclass(eq=False)
class Binary(Node):
    left: Node
    operator: str
    right: Node


@dataclass(eq=False)
class Conditional(Node):
    test: Node
    then: Node
    otherwise: Node
