"""OPC UA to the namespace to (a mock of) Kafka, through an outage. The benchmark, made small."""

import pytest

from benchmarks.chain import TAGS, Count, run_chain


@pytest.mark.parametrize("trouble", ["cut", "cut in mid-request, then kill -9"])
def test_every_reading_arrives_once_and_in_order(node_opcua, tmp_path, trouble):
    outcome = run_chain(node_opcua, 60 * len(TAGS), trouble, tmp_path)
    assert outcome.figures["Readings at the destination"] == 60 * len(TAGS)
    assert outcome.figures["Buffered at the end of the cut"] >= 19 * len(TAGS)
    assert not any(outcome.faults.values()), outcome


def test_the_count_sees_each_kind_of_fault():
    count = Count()
    for value, entry_id in [(1, b"a"), (3, b"c"), (2, b"b"), (3, b"c"), (3, b"d")]:
        count.add({"topic": "t", "value": value, "sourceTimestamp": str(value)}, entry_id)
    assert count.seen == {"out of order": 1, "repeats": 1, "duplicates": 1}
