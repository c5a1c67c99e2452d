"""The data types of controllers, to and from big-endian bytes."""

import struct
from collections.abc import Callable
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator

from plantline_engine.model.errors import hint
from plantline_engine.model.values import Json, encode

TypeName = Literal[
    "bool",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float32",
    "float64",
    "string",
]

NUMBERS = {
    name: struct.Struct(">" + code)
    for name, code in zip(get_args(TypeName)[1:-1], "bBhHiIqQfd", strict=True)
}

# IEC 61131-3's names, and those that register maps commonly use.
_ALSO_CALLED = {
    "bool": "boolean bit",
    "int8": "sint sbyte",
    "uint8": "usint byte",
    "int16": "int short i16 s16",
    "uint16": "uint word ushort u16",
    "int32": "dint i32 s32",
    "uint32": "udint dword u32",
    "int64": "lint i64 s64",
    "uint64": "ulint lword u64",
    "float32": "real float f32",
    "float64": "lreal double f64",
    "string": "ascii",
}
_SPELLINGS = {one: name for name, others in _ALSO_CALLED.items() for one in [name, *others.split()]}


def type_named(spelling: Json) -> str:
    if name := _SPELLINGS.get(str(spelling).lower().replace(" ", "")):
        return name
    raise ValueError(f"unknown data type '{spelling}'{hint(spelling, _ALSO_CALLED)}")


DataType = Annotated[TypeName, BeforeValidator(type_named)]


_single = NUMBERS["float32"].pack


def short_float(value: float) -> float:
    """A float32 with the digits that it was given: 71.2, not 71.19999694824219."""
    exact = _single(value)
    if _single(short := float(f"{value:.7g}")) == exact:
        return short
    return short if _single(short := float(f"{value:.8g}")) == exact else float(f"{value:.9g}")


def unpacker(datatype: str) -> Callable[[bytes], Json]:
    if datatype == "string":
        return lambda data: data.partition(b"\0")[0].decode("latin-1")
    unpack = NUMBERS[datatype].unpack
    if datatype == "float32":
        return lambda data: short_float(unpack(data)[0])
    return lambda data: unpack(data)[0]


def shown(value: Json) -> str:
    return encode(value).decode()[:60]


def fit(datatype: str, value: Json, *, rounding: bool = False) -> Json:
    """The value as this type holds it. `ValueError` if it would become another value."""
    if datatype == "bool":
        if value not in (0, 1):
            raise ValueError(f"{shown(value)} is not true or false")
        return bool(value)
    if datatype == "string":
        if not isinstance(value, str):
            raise ValueError(f"{shown(value)} is not text")
        return value
    if type(value) not in (int, float):
        raise ValueError(f"{shown(value)} is not a number")
    try:
        number = float(value) if datatype.startswith("float") else round(value)
        NUMBERS[datatype].pack(number)
    except (struct.error, OverflowError):
        raise ValueError(f"{shown(value)} does not fit {datatype}{_range(datatype)}") from None
    if type(number) is int and number != value and not rounding:
        raise ValueError(f"{value} is not a whole number, as {datatype} needs; round or scale it")
    return number


def _range(datatype: str) -> str:
    bits = 8 * NUMBERS[datatype].size
    if datatype.startswith("uint"):
        return f" (0 to {2**bits - 1})"
    return f" ({-(2 ** (bits - 1))} to {2 ** (bits - 1) - 1})" if datatype[0] == "i" else ""


def text_bytes(text: str, room: int) -> bytes:
    try:
        data = text.encode("latin-1")
    except UnicodeEncodeError as error:
        raise ValueError(f"'{text[error.start]}' is not a Latin-1 character") from None
    if len(data) > room:
        raise ValueError(f"{shown(text)} is longer than {room} characters")
    return data
