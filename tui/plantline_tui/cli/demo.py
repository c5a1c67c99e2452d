"""`plantline demo`."""

import time
from typing import Annotated

import typer

from plantline_engine.model import calls
from plantline_tui.cli.app import Chosen, app, ask
from plantline_tui.cli.console import Ascii, NoMouse, Theme, need_terminal
from plantline_tui.cli.output import say, show_table


@app.command()
def demo(
    headless: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, help="Run this long, then print a summary."),
    ] = None,
    ascii_only: Ascii = False,
    no_mouse: NoMouse = False,
    theme: Theme = "terminal",
) -> None:
    """Start a simulated plant in a throwaway workspace, and open the console on it."""
    from plantline_demo.launch import demo_plant

    if headless is None:
        need_terminal("--headless 5 prints a summary instead")
        say("starting the simulated plant...")
    with demo_plant() as workspace:
        if headless is None:
            from plantline_tui.shell.terminal import run_console

            run_console(workspace, "runs", ascii_only, not no_mouse, theme)
        else:
            Chosen.folder = workspace.folder
            time.sleep(headless)
            _summarise()


def _summarise() -> None:
    rows = [
        (one.name, m.runs, m.completed, m.failed, m.entries.get("delivered", 0))
        for one in ask(calls.ListPipelines())
        for m in [one.metrics]
    ]
    show_table([("PIPELINE", "RUNS", "COMPLETED", "FAILED", "DELIVERED"), *rows])
