import csv
import json

from tests.support.plant import chain

SCHEMA = "{kind: schema, name: heat, topics: plant/+/heat, unit: °C, max: 120, warn_above: 70}"


def test_reading_the_namespace_from_the_command_line(cli):
    listener = chain(name="listener", trigger="{type: uns.trigger, topics: plant/oven/note}")
    cli.apply(SCHEMA, chain("{type: uns.publish_batch, prefix: plant}"), listener)
    items = [
        *({"topic": "oven/heat", "value": n / 2, "timestamp": 1.7e9 + n} for n in range(2500)),
        {"topic": "oven/note", "value": "=1+1\x1b[2J"},
    ]
    cli("trigger", "test", "--input", "-", "--wait", stdin=json.dumps(items))

    tree = cli("topics", "tree").stdout.splitlines()
    assert [line.split()[0] for line in tree] == ["TOPIC", "plant/", "oven/", "heat", "note"]
    assert tree[3].split()[1:4] == ["1249.5", "°C", "Degraded"]
    assert [row["topic"] for row in cli.json("topics", "--troubled")] == ["plant/oven/heat"]
    assert "\x1b" not in cli("topics", "latest", "plant/#").stdout
    assert [r["value"] for r in cli.json("topics", "history", "plant/oven/heat", "--limit", 2)] == [
        1249.5,
        1249,
    ]
    trend = cli.json("topics", "trend", "plant/oven/heat", "--buckets", 2)
    assert [(one["count"], one["max"]) for one in trend] == [(1250, 624.5), (1250, 1249.5)]
    assert "70.0 is at or above 70" in cli("topics", "alerts").stdout
    assert "above the maximum of 120" in cli("topics", "violations", "plant/oven").stdout
    assert cli.json("topics", "lineage", "plant/oven/note")["subscribers"] == ["listener"]

    cli("topics", "export", "plant/#", "-o", "out.csv", "--separator", ";", "--decimal", ",")
    assert "did you mean" in cli("topics", "export", "plant/ovn", "-o", "out.csv", exits=2).stderr
    with (cli.folder / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file, delimiter=";"))
    assert len(rows) == 2502
    assert rows[2] == ["plant/oven/heat", "2023-11-14T22:13:21.000000Z", "0,5", "Good", "°C"]
    assert rows[-1][2].startswith("'=1+1")
