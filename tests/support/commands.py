"""The installed `plantline` command, and the engine processes that it starts."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

from plantline_engine.workspace import Workspace
from tests.support.waiting import wait_for

PLANTLINE = str(Path(sys.executable).with_name("plantline"))
EXAMPLES = Path(__file__).parents[2] / "examples"


class Commands:
    """`cli("runs", "--limit", 5)` runs a command in the test's workspace and checks its exit."""

    def __init__(self, folder):
        self.folder = folder
        self.workspace = Workspace(folder / "plant")
        self.environment = os.environ | {"PLANTLINE_WORKSPACE": str(self.workspace.folder)}

    def __call__(self, *arguments, stdin="", exits=0):
        done = subprocess.run(
            [PLANTLINE, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            text=True,
            env=self.environment,
            cwd=self.folder,
            timeout=120,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == exits, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def file(self, *documents, name="plant.yaml"):
        text = "\n---\n".join(dedent(document).strip("\n") for document in documents)
        (self.folder / name).write_text(text + "\n")
        return name

    def apply(self, *documents):
        return self("apply", self.file(*documents))

    def kill_engine(self):
        if pid := self.workspace.engine_pid():
            os.kill(pid, signal.SIGKILL)
            wait_for(lambda: not self.workspace.engine_pid(), what="the engine to die")
