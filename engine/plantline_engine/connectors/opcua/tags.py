"""An OPC UA tag: a node id, with its namespace by index or by URI."""

import re
from base64 import b64decode
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote
from uuid import UUID

from plantline_engine.connectors.plc.tags import Tag
from plantline_engine.sdk import fault

_NODE_ID = re.compile(r"(?:ns=([0-9]{1,5});|nsu=([^;]+);)?([isgb])=(.+)", re.DOTALL)


class Address(NamedTuple):
    namespace: int | str
    identifier: int | str | bytes | UUID


def parse_address(text: str) -> Address:
    try:
        if match := _NODE_ID.fullmatch(text):
            index, uri, kind, rest = match.groups()
            identifier = _identifier(kind, rest)
            if int(index or 0) <= 0xFFFF:
                return Address(unquote(uri) if uri else int(index or 0), identifier)
    except ValueError:
        pass
    raise ValueError(
        f"'{text[:200]}' is not a node id like ns=2;s=Force, ns=3;i=1001 or nsu=urn:press;s=Force"
    )


def _identifier(kind: str, text: str) -> int | str | bytes | UUID:
    if kind == "i" and not 0 <= int(text) < 2**32:
        raise ValueError
    if kind == "b":
        return b64decode(text, validate=True)
    return int(text) if kind == "i" else UUID(text) if kind == "g" else text


class OpcUaTag(Tag):
    address: str | None = None
    """A node id: `ns=2;s=Force`, or `nsu=URI;s=Force`, which survives renumbered namespaces."""

    @cached_property
    def location(self) -> Address:
        return parse_address(str(self.address))

    def check(self) -> None:
        try:
            _ = self.location
        except ValueError as error:
            raise fault(str(error), "address") from None
