"""The demo's one background process: the simulated plant, and an engine that serves it.

It ends when its standard input does, so it cannot outlive whoever started it.
"""

import asyncio
import gc
import shutil
import sqlite3
import sys
from contextlib import closing
from importlib import resources
from pathlib import Path
from string import Template

from plantline_demo.chiller import chiller
from plantline_demo.mill import mill
from plantline_demo.presses import presses
from plantline_demo.uplink import uplink
from plantline_engine.api import process
from plantline_engine.workspace import Workspace


def _text_of(file: str) -> str:
    return resources.files("plantline_demo").joinpath(file).read_text("utf-8")


async def main(workspace: Workspace) -> None:
    stop = process.stop_on_signals()
    asyncio.get_running_loop().add_reader(sys.stdin, stop.set)
    async with (
        mill() as opcua,
        chiller() as modbus,
        presses() as mqtt,
        uplink(mqtt) as office,
        process.serving(workspace) as engine,
    ):
        with closing(sqlite3.connect(workspace.folder / "quality.db")) as database:
            database.executescript(_text_of("quality.sql"))
        plant = Template(_text_of("plant.yaml")).safe_substitute(
            opcua_port=opcua, modbus_port=modbus, mqtt_port=mqtt, uplink_port=office
        )
        await engine.registry.apply({"plant.yaml": plant}, engine.notice("demo"))
        process.report_ready()
        await engine.unless_crashed(stop.wait())
        asyncio.get_running_loop().remove_reader(sys.stdin)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    gc.set_threshold(50_000)  # else a third of the OPC UA server's start goes on collecting
    try:
        process.run(main(Workspace(folder / "demo")))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
