"""The benchmarks' verdicts are only as good as their counting."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import mqtt_load
from benchmarks.__main__ import discover
from benchmarks.harness.compare import PLANTLINE, Options, Round, compare
from benchmarks.mqtt_load import Load, run
from tests.support.mosquitto import Mosquitto


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


def test_the_load_counts_each_fault_of_a_faulty_relay(broker):
    relay = broker.peer().subscribe("plant/#")
    with ThreadPoolExecutor() as pool:
        result = pool.submit(run, Load(broker.port, count=10, series=1, idle=2))
        readings = [message.json() for message in relay.wait(10)]
        out = [reading | {"fahrenheit": reading["value"] * 1.8 + 32} for reading in readings]
        out[9]["fahrenheit"] += 1
        relay.publish_many(("out/s0", out[seq]) for seq in [0, 2, 3, 3, 5, 4, 6, 7, 8, 9])
    found = result.result()
    assert (found.missing, found.duplicates, found.wrong, found.out_of_order) == (2, 1, 1, 1)
    assert not found.intact


def test_the_load_runs_as_a_script(broker):
    options = f"--port {broker.port} --loopback -n 3000 --linger 0 --pid {os.getpid()}"
    output = subprocess.check_output([sys.executable, mqtt_load.__file__, *options.split()])
    result = json.loads(output)
    assert (result["delivered"], result["missing"], result["out_of_order"]) == (3000, 0, 0)
    assert result["peak_rss_mib"] > 10


def test_rounds_interleave_and_one_fault_in_any_round_fails(capsys):
    turns = iter([(100, 0), (900, 0), (300, 0), (400, 1), (200, 0), (500, 0)])

    def contender(_folder):
        speed, missing = next(turns)
        return Round({"Speed": speed}, {"Missing": missing})

    assert not compare({"Peer": contender, PLANTLINE: contender}, Options(rounds=3))
    table = " ".join(capsys.readouterr().out.split())
    assert "| Speed | 200 (100 to 300) | 500 (400 to 900) |" in table
    assert "| Missing, in all | 0 | 1 |" in table
    assert "| Speed | 2.50x |" in table


def test_benchmarks_are_found_and_their_helpers_are_not():
    assert discover().keys() & {"relay", "webhook", "mqtt_load", "harness"} == {"relay", "webhook"}
