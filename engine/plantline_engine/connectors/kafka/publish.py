"""The Kafka output."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import field_validator

from plantline_engine.connectors.kafka.connection import TESTED_AGAINST, check_topic
from plantline_engine.sdk import (
    Context,
    Host,
    Json,
    Message,
    NodeError,
    Output,
    Refused,
    Text,
    Value,
    ValueMapping,
)
from plantline_engine.sdk.confirmed import open_confirmed

if TYPE_CHECKING:
    from plantline_engine.connectors.kafka._cluster import Cluster


class KafkaPublish(Output):
    """Produces a record, and passes its input on.

    Text is sent as it is, and any other value as JSON. A record counts as delivered once all
    in-sync replicas have it. Each has the headers `plantline-id` and `plantline-produced-at`.
    """

    type = "kafka.publish"
    category = "Message brokers"
    connection_type = "kafka"
    batch_size = 4000
    tested_against = TESTED_AGAINST
    example = """
        node: {type: kafka.publish, connection: kafka, topic: readings, key: "{{ $input.series }}"}
        input: {series: s1, value: 20}
        result: {series: s1, value: 20}
    """

    connection: str
    """The cluster."""
    topic: Text
    """Where to publish."""
    key: Value | None = None
    """Records with one key keep their order. With none, an in-order output uses one partition."""
    payload: Value | None = None
    """What to publish; else the node's input."""
    headers: ValueMapping | None = None
    """Names and values to send with it. One that is null is left out."""

    @field_validator("topic")
    @classmethod
    def _fixed_topic_is_legal(cls, topic: Text) -> Text:
        if topic.constant:
            check_topic(topic.source)
        return topic

    def reorders(self) -> tuple[str, str] | None:
        if self.key or self.policy.order == "in_order":
            return None
        return "key", "without a key, records in any order are spread over the partitions"

    def prepare(self, context: Context) -> Json:
        try:
            topic = check_topic(self.topic.evaluate(context))
        except ValueError as error:
            raise NodeError(f"cannot publish: {error}") from None
        payload = self.payload.evaluate(context) if self.payload else context.input
        message = {"topic": topic, "payload": payload}
        if self.key:
            message["key"] = self.key.evaluate(context)
            if message["key"] is None:
                raise NodeError("cannot publish: the key is missing, so its order would be lost")
        if self.headers:
            headers = self.headers.evaluate(context).items()
            message["headers"] = {name: value for name, value in headers if value is not None}
        return message

    async def send(
        self, client: "Cluster", messages: Sequence[Message], host: Host
    ) -> Sequence[Refused | None]:
        from plantline_engine.connectors.kafka._producing import Shipment

        confirmed, in_order = await host.shared(open_confirmed), self.policy.order == "in_order"
        shipment = Shipment(client, confirmed, in_order=in_order, fixed_topic=self.topic.constant)
        return await shipment.send(messages)
