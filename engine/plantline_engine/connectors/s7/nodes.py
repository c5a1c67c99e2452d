"""The S7 nodes."""

from typing import ClassVar

from plantline_engine.connectors.plc.nodes import TAGS, Poll, Read, TagNode, Write
from plantline_engine.connectors.s7.connection import S7
from plantline_engine.connectors.s7.tags import S7Tag


class S7Node(S7Tag, TagNode):
    connection_type = "s7"
    tag_type = S7Tag
    needs = S7.needs
    tested_against = S7.tested_against


class S7Read(S7Node, Read):
    """Reads data blocks, flags, inputs or outputs, in as few requests as the controller allows.

    A reading is `{value, quality}`. With `address` the result is one reading; with `tags` or
    `group` it is readings by name. The node fails only if nothing at all can be read.
    """

    type = "s7.read"
    sample: ClassVar = {"speed": {"value": 1480.5, "quality": "Good"}}
    example = """
        node: {type: s7.read, connection: filler, tags: {speed: "DB1.DBD4:real"}}
        input: null
        result: {speed: {value: 1480.5, quality: Good}}
    """

    tags: dict[str, S7Tag] = TAGS
    """Names, each with an address or with a tag's settings. The node's own are the defaults."""


class S7Trigger(S7Node, Poll):
    """Polls a controller, and fires with what `s7.read` would give."""

    type = "s7.trigger"
    example = """
        node: {type: s7.trigger, connection: filler, interval: 500ms, tags: {jam: DB1.DBX0.3}}
        input: {jam: {value: false, quality: Good}}
        result: {jam: {value: false, quality: Good}}
    """

    tags: dict[str, S7Tag] = TAGS
    """Names, each with an address or with a tag's settings. The node's own are the defaults."""


class S7Write(S7Node, Write):
    """Writes one value in one request, and passes its input on."""

    type = "s7.write"
    example = """
        node: {type: s7.write, connection: filler, address: "DB1.DBD8:real", maximum: 1500}
        input: 1200
        result: 1200
    """
