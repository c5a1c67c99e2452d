"""Starts the demo in a throwaway workspace."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from plantline_engine.model.errors import PlantlineError
from plantline_engine.workspace import READY, Workspace


@contextmanager
def demo_plant() -> Iterator[Workspace]:
    folder = tempfile.mkdtemp(prefix="plantline-")
    # Leaving the block closes the plant's input, and waits for it to clean up and exit.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "plantline_demo", folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        text=True,
    ) as plant:
        assert plant.stdout
        last_words = plant.stdout.read().strip().rpartition("\n")[2]
        if last_words != READY:
            raise PlantlineError(f"the demo did not start: {last_words}")
        yield Workspace(Path(folder) / "demo")
