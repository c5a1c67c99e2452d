"""A line to type in."""

from textual.widgets import Input


class Field(Input, inherit_bindings=False):
    BINDINGS = Input.BINDINGS  # without those that scroll, so that up and down stay free
    DEFAULT_CSS = """
    Field { width: 1fr; }
    Field > .input--cursor, Field:ansi > .input--cursor {
        background: $background; color: $foreground; text-style: reverse;
    }
    """

    def __init__(self, value: str = "", placeholder: str = "") -> None:
        super().__init__(value, placeholder, compact=True, select_on_focus=False)
        self.cursor_blink = False  # a blink is traffic on a slow link
        self.cursor_position = len(value)
