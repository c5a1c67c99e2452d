"""Hands text to the user's own editor."""

import os
import shlex
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from textual.app import SuspendNotSupported

from plantline_engine.model.errors import BadInput, NotNow
from plantline_tui.shell.app import Console


def edit_outside(app: Console, text: str, suffix: str) -> str:
    """The console stands still meanwhile. The engine, a process of its own, does not."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with TemporaryDirectory(prefix="plantline-") as folder:
        file = Path(folder, f"draft{suffix}")
        file.write_text(text, encoding="utf-8")
        try:
            with app.suspend():
                failure = _run(editor, file)
        except SuspendNotSupported:
            raise NotNow("this console has no terminal to lend to an editor") from None
        if failure:
            raise BadInput(f"{editor} {failure}; nothing was changed")
        try:
            return file.read_text(encoding="utf-8")
        except (OSError, UnicodeError):
            raise BadInput("the editor left no UTF-8 text; nothing was changed") from None


def _run(editor: str, file: Path) -> str | None:
    """Never raises, since Textual would then not take the terminal back."""
    try:
        code = subprocess.call([*shlex.split(editor), file])
    except (OSError, ValueError):
        return "cannot be started: set $EDITOR to your editor"
    return f"ended with status {code}" if code else None
