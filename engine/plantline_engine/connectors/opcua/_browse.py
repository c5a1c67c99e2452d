"""One level of a server's tree, with each tag's type and present value."""

from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from asyncua import ua
from asyncua.ua.attribute_ids import AttributeIds
from asyncua.ua.object_ids import ObjectIds

from plantline_engine.connectors.opcua._values import reading_of, status_name
from plantline_engine.connectors.opcua.tags import OpcUaTag, parse_address
from plantline_engine.connectors.plc.nodes import MOST_TAGS
from plantline_engine.model.commissioning import Branch
from plantline_engine.model.values import shorten

if TYPE_CHECKING:
    from plantline_engine.connectors.opcua._session import Session

_OBJECTS = "i=85"
_PAGE = 1000
_WRITABLE = 0b10


async def browse(session: "Session", under: str | None) -> list[Branch]:
    found = await _children(session, under or _OBJECTS)
    branches = [
        Branch(
            one.DisplayName.Text or one.BrowseName.Name or "",
            _address(session, one.NodeId),
            one.NodeClass == ua.NodeClass.Variable,
        )
        for one in found
    ]
    tags = [branch for branch in branches if branch.is_tag]
    nodes = [session.node_id(parse_address(tag.address)) for tag in tags]
    values = await session.attribute(nodes)
    await session.structures.decode(values)
    rights = await session.attribute(nodes, AttributeIds.UserAccessLevel)
    plain = OpcUaTag()
    for tag, data, access in zip(tags, values, rights, strict=True):
        reading = reading_of(plain, data)
        tag.value, tag.quality = shorten(reading["value"], 200), reading["quality"]
        if data.Value.Value is not None:
            tag.datatype = data.Value.VariantType.name + "[]" * isinstance(data.Value.Value, list)
        tag.writable = bool((access.Value.Value or 0) & _WRITABLE)
    return branches


async def _children(session: "Session", address: str) -> list[Any]:
    wanted: Any = ua.BrowseDescription()
    wanted.NodeId = session.node_id(parse_address(address))
    wanted.BrowseDirection, wanted.IncludeSubtypes = ua.BrowseDirection.Forward, True
    wanted.ReferenceTypeId = ua.NodeId(ua.Int32(ObjectIds.HierarchicalReferences))
    wanted.NodeClassMask = ua.NodeClass.Object | ua.NodeClass.Variable
    wanted.ResultMask = ua.BrowseResultMask.All
    first = ua.BrowseParameters(RequestedMaxReferencesPerNode=ua.UInt32(_PAGE))
    first.NodesToBrowse = [wanted]
    with session.asking():
        (page,) = await session.services.browse(first)
        found = list(page.References or ())
        while page.ContinuationPoint:
            enough = len(found) > MOST_TAGS
            more = ua.BrowseNextParameters(enough, [page.ContinuationPoint])
            pages = await session.services.browse_next(more)
            if enough:
                raise ValueError(f"{address} holds over {MOST_TAGS:,} nodes; import a list instead")
            found += (page := pages[0]).References or ()
    if not page.StatusCode.is_good():
        raise ValueError(f"cannot browse {address}: {status_name(page.StatusCode.value)}")
    here = (one for one in found if not getattr(one.NodeId, "ServerIndex", 0))
    return list({one.NodeId.to_string(): one for one in here}.values())


def _address(session: "Session", node: Any) -> str:
    """By URI, so that it still means the same tag after the PLC's program is reloaded."""
    index, bare = node.NamespaceIndex, ua.NodeId(node.Identifier, ua.Int16(0), node.NodeIdType)
    uri = getattr(node, "NamespaceUri", None)
    if not uri and 0 < index < len(session.namespaces):
        uri = session.namespaces[index]
    if uri:
        return f"nsu={quote(uri, safe=':/#?=&@+,')};{bare.to_string()}"
    return str(node.to_string())
