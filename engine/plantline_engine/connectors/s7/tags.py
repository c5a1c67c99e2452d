"""Where a value is in an S7 controller, as STEP 7 writes it."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from pydantic import Field

from plantline_engine.connectors.plc.datatypes import (
    NUMBERS,
    DataType,
    text_bytes,
    type_named,
    unpacker,
)
from plantline_engine.connectors.plc.tags import Tag
from plantline_engine.sdk import Json, fault

_ADDRESS = re.compile(
    r"%?(?:DB(?P<block>\d{1,5})\.DB|(?P<area>[MIEQA]))(?P<width>[XBWD]?)(?P<byte>\d{1,7})"
    r"(?:\.(?P<bit>[0-7]))?(?::(?P<type>\w+))?",
    re.ASCII,
)
_AREAS = {"M": "MK", "I": "PE", "E": "PE", "Q": "PA", "A": "PA", None: "DB"}
_WIDTHS = {"W": 2, "D": 4}
_MEMORY_BYTES = 2**21


class Location(NamedTuple):
    area: str
    block: int
    byte: int
    bit: int | None
    width: str
    datatype: str | None


class S7Tag(Tag):
    address: str | None = None
    """Like `DB1.DBD4`, `DB1.DBX0.3`, `MW10`, `I0.1` or `Q4.0`. A type may follow: `MD4:real`."""
    datatype: DataType | None = None
    """What is there. STEP 7's names work too: `int`, `dint`, `real`, `word`."""
    length: int | None = Field(default=None, ge=1, le=254)
    """A string's declared length: 20 for STRING[20]."""

    @cached_property
    def location(self) -> Location:
        match = _ADDRESS.fullmatch(str(self.address).upper().replace(" ", ""))
        if not match or (match["width"] in ("X", "")) != bool(match["bit"]):
            raise ValueError(
                f"'{self.address}' is not an address like DB1.DBD4, DB1.DBX0.3 or MW10"
            )
        block, byte = int(match["block"] or 0), int(match["byte"])
        if (match["block"] and not 1 <= block <= 0xFFFF) or byte >= _MEMORY_BYTES:
            raise ValueError(f"'{self.address}' is beyond what a controller can have")
        bit = int(match["bit"]) if match["bit"] else None
        datatype = match["type"] and type_named(match["type"])
        return Location(_AREAS[match["area"]], block, byte, bit, match["width"], datatype)

    @cached_property
    def kind(self) -> str:
        at = self.location
        return at.datatype or self.datatype or ("uint8" if at.bit is None else "bool")

    @cached_property
    def size(self) -> int:
        if self.length:
            return self.length + 2  # after its declared and its present length
        return NUMBERS[self.kind].size if self.kind in NUMBERS else 1

    def check(self) -> None:
        try:
            at = self.location
        except ValueError as error:
            raise fault(str(error), "address") from None
        if at.datatype and self.datatype not in (None, at.datatype):
            raise fault(f"the address says {at.datatype}", "datatype")
        if at.width in _WIDTHS and not (at.datatype or self.datatype):
            choices = "int or word" if at.width == "W" else "real, dint or dword"
            raise fault(f"say what {self.address} holds, after a colon or as datatype: {choices}")
        if (self.kind == "string") != bool(self.length):
            raise fault("a string needs a length, and nothing else takes one", "length")
        if self.kind == "bool" and at.bit is None:
            raise fault("a bool's address names its bit, like DB1.DBX0.3", "address")
        # STEP 7 gives the start of a long value as a byte, or as that byte's bit 0.
        if self.kind != "bool" and (at.bit or _WIDTHS.get(at.width, self.size) != self.size):
            raise fault(f"a {self.kind} is not the size of {self.address}", "datatype")
        if self.scaled and self.kind not in NUMBERS:
            raise fault(f"a {self.kind} cannot be scaled", "scale")

    def decoder(self) -> Callable[[bytes], Json]:
        if self.kind == "bool":
            bit = self.location.bit or 0
            return lambda data: bool(data[0] >> bit & 1)
        unpack = unpacker(self.kind)
        return (lambda data: unpack(data[2 : 2 + data[1]])) if self.length else unpack

    def encode(self, value: Json) -> bytes:
        """A string comes without its declared length, which is the program's to set."""
        raw = self.raw(value, self.kind)
        if self.length:
            return bytes([len(text := text_bytes(raw, self.length))]) + text
        return bytes([raw]) if self.kind == "bool" else NUMBERS[self.kind].pack(raw)
