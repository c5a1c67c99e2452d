"""The commands without the cost of starting Python for each. The engine is still a process."""

import io
import sys
from subprocess import CompletedProcess

import pytest

from plantline_tui.cli import main
from tests.support.commands import Commands


class InProcess(Commands):
    def __call__(self, *arguments, stdin="", exits=0):
        given = {"stdin": stdin.encode(), "stdout": b"", "stderr": b""}
        streams = {name: io.BytesIO(data) for name, data in given.items()}
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.folder)
            patch.setenv("PLANTLINE_WORKSPACE", str(self.workspace.folder))
            patch.setattr(sys, "argv", ["plantline", *map(str, arguments)])
            for name, stream in streams.items():
                patch.setattr(sys, name, io.TextIOWrapper(stream, "utf-8", write_through=True))
            with pytest.raises(SystemExit) as ended:
                main()
            out, err = (streams[name].getvalue().decode() for name in ("stdout", "stderr"))
        assert (ended.value.code or 0) == exits, f"exit {ended.value.code}\n{out}\n{err}"
        assert "PLANTLINE_DEBUG" not in err, err
        return CompletedProcess(arguments, exits, out, err)


@pytest.fixture
def cli(tmp_path):
    commands = InProcess(tmp_path)
    yield commands
    commands.kill_engine()
