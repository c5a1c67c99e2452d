"""Mosquitto, set up so that the broker is never what loses or holds back a message."""

from collections.abc import Mapping
from pathlib import Path

from benchmarks.harness.servers import HOST, Server, find_program, free_port

SETTINGS = {
    "user": "root",  # started by root, it would otherwise become a user who cannot read its folder
    "allow_anonymous": True,
    # In effect no bound. With 0, Mosquitto 2.0.20 drops a client over one refused publish.
    "max_queued_messages": 1_000_000_000,
    "max_inflight_messages": 1000,
    "set_tcp_nodelay": True,
}


class Broker(Server):
    """`settings` are lines of mosquitto.conf, and win over ours."""

    def __init__(self, folder: Path, settings: Mapping[str, object] | None = None) -> None:
        port = free_port()
        config = f"mosquitto-{port}.conf"
        super().__init__(folder, port, [find_program("mosquitto"), "-c", config])
        lines = {"listener": f"{port} {HOST}", **SETTINGS, **(settings or {})}
        (folder / config).write_text(
            "".join(
                f"{name} {str(value).lower() if isinstance(value, bool) else value}\n"
                for name, value in lines.items()
            )
        )
