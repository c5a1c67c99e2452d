"""Sticky notes."""

from pydantic import Field

from plantline_engine.sdk import Note


class StickyNote(Note):
    """Text on the canvas, for whoever reads the pipeline next. It never runs."""

    type = "note"
    category = "Utility"
    example = """
        node: {type: note, text: The limit comes from the tool maker's data sheet.}
    """

    text: str = Field(default="", max_length=10_000)
    """What it says."""
