"""Opening the console. `plantline` alone does that too."""

from pathlib import Path
from typing import Annotated

import typer

from plantline_tui.cli.app import Chosen, app
from plantline_tui.cli.output import show


@app.callback(invoke_without_command=True)
def plantline(
    context: typer.Context,
    workspace: Annotated[
        Path | None,
        typer.Option(
            "--workspace", "-w", metavar="DIR", help="The plant's folder; or PLANTLINE_WORKSPACE."
        ),
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    Chosen.folder = workspace
    if version:
        from importlib import metadata

        show(f"plantline {metadata.version('plantline')}")
        raise typer.Exit
