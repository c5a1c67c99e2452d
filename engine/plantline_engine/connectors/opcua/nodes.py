"""The OPC UA nodes."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from plantline_engine.connectors.opcua.connection import OpcUa
from plantline_engine.connectors.opcua.tags import OpcUaTag
from plantline_engine.connectors.plc.nodes import TAGS, Read, Reader, TagNode, Write
from plantline_engine.connectors.plc.tags import Finite
from plantline_engine.sdk import Duration, Intake, Json, MessageTrigger, between, fault


class OpcUaNode(OpcUaTag, TagNode):
    connection_type = "opcua"
    tag_type = OpcUaTag
    tested_against = OpcUa.tested_against


class OpcUaRead(OpcUaNode, Read):
    """Reads tags.

    A reading is `{value, quality, sourceTimestamp, serverTimestamp}`, and a Bad one has null for
    its value. With `address` the result is one reading; with `tags` or `group` it is readings by
    name. The node fails only if nothing at all can be read.
    """

    type = "opcua.read"
    sample: ClassVar = {"force": {"value": 12.5, "quality": "Good"}}
    example = """
        node: {type: opcua.read, connection: press, tags: {force: "ns=2;s=Force"}}
        input: null
        result: {force: {value: 12.5, quality: Good}}
    """

    tags: dict[str, OpcUaTag] = TAGS
    """Names, each with a node id or with a tag's settings. The node's own are the defaults."""


class OpcUaTrigger(OpcUaNode, Reader, MessageTrigger):
    """Subscribes to tags, and fires for each change.

    The result is `{tag, value, quality, sourceTimestamp, serverTimestamp}`. The metadata has
    `nodeId` and `dataType`. Each tag fires once at the start, with its present value.
    """

    type = "opcua.trigger"
    example = """
        node: {type: opcua.trigger, connection: press, tags: {force: "ns=2;s=Force"}}
        input: {tag: force, value: 12.5, quality: Good}
        result: {tag: force, value: 12.5, quality: Good}
    """

    tags: dict[str, OpcUaTag] = TAGS
    """Names, each with a node id or with a tag's settings. The node's own are the defaults."""
    interval: Annotated[Duration, between("10ms", "1h")] = 1
    """How often the server sends what has changed."""
    sampling: Annotated[Duration, between("0ms", "1h")] | None = None
    """How often the server looks at each tag; else `interval`. At 0, as often as it can."""
    queue_size: int = Field(default=1000, ge=1, le=1_000_000)
    """How many changes of each tag the server is asked to keep until they can be sent."""
    deadband: Finite = Field(default=0, ge=0)
    """A smaller change than this, after scaling, is not sent. For numbers only."""
    batch: bool = False
    """Fire once for each message from the server, with a list of its changes."""

    @model_validator(mode="after")
    def _batches_always_differ(self) -> Self:
        if self.batch and self.on_change:
            raise fault("compares single values, so it does not go with batch", "on_change")
        return self

    async def listen(self, intake: Intake) -> None:
        session = await intake.client()
        while True:
            await session.subscriptions.listen(self, intake)


class OpcUaWrite(OpcUaNode, Write):
    """Writes one tag as the data type that the server declares for it, and passes its input on."""

    type = "opcua.write"
    example = """
        node: {type: opcua.write, connection: press, address: "ns=2;s=Setpoint", maximum: 250}
        input: 180
        result: 180
    """

    def encode(self, value: Json) -> None:
        """Only the server knows the tag's type."""
