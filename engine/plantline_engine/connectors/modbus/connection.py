"""The connection to a Modbus device, a gateway or a serial line."""

from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from plantline_engine.connectors.modbus.tags import (
    BIT_TABLES,
    MOST_BITS,
    MOST_REGISTERS,
    ORDERS,
    ModbusTag,
    Order,
    UnitId,
    locate,
    reorder,
    table_named,
)
from plantline_engine.connectors.plc.connection import Controller
from plantline_engine.connectors.plc.datatypes import unpacker
from plantline_engine.connectors.plc.tags import Reading, Selection
from plantline_engine.model.commissioning import Notation
from plantline_engine.sdk import Duration, Host, HostName, Json, Port, between, fault

if TYPE_CHECKING:
    from plantline_engine.connectors.modbus._bus import Bus


class Modbus(Controller):
    """A Modbus device or gateway on TCP, or the devices on a serial line.

    One request is on the line at a time. A unit that does not answer is left alone for a while,
    so that it does not slow the others.
    """

    type = "modbus"
    read_type = "modbus.read"
    tag_type = ModbusTag
    reopens = False  # the bus resets its own socket, so that one silent unit stops no other
    tested_against = "pymodbus's server over TCP and RTU, checked with mbpoll"
    example = """
        host: 10.0.0.20
        unit: 1
    """

    host: HostName | None = None
    """The device's or gateway's name or address."""
    port: Port = 502
    """Its TCP port."""
    serial: str | None = Field(default=None, pattern="^/")
    """In place of `host`: a serial port, like /dev/ttyUSB0."""
    baud: int = Field(default=19200, ge=50, le=4_000_000)
    """The serial line's speed."""
    parity: Literal["even", "odd", "none"] = "even"
    """The serial line's parity."""
    stop_bits: Literal[1, 2] = 1
    """The serial line's stop bits."""
    framing: Literal["tcp", "rtu"] | None = None
    """`rtu` with a `host` is for a converter that passes a serial line's bytes on as they are."""
    unit: UnitId = 1
    """The device's number, for tags that give no `unit_id`."""
    order: Order = "ABCD"
    """The order of bytes on the wire, A being the highest. `plantline watch` shows all four."""
    max_registers: int = Field(default=MOST_REGISTERS, ge=1, le=MOST_REGISTERS)
    """The most that the device gives in one read."""
    max_bits: int = Field(default=MOST_BITS, ge=1, le=MOST_BITS)
    """The same for coils and discrete inputs."""
    max_gap: int = Field(default=0, ge=0, le=MOST_BITS)
    """How many unused addresses between two tags may be read to save a request."""
    multiple_writes: bool = False
    """Write even one coil or register with function 15 or 16, for devices that lack 5 and 6."""
    pause: Annotated[Duration, between("0ms", "5s")] = 0
    """A rest between requests, for devices that need one."""
    timeout: Annotated[Duration, between("10ms", "15s")] = 2
    """How long to wait for each answer."""

    @model_validator(mode="after")
    def _leads_one_way(self) -> Self:
        if (self.host is None) == (self.serial is None):
            raise fault("give either host, for TCP, or serial")
        if self.serial and self.framing == "tcp":
            raise fault("a serial line has rtu framing", "framing")
        return self

    @property
    def address(self) -> str:
        return self.serial or f"{self.host}:{self.port}"

    def open(self, host: Host) -> AbstractAsyncContextManager[Any]:
        from plantline_engine.connectors.modbus._bus import Bus

        return Bus(self)

    async def check(self, client: "Bus") -> None:
        await client.probe()

    def imported(self, settings: dict[str, Json], notation: Notation | None) -> dict[str, Json]:
        address, table = settings["address"], settings.get("table")
        if ":" not in address and notation is None:
            raise ValueError(
                f"'{address}' can be counted in several ways; say how with --notation: "
                "wire (from 0), from-1, or modicon (40001 is the first holding register)"
            )
        if ":" not in address and "." in address and not settings.get("datatype"):
            raise ValueError(f"'{address}' reads as one bit of a register; if so, type it as bool")
        if ":" not in address and notation == "modicon":
            number, dot, bit = address.partition(".")
            if table is None and len(number) < 5:
                raise ValueError(f"'{address}' has under 5 digits; if it is a coil, add a table")
            address = f"modicon:{number.zfill(5)}{dot}{bit}"  # a spreadsheet drops a coil's zeros
        location = locate(address, table and table_named(table), int(notation == "from-1"))
        return settings | {"address": str(location), "table": None}

    def watched(self, target: str) -> Selection:
        address, at, unit = target.rpartition("@")
        if target in self.functions or not at:
            return super().watched(target)
        if not unit.isdecimal() or int(unit) > 255:
            raise ValueError("a unit follows its address like holding:10@2, and is 0 to 255")
        super().watched(address)
        return Selection({target: ModbusTag(address=address, unit_id=int(unit))})

    async def look(self, client: "Bus", selection: Selection) -> dict[str, Reading]:
        readings = await client.read(selection)
        for name, tag in selection.tags.items():
            readings[name]["wire"] = tag.place
            if len(readings) == 1 and tag.location.table not in BIT_TABLES:
                readings[name] |= _every_way(await client.words_at(tag))
        return readings


def _every_way(data: bytes) -> dict[str, Json]:
    """The raw words, and what their start is in each byte order."""
    if not data:
        return {}
    part, types = (data[:4], "float32 int32 uint32") if data[2:] else (data, "int16 uint16")
    plain = ModbusTag()
    return {
        "words": data.hex(" ", 2).upper().split(),
        "decodings": {
            order: {
                t: plain.reading(unpacker(t)(reorder(part, order)))["value"] for t in types.split()
            }
            for order in ORDERS
        },
    }
