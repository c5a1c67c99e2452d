"""A server's own structures as objects, by the definitions that it publishes.

asyncua's loader generates code from the server's text, and keeps one list of types for all
servers, whose ids collide. So each session learns the layouts that it meets, and keeps them.
"""

import struct
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from asyncua import ua
from asyncua.common.ua_utils import data_type_to_variant_type
from asyncua.common.utils import Buffer
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.object_ids import ObjectIds
from asyncua.ua.ua_binary import unpack_uatype
from asyncua.ua.uaerrors import UaError

from plantline_engine.connectors.plc.datatypes import short_float
from plantline_engine.model.limits import NESTING
from plantline_engine.sdk import Refused

if TYPE_CHECKING:
    from plantline_engine.connectors.opcua._session import Session

_Type, _Shape = ua.VariantType, ua.StructureType
_SHAPES = (_Shape.Structure, _Shape.StructureWithOptionalFields, _Shape.Union)
_ANY_STRUCTURE = ua.NodeId(ua.Int32(ObjectIds.Structure))
_SCALAR, _LIST = -1, 1


@dataclass
class _Layout:
    shape: ua.StructureType
    members: list[tuple[Any, "_Layout | ua.VariantType"]] = field(default_factory=list)
    """Each field's definition, and how one of its values is read."""


class Structures:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._by_encoding: dict[ua.NodeId, _Layout | None] = {}

    async def decode(self, values: list[Any]) -> None:
        """Replace, in these data values, each structure that can be decoded."""
        for data in values:
            if data.Value.VariantType is _Type.ExtensionObject and data.Value.Value:
                data.Value = ua.Variant(
                    await self._decoded(data.Value.Value), _Type.ExtensionObject
                )

    async def _decoded(self, value: Any) -> Any:
        if isinstance(value, list):
            return [await self._decoded(item) for item in value]
        if type(value) is not ua.ExtensionObject or value.Body is None:
            return value
        if value.TypeId not in self._by_encoding:
            self._by_encoding[value.TypeId] = await self._learn(value.TypeId)
        if layout := self._by_encoding[value.TypeId]:
            with suppress(UaError, ValueError, struct.error):
                decoded = _read(layout, body := Buffer(value.Body), 0)
                if not len(body):  # else the definition is not the one that it was written with
                    return decoded
        return value

    async def _learn(self, encoding: ua.NodeId) -> _Layout | None:
        node = self._session.client.get_node(encoding)
        with suppress(Refused, UaError, ValueError), self._session.asking():
            inverse = ua.BrowseDirection.Inverse
            (datatype,) = await node.get_referenced_nodes(ObjectIds.HasEncoding, inverse)
            return await self._layout(datatype.nodeid, {})
        return None

    async def _layout(self, datatype: ua.NodeId, begun: dict[ua.NodeId, _Layout]) -> _Layout:
        if datatype not in begun:
            (answer,) = await self._session.attribute([datatype], AttributeIds.DataTypeDefinition)
            definition = answer.Value.Value
            if getattr(definition, "StructureType", None) not in _SHAPES:
                raise ValueError
            begun[datatype] = layout = _Layout(definition.StructureType)
            for member in definition.Fields or ():
                if member.ValueRank not in (_SCALAR, _LIST):
                    raise ValueError
                kind = await data_type_to_variant_type(
                    self._session.client.get_node(member.DataType)
                )
                inline = kind is _Type.ExtensionObject and member.DataType != _ANY_STRUCTURE
                layout.members.append(
                    (member, await self._layout(member.DataType, begun) if inline else kind)
                )
        return begun[datatype]


def _read(kind: _Layout | ua.VariantType, body: Buffer, depth: int) -> Any:
    if not isinstance(kind, _Layout):
        value = unpack_uatype(kind, body)
        return short_float(value) if kind is _Type.Float else value
    if depth > NESTING // 4:
        raise ValueError
    switch = 0 if kind.shape is _Shape.Structure else unpack_uatype(_Type.UInt32, body)
    found: dict[str, Any] = {}
    for number, (member, inner) in enumerate(kind.members, 1):
        if kind.shape is _Shape.Union and number != switch:
            continue
        if kind.shape is _Shape.StructureWithOptionalFields and member.IsOptional:
            switch, present = divmod(switch, 2)
            if not present:
                found[member.Name] = None
                continue
        if member.ValueRank == _SCALAR:
            found[member.Name] = _read(inner, body, depth + 1)
        elif (length := unpack_uatype(_Type.Int32, body)) <= len(body):
            found[member.Name] = [_read(inner, body, depth + 1) for _ in range(length)]
        else:
            raise ValueError
    return found
