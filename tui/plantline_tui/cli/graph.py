"""Prints a pipeline's drawing."""

from pathlib import Path
from typing import Annotated

import typer

from plantline_engine.model import calls
from plantline_engine.model.errors import BadInput, NotFound, hint
from plantline_engine.model.values import Json
from plantline_tui.cli.app import app, ask, read_files
from plantline_tui.cli.output import say, show

Drawable = tuple[Json, dict[str, tuple[str, ...]]]
"""A pipeline's data, and the ports of its nodes."""


@app.command()
def graph(
    what: Annotated[str, typer.Argument(metavar="NAME|FILE", help="A saved pipeline, or a file.")],
    pipeline: Annotated[str | None, typer.Option(help="Which one, of several in a file.")] = None,
    version: Annotated[int | None, typer.Option(help="An earlier version of a saved one.")] = None,
    compact: Annotated[bool, typer.Option("--compact", help="One line for each node.")] = False,
    ascii_only: Annotated[bool, typer.Option("--ascii", help="Use only ASCII.")] = False,
) -> None:
    """Draw a pipeline as the editor does, for a ticket or a review. A file needs no engine."""
    from plantline_tui.canvas import draw, graph_of

    if Path(what).suffix.lower() in (".yaml", ".yml", ".json") or Path(what).is_file():
        found = _in_file(Path(what), pipeline)
    else:
        saved = ask(calls.GetDefinition("pipeline", what, version))
        found = {what: (saved.data, saved.ports)}
    for number, (name, (data, ports)) in enumerate(found.items()):
        heading = [*[""] * bool(number), f"{name}:"] * (len(found) > 1)
        drawing = draw(graph_of(data, ports), ascii=ascii_only, compact=compact)
        for line in [*heading, *drawing.splitlines()]:
            show(line)
        if not drawing:
            say(f"'{name}' has no nodes")


def _in_file(file: Path, wanted: str | None) -> dict[str, Drawable]:
    """A pipeline with faults is drawn too, as far as it can be read."""
    from plantline_engine.model.pipeline import Pipeline, Template
    from plantline_engine.model.validation import check
    from plantline_engine.sdk.catalogue import discover

    checked = check(read_files([file]), discover())
    found: dict[str, Drawable] = {}
    for one in checked.definitions:
        if isinstance(one.model, Pipeline | Template):
            ports = {name: node.ports for _, name, node in one.model.walk()}
            found[one.model.name] = one.data, ports
    if not found:
        raise BadInput(f"{file} holds no pipeline to draw", checked.errors)
    if wanted is not None and wanted not in found:
        raise NotFound(f"{file} has no pipeline '{wanted}'{hint(wanted, found)}")
    return {name: one for name, one in found.items() if wanted in (None, name)}
