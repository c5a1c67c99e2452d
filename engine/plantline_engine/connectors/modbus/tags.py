"""Where a value is in a Modbus device, and how its registers hold it."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from plantline_engine.connectors.plc.datatypes import NUMBERS, DataType, text_bytes, unpacker
from plantline_engine.connectors.plc.tags import Tag
from plantline_engine.model.errors import hint
from plantline_engine.sdk import Json, fault

ORDERS = ("ABCD", "CDAB", "BADC", "DCBA")
BIT_TABLES = ("coil", "discrete")
MOST_REGISTERS, MOST_BITS = 125, 2000

_MODICON = {"0": "coil", "1": "discrete", "3": "input", "4": "holding"}
_TABLE_NAMES = {
    "coil": "coil coils",
    "discrete": "discrete discreteinput discreteinputs di",
    "input": "input inputregister inputregisters ir",
    "holding": "holding holdingregister holdingregisters hr",
}
_TABLES = {one: table for table, names in _TABLE_NAMES.items() for one in names.split()}
_ADDRESS = re.compile(r"(?:([a-z_ ]+):\s*)?(0x[0-9a-f]{1,8}|[0-9]{1,9})(?:\.([0-9]{1,2}))?")


def table_named(spelling: Json) -> str:
    if table := _TABLES.get(re.sub("[ _]", "", str(spelling).lower())):
        return table
    raise ValueError(f"unknown table '{spelling}'{hint(spelling, _TABLE_NAMES)}")


Table = Annotated[Literal["coil", "discrete", "input", "holding"], BeforeValidator(table_named)]
Order = Annotated[
    Literal["ABCD", "CDAB", "BADC", "DCBA"], BeforeValidator(lambda given: str(given).upper())
]
Address = Annotated[
    str,
    BeforeValidator(
        lambda given: str(given) if type(given) is int else given, json_schema_input_type=str | int
    ),
]
UnitId = Annotated[int, Field(ge=0, le=255)]


class Location(NamedTuple):
    table: str
    address: int
    """As on the wire, counted from 0."""
    bit: int | None

    def __str__(self) -> str:
        return f"{self.table}:{self.address}" + ("" if self.bit is None else f".{self.bit}")


def locate(address: str, table: str | None, first: int = 0) -> Location:
    """`first` is the number that the writer gives to a table's first address."""
    if not (match := _ADDRESS.fullmatch(address.strip().lower())):
        raise ValueError(f"'{address}' is not an address like holding:10, coil:0 or modicon:40011")
    prefix, digits, bit = match.groups()
    if prefix == "modicon":
        if len(digits) not in (5, 6) or digits[0] not in _MODICON or not digits.isdigit():
            raise ValueError(f"'{digits}' is not 5 or 6 digits that start with 0, 1, 3 or 4")
        prefix, digits, first = _MODICON[digits[0]], digits[1:], 1
    named = table_named(prefix) if prefix else table
    if named is None:
        raise ValueError(
            f"say which table: holding:{digits} is an address as on the wire, counted from 0, and "
            "modicon:40001 is what a manual may call the first holding register"
        )
    if table and table != named:
        raise ValueError(f"'{address}' is in the {named} table, not in {table}")
    number = int(digits, 16 if "x" in digits else 10) - first
    if not 0 <= number <= 0xFFFF:
        raise ValueError(f"'{address}' is outside the table, which is {first} to {0xFFFF + first}")
    if bit and (named in BIT_TABLES or int(bit) > 15):
        raise ValueError("only a register has bits, and they are 0 to 15")
    return Location(named, number, int(bit) if bit else None)


def reorder(data: bytes, order: str) -> bytes:
    """From the device's order to big-endian, or back."""
    if order == "ABCD":
        return data
    if order == "DCBA":
        return data[::-1]
    swapped = bytearray(data)
    swapped[::2], swapped[1::2] = data[1::2], data[::2]
    return bytes(swapped if order == "BADC" else swapped[::-1])


class ModbusTag(Tag):
    address: Address | None = None
    """`holding:10`, `modicon:40011`, or with `table` just `10`. `holding:10.3` is one bit."""
    table: Table | None = None
    """With this, `address` is the number on the wire, counted from 0."""
    datatype: DataType | None = None
    """`uint16` for a register and `bool` for a bit, unless set."""
    length: int | None = Field(default=None, ge=1, le=2 * MOST_REGISTERS)
    """A string's characters, two to a register."""
    count: int | None = Field(default=None, ge=1, le=MOST_BITS)
    """The value is a list of this many, one after another."""
    order: Order | None = None
    """The order of bytes on the wire, A being the highest; else the connection's."""
    unit_id: UnitId | None = None
    """The device behind a gateway or on a serial line; else the connection's `unit`."""

    @cached_property
    def location(self) -> Location:
        return locate(str(self.address), self.table)

    @cached_property
    def kind(self) -> str:
        return self.datatype or ("bool" if self._is_bit else "uint16")

    @property
    def _is_bit(self) -> bool:
        return self.location.table in BIT_TABLES or self.location.bit is not None

    @cached_property
    def size(self) -> int:
        """In registers, or in bits."""
        one = NUMBERS[self.kind].size if self.kind in NUMBERS else self.length or 1
        return (one + 1) // 2 * (self.count or 1)

    @property
    def place(self) -> str:
        return f"{self.location}" + ("" if self.unit_id is None else f" of unit {self.unit_id}")

    def check(self) -> None:
        try:
            table, address, bit = self.location
        except ValueError as error:
            raise fault(str(error), "address") from None
        if self._is_bit and self.kind != "bool":
            raise fault(f"{self.location} is one bit, so it is a bool", "datatype")
        if self.kind.endswith("int8"):
            raise fault("a register has 16 bits; use int16 or uint16", "datatype")
        if (self.kind == "string") != bool(self.length):
            raise fault("a string needs a length, and nothing else takes one", "length")
        if self.scaled and self.kind not in NUMBERS:
            raise fault(f"a {self.kind} cannot be scaled", "scale")
        if self.count and bit is not None:
            raise fault("a list cannot start inside a register", "count")
        if table not in BIT_TABLES and self.size > MOST_REGISTERS:
            raise fault(f"one request holds at most {MOST_REGISTERS} registers", "count")
        if address + self.size > 0x10000:
            raise fault("the value would run past the end of the table", "address")

    def decoder(self, order: str) -> Callable[[bytes], Json]:
        """It takes two bytes for each register, or one for each bit."""
        one, count = self._decoder_of_one(self.order or order), self.count
        if not count:
            return one
        step = self.size // count * (1 if self.location.table in BIT_TABLES else 2)
        return lambda data: [one(data[at : at + step]) for at in range(0, len(data), step)]

    def _decoder_of_one(self, order: str) -> Callable[[bytes], Json]:
        if self.kind == "bool":
            if (bit := self.location.bit) is None:
                return any
            return lambda data: bool(int.from_bytes(reorder(data, order)) >> bit & 1)
        unpack = unpacker(self.kind)
        if self.length:
            return lambda data: unpack(reorder(data, _within_words(order))[: self.length])
        return unpack if order == "ABCD" else lambda data: unpack(reorder(data, order))

    def encode(self, value: Json, order: str = "ABCD") -> bytes:
        if not self.count:
            return self._encode_one(value, self.order or order)
        if not isinstance(value, list) or len(value) != self.count:
            raise ValueError(f"the value must be a list of {self.count}")
        return b"".join(self._encode_one(item, self.order or order) for item in value)

    def _encode_one(self, value: Json, order: str) -> bytes:
        raw = self.raw(value, self.kind)
        if self.length:
            padded = text_bytes(raw, self.length).ljust(self.length + self.length % 2, b"\0")
            return reorder(padded, _within_words(order))
        if self.kind != "bool":
            return reorder(NUMBERS[self.kind].pack(raw), order)
        if self.location.table in BIT_TABLES:
            return bytes([raw])
        return reorder((raw << (self.location.bit or 0)).to_bytes(2), order)


def _within_words(order: str) -> str:
    """Text runs from its first register to its last, whatever the order of a number's words."""
    return "BADC" if order in ("BADC", "DCBA") else "ABCD"
