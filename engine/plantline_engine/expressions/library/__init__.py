"""Every function and method of the language. There are no others: data holds no functions."""

from ..errors import shorten, suggest
from ..tokens import NO_REGEX
from . import arrays, dates, objects, text  # noqa: F401 (they register themselves)
from .numbers import CONSTANTS
from .registry import FUNCTIONS, METHODS, CallSite, Function, call, call_method

__all__ = [
    "CONSTANTS",
    "FUNCTIONS",
    "METHODS",
    "NAMESPACES",
    "CallSite",
    "Function",
    "call",
    "call_method",
    "explain_method",
    "explain_name",
]

NAMESPACES = {name.partition(".")[0] for name in FUNCTIONS if "." in name}

_NAME_ADVICE = {
    **dict.fromkeys(["NaN", "Infinity"], "every number here is finite"),
    **dict.fromkeys(["RegExp", "new RegExp"], NO_REGEX),
    "new Set": "for distinct items write .filter((x, i, all) => all.indexOf(x) === i)",
    "None": "write null",
    "Date": "write new Date( ) or Date.now( )",
    "Math.random": "use a javascript node",
}
_METHOD_ADVICE = {
    **dict.fromkeys(["match", "matchAll", "search", "test", "exec"], NO_REGEX),
    **dict.fromkeys(
        ["push", "pop", "shift", "unshift", "splice", "fill", "forEach"],
        "values are never changed in place; use concat, slice, at or map",
    ),
    **dict.fromkeys(
        ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"],
        "there are no locales; use toFixed or toISOString",
    ),
    "length": "write .length without ( )",
    "contains": "did you mean includes?",
}


def explain_name(name: str, in_scope: list[str]) -> str:
    """Why a name cannot stand for a value."""
    if name in _NAME_ADVICE:
        return f"{name} is not supported: {_NAME_ADVICE[name]}"
    if name in FUNCTIONS:
        return f"{name} is a function; write ( ) after it"
    if name in NAMESPACES:
        example = next(known for known in FUNCTIONS if known.startswith(f"{name}."))
        return f"{name} is not a value; call one of its functions, such as {example}( )"
    qualified = [known for known in FUNCTIONS if known.endswith(f".{name}")]
    known = [*in_scope, *FUNCTIONS, *CONSTANTS, *NAMESPACES, "true", "false", "null"]
    advice = suggest(qualified[0] if qualified else name, known)
    if not advice and name.isidentifier():
        advice = f'; a field is written $input.{shorten(name)}, and text "{shorten(name)}"'
    return f"unknown name {shorten(name)}{advice}"


def explain_method(name: str) -> str:
    advice = f"; {_METHOD_ADVICE[name]}" if name in _METHOD_ADVICE else suggest(name, METHODS)
    return f"unknown method {shorten(name)}{advice}"
