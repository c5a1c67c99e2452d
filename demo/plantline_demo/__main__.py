"""The demo's one background process: the simulated plant, and an engine that serves it.

It ends when its standard input does, so it cannot outlive whoever started it.
"""

import asyncio
import shutil
import sys
from importlib import resources
from pathlib import Path
from string import Template

from plantline_demo.press_line import press_line
from plantline_engine.api import process
from plantline_engine.workspace import Workspace


async def main(workspace: Workspace) -> None:
    stop = process.stop_on_signals()
    asyncio.get_running_loop().add_reader(sys.stdin, stop.set)
    async with press_line() as port, process.serving(workspace) as engine:
        text = resources.files("plantline_demo").joinpath("plant.yaml").read_text("utf-8")
        files = {"plant.yaml": Template(text).safe_substitute(mqtt_port=port)}
        await engine.registry.apply(files, engine.notice("demo"))
        process.report_ready()
        await engine.unless_crashed(stop.wait())
        asyncio.get_running_loop().remove_reader(sys.stdin)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    try:
        process.run(main(Workspace(folder / "demo")))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
