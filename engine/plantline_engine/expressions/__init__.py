"""The `{{ }}` language: JavaScript's expression syntax, compiled once to Python.

    tokens -> grammar -> syntax -> translate, infix -> program

At run time the code calls on `operators`, `access` and `library`. See docs/expressions.md.
"""

from .compiler import compile_expression, compile_test, compile_text, compile_value
from .errors import ExpressionError, ExpressionSyntaxError
from .references import referenced_nodes, rename_node, variables
from .scope import Evaluator, Scope, Values
from .tokens import has_expression
from .values import to_number, to_text

__all__ = [
    "Evaluator",
    "ExpressionError",
    "ExpressionSyntaxError",
    "Scope",
    "Values",
    "compile_expression",
    "compile_test",
    "compile_text",
    "compile_value",
    "has_expression",
    "referenced_nodes",
    "rename_node",
    "to_number",
    "to_text",
    "variables",
]
