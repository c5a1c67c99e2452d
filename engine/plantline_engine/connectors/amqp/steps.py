"""The AMQP nodes that give a result: a request, and a fetch from a queue."""

import asyncio
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import AfterValidator, Field

from plantline_engine.connectors.amqp.connection import NEEDS, TESTED_AGAINST, check_address
from plantline_engine.connectors.amqp.publish import Envelope
from plantline_engine.model.units import format_duration
from plantline_engine.sdk import (
    Context,
    Duration,
    Effect,
    Json,
    NodeError,
    Pipeline,
    Step,
    between,
)

if TYPE_CHECKING:
    from plantline_engine.connectors.amqp._client import Client

Address = Annotated[str, AfterValidator(check_address)]


class _Waiting(Step):
    category = "Message brokers"
    connection_type = "amqp"
    needs = NEEDS
    tested_against = TESTED_AGAINST

    wait: float

    @property
    def effect(self) -> Effect:
        return "write"  # also to receive, which takes a message from everyone else

    def faults(self, pipeline: Pipeline) -> Iterable[tuple[str, str]]:
        timeout = self.timeout or pipeline.defaults.timeout or 30
        if self.wait >= timeout:
            yield "wait", f"must be shorter than the node's timeout of {format_duration(timeout)}"


class AmqpRequest(Envelope, _Waiting):
    """Sends a message and waits for the reply.

    The result has the reply's `body`, beside the metadata that `amqp.trigger` gives. The other
    side must copy the request's message id or correlation id to its reply's correlation id. A
    request that nobody takes in time expires at the broker.
    """

    type = "amqp.request"
    sample: ClassVar[Json] = {"body": {}, "correlationId": "sample"}
    example = """
        node: {type: amqp.request, connection: erp, address: /queues/stock, wait: 5s}
        input: {part: A-17}
        result: {body: {}, correlationId: sample}
    """

    reply_to: Address | None = None
    """A queue for replies, which nothing else may read; else the broker makes a temporary one."""
    wait: Annotated[Duration, between("10ms", "1h")] = 10
    """How long to wait for the reply."""

    async def run(self, context: Context) -> Json:
        from plantline_engine.connectors.amqp._messages import write

        body, identity = self.fill_in(context), str(uuid.uuid4())
        context.show("message", body)
        client: Client = await context.client()
        inbox = await client.inbox(self.reply_to)
        body = body | {"reply_to": inbox.address, "correlation_id": identity}
        data = write(body, identity, datetime.now(UTC).isoformat(), durable=False, ttl=self.wait)
        inbox.replies[identity] = None
        try:
            if failure := (await client.publish([(body["address"], data)]))[0]:
                raise failure
            async with asyncio.timeout(self.wait):
                reply = await inbox.reply_to(identity)
        except TimeoutError:
            waited = format_duration(self.wait)
            raise NodeError(f"no reply from '{body['address']}' within {waited}") from None
        finally:
            del inbox.replies[identity]
        return {"body": reply.value, **reply.metadata}


class AmqpReceive(_Waiting):
    """Takes the messages that wait in a queue.

    The result has `messages`, each with its `body` beside the metadata that `amqp.trigger` gives,
    and their `count`, which is 0 if none came. They are accepted once this result is on disk, so
    after a crash either the run resumes with them or the broker still has them.
    """

    type = "amqp.receive"
    sample: ClassVar[Json] = {"messages": [], "count": 0}
    example = """
        node: {type: amqp.receive, connection: erp, address: /queues/orders, max_messages: 10}
        input: null
        result: {messages: [], count: 0}
    """

    connection: str
    """The broker."""
    address: Address
    """The queue. On RabbitMQ it is `/queues/NAME`."""
    max_messages: int = Field(default=1, ge=1, le=1000)
    """The most to take. Fewer are taken once they add up to 16 MiB."""
    wait: Annotated[Duration, between("0ms", "1h")] = 1
    """How long to wait for the first, if the queue is empty."""

    def cautions(self, pipeline: Pipeline) -> Iterable[tuple[str, str]]:
        if pipeline.history == "minimal":
            yield "address", "with minimal history, a run that fails does not keep what it received"

    async def run(self, context: Context) -> Json:
        from plantline_engine.connectors.amqp._messages import Received

        client: Client = await context.client()
        taken, settle = await client.receive(self.address, self.max_messages, self.wait)
        messages = [{"body": m.value, **m.metadata} for m in taken if isinstance(m, Received)]
        if rejected := [m.why for m in taken if not isinstance(m, Received)]:
            context.show("rejected", rejected)
        context.after_commit(settle)
        return {"messages": messages, "count": len(messages)}
