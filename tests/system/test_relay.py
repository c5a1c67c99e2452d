"""examples/relay.yaml in a real engine process, on a real broker, under load."""

import random
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil

from benchmarks.mqtt_load import Load, run
from tests.support.commands import EXAMPLES
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_for


def apply_relay(cli, broker):
    cli.apply((EXAMPLES / "relay.yaml").read_text().replace("1883", str(broker.port)))


def stored_runs(cli):
    with closing(sqlite3.connect(cli.workspace.database)) as database:
        return dict(database.execute("SELECT status, count(*) FROM runs GROUP BY status"))


def past(cli, count):
    wait_for(lambda: stored_runs(cli).get("completed", 0) >= count, 60, f"{count} runs")


def test_readings_arrive_once_in_order_each_with_its_run_even_across_a_clean_stop(cli, broker):
    apply_relay(cli, broker)
    with ThreadPoolExecutor() as pool:
        load = pool.submit(run, Load(broker.port, count=20_000, idle=60))
        past(cli, 3000)
        cli("engine", "stop")
        cli("engine", "start")
        result = load.result()
    assert (result.missing, result.duplicates, result.wrong, result.out_of_order) == (0, 0, 0, 0)
    assert stored_runs(cli) == {"completed": 20_000}


def test_kill_9_under_load_loses_nothing(cli, broker):
    apply_relay(cli, broker)
    with ThreadPoolExecutor() as pool:
        load = pool.submit(run, Load(broker.port, count=30_000, idle=60, timeout=170))
        for moment in sorted(random.Random(2).sample(range(25_000), 4)):
            past(cli, moment)
            cli.kill_engine()
            cli("engine", "start")
        result = load.result()
    assert (result.missing, result.unsent, result.wrong, result.out_of_order) == (0, 0, 0, 0)
    wait_for(lambda: list(stored_runs(cli)) == ["completed"])


def test_a_broker_restart_in_mid_stream_loses_nothing(cli, tmp_path):
    with Mosquitto(tmp_path / "broker", persistence=True) as broker, ThreadPoolExecutor() as pool:
        apply_relay(cli, broker)
        source, sink = broker.peer(persistent=True), broker.peer(persistent=True).subscribe("out/#")
        readings = [{"seq": seq, "series": "s", "value": 20} for seq in range(6000)]
        sending = pool.submit(
            source.publish_many, [("plant/line1/s/temperature", one) for one in readings]
        )
        past(cli, random.Random(3).randrange(500, 3000))
        broker.restart()
        sending.result()
        wait_for(lambda: {m.json()["seq"] for m in sink.messages} == set(range(6000)), 60)
    wait_for(lambda: list(stored_runs(cli)) == ["completed"])


def test_a_stop_reaches_a_hung_engine_and_one_that_is_dead(cli, broker):
    apply_relay(cli, broker)
    engine = psutil.Process(cli.json("engine", "status")["pid"])
    engine.send_signal(signal.SIGSTOP)
    stop = cli("estop", "all", "--reason", "smoke", "--confirm", "plant")
    assert "the stop is stored" in stop.stderr
    cli.kill_engine()
    broker.peer().publish("plant/line1/s/temperature", {"seq": 1, "series": "s", "value": 20})
    cli("engine", "start")
    assert cli.json("engine", "status")["controls"]["stop"]["reason"] == "smoke"
    assert stored_runs(cli) == {}
    cli("resume", "--reason", "it was steam")
    past(cli, 1)
