import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.harness.servers import ROOT
from tests.support.mosquitto import Mosquitto
from tests.support.servers import answers, free_port, program
from tests.support.waiting import wait_for


def python(code):
    """Runs `code` in another process, which then stays until its input is closed."""
    return subprocess.Popen(
        [sys.executable, "-uc", f"{code}; import sys; sys.stdin.read()"],
        cwd=ROOT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )


def test_two_processes_never_get_the_same_port():
    # With the same seed, both try the same blocks in the same order.
    code = (
        "import random; from benchmarks.harness.servers import free_port; random.seed(1);"
        "print(*(free_port() for _ in range(150)))"
    )
    with python(code) as first, python(code) as second:
        ports = [int(port) for each in (first, second) for port in each.stdout.readline().split()]
        ports.append(free_port())
    assert len(set(ports)) == 301
    assert max(ports) < 32768


def test_a_server_dies_with_the_process_that_started_it(tmp_path):
    program("mosquitto")
    code = (
        "from pathlib import Path; from benchmarks.harness.broker import Broker;"
        f"print(Broker(Path({str(tmp_path)!r})).start().port)"
    )
    with python(code) as parent:
        port = int(parent.stdout.readline())
        assert answers(port)
        parent.kill()
    wait_for(lambda: not answers(port))


def test_a_server_outlives_the_thread_that_restarted_it(tmp_path):
    with Mosquitto(tmp_path) as broker:
        broker.kill()
        assert not answers(broker.port)
        with ThreadPoolExecutor() as thread:
            thread.submit(broker.restart).result()
        assert broker.peer().subscribe("t").connected
    assert not answers(broker.port)


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_program_skips_except_under_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome.Exception, match="no-such-server is not installed"):
        program("no-such-server")
