"""librdkafka's mock of a Kafka cluster: it speaks the protocol, but is no broker.

It keeps the last 5 MB of each partition, in memory. Its controls exist only in C (rdkafka_mock.h).
"""

import ctypes
from importlib.metadata import files
from typing import Self

from benchmarks.harness.servers import HOST

_LIBRARY = next(f for f in files("confluent-kafka") or () if f.name.startswith("librdkafka"))
_c = ctypes.CDLL(str(_LIBRARY.locate()))
for _function in (_c.rd_kafka_conf_new, _c.rd_kafka_new, _c.rd_kafka_mock_cluster_new):
    _function.restype = ctypes.c_void_p
_c.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p

PRODUCE = 0


class MockKafka:
    def __init__(self, brokers: int = 3) -> None:
        settings = ctypes.c_void_p(_c.rd_kafka_conf_new())
        _c.rd_kafka_conf_set(settings, b"log_level", b"0", None, ctypes.c_size_t(0))
        self._owner = ctypes.c_void_p(_c.rd_kafka_new(0, settings, None, ctypes.c_size_t(0)))
        self._cluster = ctypes.c_void_p(_c.rd_kafka_mock_cluster_new(self._owner, brokers))
        self.brokers: str = _c.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        addresses = enumerate(self.brokers.split(","), 1)
        self.ports = {broker: int(address.rpartition(":")[2]) for broker, address in addresses}
        self.control("group_initial_rebalance_delay_ms", 0)

    def control(self, name: str, *arguments: object) -> None:
        """Call `rd_kafka_mock_NAME`."""
        given = [one.encode() if isinstance(one, str) else one for one in arguments]
        getattr(_c, f"rd_kafka_mock_{name}")(self._cluster, *given)

    def create_topic(self, topic: str, partitions: int) -> None:
        self.control("topic_create", topic, partitions, len(self.ports))

    def advertise(self, broker: int, port: int) -> None:
        """Send clients to another port for this broker, such as a proxy's."""
        self.control("broker_set_host_port", broker, HOST, port)

    def fail_next(self, request: int, *errors: int) -> None:
        """Answer the next requests of a kind with these error codes."""
        self.control("push_request_errors", request, ctypes.c_size_t(len(errors)), *errors)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.control("cluster_destroy")
        _c.rd_kafka_destroy(self._owner)
