"""Plant data as text that is safe to put on a terminal."""

import re

# C0 and C1 controls, line separators, the marks that reorder a line, and lone surrogates.
_CONTROLS = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def visible(text: str) -> str:
    r"""Write each control character as its escape, such as `\n`, `\x1b` or `\u202e`."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
