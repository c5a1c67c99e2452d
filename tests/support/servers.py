"""What a test needs to start a server of its own."""

import os

import pytest

from benchmarks.harness.servers import HOST, HarnessError, Server, answers, find_program, free_port

__all__ = ["HOST", "HarnessError", "Server", "answers", "free_port", "program"]


def program(name: str) -> str:
    """The path of a program. Without it the test is skipped, or under CI=true it fails."""
    try:
        return find_program(name)
    except HarnessError as missing:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(str(missing))
