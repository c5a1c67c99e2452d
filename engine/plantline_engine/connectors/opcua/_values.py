"""OPC UA values to plain JSON, and back."""

import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from datetime import UTC, datetime
from enum import Enum
from functools import lru_cache
from typing import Any
from uuid import UUID

from asyncua import ua

from plantline_engine.connectors.opcua.tags import OpcUaTag
from plantline_engine.connectors.plc.datatypes import fit, short_float, shown
from plantline_engine.connectors.plc.tags import GOOD, Reading
from plantline_engine.model.values import binary, is_binary, to_bytes
from plantline_engine.sdk import Json

_Type = ua.VariantType
_DATATYPES = {
    _Type.Boolean: "bool",
    _Type.SByte: "int8",
    _Type.Byte: "uint8",
    _Type.Int16: "int16",
    _Type.UInt16: "uint16",
    _Type.Int32: "int32",
    _Type.UInt32: "uint32",
    _Type.Int64: "int64",
    _Type.UInt64: "uint64",
    _Type.Float: "float32",
    _Type.Double: "float64",
    _Type.String: "string",
}
_BAD = 1 << 31


@lru_cache(maxsize=256)
def status_name(code: int) -> str:
    """The lower half holds flags, such as that a queue overflowed."""
    return ua.StatusCode(ua.UInt32(code & 0xFFFF0000)).name


def reading_of(tag: OpcUaTag, data: Any) -> Reading:
    code = data.StatusCode.value if data.StatusCode else 0
    value = None if code & _BAD else _plain(data.Value.Value, data.Value.VariantType is _Type.Float)
    reading = tag.reading(value, status_name(code) if code else GOOD)
    reading["sourceTimestamp"] = _stamp(data.SourceTimestamp)
    reading["serverTimestamp"] = _stamp(data.ServerTimestamp)
    return reading


@lru_cache(maxsize=64)  # values that arrive together mostly share their times
def _stamp(moment: datetime | None) -> str | None:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")[:-6] + "Z" if moment else None


def _plain(value: Any, single: bool = False) -> Json:
    if type(value) is float:
        return short_float(value) if single else value
    if value is None or type(value) in (int, bool):
        return value
    match value:
        case str():
            return value.rstrip("\0").encode(errors="replace").decode()
        case list():
            return [_plain(item, single) for item in value]
        case dict():
            return {str(name): _finite(_plain(item)) for name, item in value.items()}
        case bytes():
            return binary(value)
        case datetime():
            return _stamp(value)
        case Enum():
            return value.value
        case ua.LocalizedText():
            return value.Text
        case ua.StatusCode():
            return status_name(value.value)
        case ua.NodeId() | ua.QualifiedName():
            return value.to_string()
        case ua.Variant():
            return _plain(value.Value, value.VariantType is _Type.Float)
        case ua.ExtensionObject():
            if value.Body is None:
                return None
            return {
                "undecoded": True,
                "typeId": value.TypeId.to_string(),
                "body": binary(value.Body),
            }
    if is_dataclass(value):
        return _plain({f.name: getattr(value, f.name) for f in fields(value) if f.init})
    return str(value)


def _finite(value: Json) -> Json:
    if type(value) is list:
        return [_finite(item) for item in value]
    return None if type(value) is float and not math.isfinite(value) else value


def variant_of(tag: OpcUaTag, value: Json, kind: ua.VariantType) -> ua.Variant:
    """`ValueError` if the node's data type cannot hold the value."""

    def convert(one: Json) -> Any:
        if isinstance(one, list):
            return [convert(item) for item in one]
        if kind in _DATATYPES:
            return tag.raw(one, _DATATYPES[kind])
        if kind not in _FROM_JSON:
            raise ValueError(f"a value of type {kind.name} cannot be written")
        return _FROM_JSON[kind](one)

    return ua.Variant(convert(value), kind, is_array=isinstance(value, list))


def _moment(value: Json) -> datetime:
    moment = datetime.fromisoformat(fit("string", value))
    if moment.tzinfo is None:
        raise ValueError(f"{shown(value)} has no time zone; end it with Z or an offset")
    return moment.astimezone(UTC)


_FROM_JSON: dict[ua.VariantType, Callable[[Json], Any]] = {
    _Type.DateTime: _moment,
    _Type.Guid: lambda value: UUID(fit("string", value)),
    _Type.ByteString: lambda value: to_bytes(value if is_binary(value) else fit("string", value)),
    _Type.LocalizedText: lambda value: ua.LocalizedText(fit("string", value)),
}
