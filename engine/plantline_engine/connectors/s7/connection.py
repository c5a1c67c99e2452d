"""The connection to an S7 controller."""

from contextlib import AbstractAsyncContextManager
from typing import Any

from pydantic import Field

from plantline_engine.connectors.plc.connection import Controller
from plantline_engine.connectors.s7.tags import S7Tag
from plantline_engine.sdk import Host, HostName, Port


class S7(Controller):
    """A Siemens S7-300, 400, 1200 or 1500.

    On a 1200 or 1500, permit PUT/GET access and turn optimized access off for the data blocks.
    The protocol has no login and no encryption.
    """

    type = "s7"
    read_type = "s7.read"
    tag_type = S7Tag
    needs = ("snap7", "s7")
    tested_against = "python-snap7's own server, and no real controller"
    example = """
        host: 10.0.0.30
        rack: 0
        slot: 1
    """

    host: HostName
    """The controller's name or address."""
    port: Port = 102
    """Its TCP port."""
    rack: int = Field(default=0, ge=0, le=7)
    """The CPU's rack."""
    slot: int = Field(default=1, ge=0, le=31)
    """The CPU's slot: 1 on a 1200 or 1500, 2 on a 300."""
    max_gap: int = Field(default=32, ge=0, le=1000)
    """How many unused bytes between two tags may be read to save a request."""

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    def open(self, host: Host) -> AbstractAsyncContextManager[Any]:
        from plantline_engine.connectors.s7._client import S7Client

        return S7Client(self)
