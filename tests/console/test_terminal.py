"""The installed command, on a real pseudo-terminal."""

import base64
import os
import re
import signal
import sqlite3
from contextlib import closing

import psutil
import pytest

from benchmarks.harness.history import with_queue
from benchmarks.harness.terminal import Terminal
from tests.support.commands import PLANTLINE
from tests.support.plant import chain
from tests.support.waiting import wait_for

FAILING = chain("{type: condition, test: $input.heat > 1}")
COLOUR = re.compile(rb"\x1b\[(?:\d+;)*(?:3[0-8]|4[0-8]|9[0-7]|10[0-7])(?:;\d+)*m")


def terminal(cli, *arguments, **env):
    env["PLANTLINE_WORKSPACE"] = str(cli.workspace.folder)
    return Terminal([PLANTLINE, *arguments], env=env)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("ending", ["quit", "terminal"])
def test_the_demo_flows_replays_stops_and_leaves_nothing_behind(cli, ending):
    with terminal(cli, "demo") as screen:
        screen.sees("demo", "✓ completed", "following")
        started = psutil.Process(screen.process.pid).children(recursive=True)
        if ending == "terminal":
            screen.close()
        else:
            screen.type("\r")
            screen.sees("› run", "INPUT")
            screen.type("!a\rtest\rdemo\r")
            screen.sees("EMERGENCY STOP (all)", "no new run starts")
            screen.type("\rq")
            assert screen.exit_code() == 0
        assert started
        wait_for(lambda: all(map(is_gone, started)), 60)


def test_it_asks_before_starting_and_ends_with_its_terminal_while_the_engine_runs_on(cli):
    with terminal(cli) as screen:
        screen.sees("There is no workspace")
        screen.type("\r")
        assert screen.exit_code() == 3
        assert not cli.workspace.folder.exists()
    with terminal(cli) as screen:
        screen.sees("Create it")
        screen.type("y\r")
        screen.sees("● live", "No pipelines yet")
        screen.close()  # no hangup signal is sent
        assert screen.exit_code() == 129
    assert cli.workspace.engine_pid()
    cli.kill_engine()
    with terminal(cli, "console") as screen:
        screen.sees("is stopped. Start it?")
        screen.type("s\r")
        screen.sees("SAFE START")
        os.kill(cli.workspace.engine_pid(), signal.SIGSTOP)
        screen.sees("stale since", "does not answer")
        cli.kill_engine()
        screen.sees("the engine is not running", ":start")
        screen.type(":start\r")
        screen.sees("normally")
        screen.type("\r")
        screen.sees("● live")
        screen.process.terminate()
        assert screen.exit_code() == 0
        assert b"\x1b[?1049l" in screen.received


def test_a_plain_terminal_gets_no_colour_no_unicode_and_no_codes_from_data(cli):
    cli.apply(FAILING)
    value = '{"note": "[/x]\\u001b[2J\\u001b]0;own\\u0007 機械"}'
    run_id = cli("trigger", "test", "--input", "-", "--wait", stdin=value, exits=1).stdout.strip()
    with terminal(cli, "console", run_id[:8], "--no-mouse", NO_COLOR="1", LANG="C") as screen:
        screen.sees("x failed", r"[/x]\x1b[2J\x1b]0;own\x07")
        for keys, text in [("w!", "EMERGENCY"), ("\r2t", "Skipped fires"), ("3", run_id[:8])]:
            screen.type(keys)
            screen.sees(text)
        screen.type("y")
        screen.sees("copied")
        assert b"\x1b]52;c;" + base64.b64encode(run_id.encode()) in screen.received
        assert screen.received.isascii()
        assert not COLOUR.search(screen.received)
        assert b"\x1b]0;own" not in screen.received
        assert b"\x1b[?1000h" not in screen.received
    with terminal(cli, "console", "--ascii", "--read-only") as screen:
        screen.sees("read-only", "x broken")
        assert screen.received.isascii()
        assert COLOUR.search(screen.received)


def test_without_a_terminal_it_says_so(cli):
    assert "needs a terminal" in cli(exits=2).stderr
    assert "--headless" in cli("demo", exits=2).stderr


def test_a_stop_of_a_saturated_engine_starts_no_more_runs_and_survives_kill_9(cli):
    def count(condition):
        with closing(sqlite3.connect(cli.workspace.database)) as database:
            return database.execute(f"SELECT count(*) FROM runs WHERE {condition}").fetchone()[0]

    with_queue(cli.workspace.folder, 100_000)
    cli("engine", "start")
    with terminal(cli, "console", "--open", "runs status=completed") as screen:
        screen.sees("press-0", "following")
        screen.type("!a\rleak\rplant\r")
        screen.sees("no new run starts")
    cli.kill_engine()
    cli("engine", "start")
    wait_for(lambda: not count("ended = 0"), 120)
    stop = cli.json("engine", "status")["controls"]["stop"]
    assert stop["reason"] == "leak"
    assert "emergency stop" in cli("trigger", "press-0", exits=1).stderr
    assert count("status = 'cancelled' AND error LIKE '%leak'") > 90_000
    # An audit entry's key is the moment at which the engine took it.
    taken = "SELECT key FROM audit WHERE action = 'estop'"
    assert not count(f"duration_ms >= 0 AND started > ({taken})")
