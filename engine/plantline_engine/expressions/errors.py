"""What can go wrong: before a run (syntax) or during one (data)."""

from collections.abc import Iterable
from difflib import get_close_matches

_EXCERPT = 24


class ExpressionSyntaxError(ValueError):
    """An expression cannot be compiled.

    `position` is an offset into `source`, and `path` leads to `source` within the compiled value.
    """

    def __init__(self, problem: str, position: int = 0) -> None:
        super().__init__(problem)
        self.problem = problem
        self.position = position
        self.source = ""
        self.path: tuple[str | int, ...] = ()

    def __str__(self) -> str:
        source, position = self.source, self.position
        if not source.strip():
            return self.problem
        if not source[position:].strip():
            return f"{self.problem} (at the end of `{shorten(source.strip())}`)"
        line_start = source.rfind("\n", 0, position) + 1
        place = f"character {position - line_start + 1}"
        if "\n" in source.strip():
            line = source.count("\n", 0, position) + 1
            place = f"line {line}, {place}"
        excerpt = source[position : position + _EXCERPT].splitlines()[0]
        return f"{self.problem} (at {place}: `{excerpt}`)"


class ExpressionError(Exception):
    """An expression cannot be evaluated on this data."""


class UnplacedError(ExpressionError):
    """Raised where the user's text is not at hand. A call that it passes through adds its own."""


def shorten(text: str, limit: int = 80) -> str:
    """The text on one line, with its middle left out if it is long."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} ... {text[-limit // 2 :]}"
    return " ".join(map(str.strip, text.splitlines()))


def suggest(name: str, known: Iterable[str]) -> str:
    """A clause that offers the nearest known name, or nothing if none is near."""
    spellings = {candidate.lower(): candidate for candidate in known}
    near = get_close_matches(name.lower(), spellings, n=1, cutoff=0.7)
    return f"; did you mean {spellings[near[0]]}?" if near else ""
