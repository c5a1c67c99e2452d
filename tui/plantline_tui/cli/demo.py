"""`plantline demo`."""

import time
from typing import Annotated

import typer

from plantline_engine.model import calls
from plantline_tui.cli.app import Chosen, app, ask
from plantline_tui.cli.output import show_table


@app.command()
def demo(
    context: typer.Context,
    headless: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, help="Run this long, then print a summary."),
    ] = None,
) -> None:
    """Start a simulated plant in a throwaway workspace, and open the console on it."""
    from plantline_demo.launch import demo_plant

    with demo_plant() as workspace:
        Chosen.folder = workspace.folder
        time.sleep(headless or 0)
        _summarise()


def _summarise() -> None:
    rows = [
        (one.name, m.runs, m.completed, m.failed, m.entries.get("delivered", 0))
        for one in ask(calls.ListPipelines())
        for m in [one.metrics]
    ]
    show_table([("PIPELINE", "RUNS", "COMPLETED", "FAILED", "DELIVERED"), *rows])
