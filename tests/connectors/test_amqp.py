"""AMQP 1.0 against RabbitMQ. tests/conformance breaks the link and restarts the broker."""

import asyncio
import json
import uuid

import proton
import pytest

from benchmarks.harness.rabbitmq import PASSWORD, USER, data_message
from plantline_engine.connectors.amqp import _links
from plantline_engine.model import calls, declarations
from tests.support.connecting import (
    buffer_is,
    connection,
    fires,
    in_one_batch,
    node,
    refusals,
    trigger_is,
    why_not,
)
from tests.support.plant import chain, problems
from tests.support.waiting import eventually

OUTPUT, COMMAND = "{type: mock.output}", "{type: mock.output, delivery: commands}"


@pytest.fixture
async def peer(plant, rabbitmq):
    """Gives the connection's document."""
    await plant.ask(calls.SetSecret("rabbit", PASSWORD))
    usual = {"host": "127.0.0.1", "port": rabbitmq.port}
    usual |= {"username": USER, "password": "${secret:rabbit}"}
    return lambda **settings: connection("amqp", **usual | settings)


@pytest.fixture
def queue(rabbitmq):
    return rabbitmq.queue()


def listening(address, then=OUTPUT, name="test", **settings):
    trigger = node("amqp.trigger", address=address, **settings)
    return chain(then, name=name, trigger=trigger, run_order="in_order")


def numbers(*span):
    return [data_message(b"%d" % number) for number in range(*span)]


def bodies(messages):
    return [json.loads(bytes(message.body)) for message in messages]


async def test_a_subscribe_function_drives_the_trigger_with_all_metadata(
    plant, peer, rabbitmq, queue
):
    functions = {"orders": {"type": "amqp.trigger", "address": queue, "prefetch": 10}}
    await plant.apply(peer(functions=functions), chain(trigger="{function: orders}"))
    fields = {"id": uuid.UUID(int=7), "correlation_id": "ORD-1", "subject": "order-created"}
    fields |= {"content_type": "application/json", "reply_to": "/queues/answers"}
    fields["properties"] = {"plant-site": "Graz", "count": 2**62, "raw": b"\xff"}
    rabbitmq.send(queue, [data_message(b'{"amount": 99.99}', **fields), data_message(b"1")])
    full, bare = await fires(plant, 2)
    assert full["result"] == {"amount": 99.99}
    assert full["_metadata"].pop("timestamp").endswith("Z")
    assert full["_metadata"] == {
        "type": "amqp_trigger",
        "protocol": "amqp",
        "connectionId": "peer",
        "functionId": "orders",
        "address": queue,
        "messageId": str(uuid.UUID(int=7)),
        "correlationId": "ORD-1",
        "contentType": "application/json",
        "subject": "order-created",
        "replyTo": "/queues/answers",
        "attr_plant-site": "Graz",
        "attr_count": 2**62,
        "attr_raw": {"$base64": "/w=="},
    }
    assert not bare["_metadata"].keys() & {"messageId", "contentType", "subject", "replyTo"}


def test_the_trigger_says_what_it_lacks(monkeypatch):
    functions = {"send": {"type": "amqp.publish", "address": "/queues/a"}}
    broker = connection("amqp", host="127.0.0.1", functions=functions)

    def said(trigger):
        return "\n".join(problems(f"{broker}\n---\n{chain(trigger=trigger)}"))

    assert "Connection is required" in said("{type: amqp.trigger}")
    assert "Subscribe Function is required" in said("{type: amqp.trigger}")
    assert "is a amqp.publish function" in said("{type: amqp.trigger, function: send}")
    monkeypatch.setattr(declarations, "find_spec", lambda module: None)
    assert "pip install '.[amqp]'" in said("{type: amqp.trigger}")


async def test_every_kind_of_body_becomes_strict_json(plant, peer, rabbitmq, queue):
    await plant.apply(peer(), listening(queue))
    typed = {
        "n": proton.ulong(2**64 - 1),
        "at": proton.timestamp(1500),
        "bad": float("nan"),
        5: [1],
    }
    in_parts = b"\0\x53\x75\xa0\x03[1," + b"\0\x53\x75\xa0\x022]"
    large = data_message(json.dumps("x" * 200_000).encode())
    odd = [data_message(b""), data_message(b"\xff"), proton.Message("[3]"), proton.Message("hi")]
    rabbitmq.send(queue, [*odd, proton.Message(typed), in_parts, large])
    fired = await fires(plant, 7)
    assert [fire["result"] for fire in fired] == [
        None,
        {"$base64": "/w=="},
        [3],
        "hi",
        {"n": 2**64 - 1, "at": "1970-01-01T00:00:01.500000Z", "bad": None, "5": [1]},
        [1, 2],
        "x" * 200_000,
    ]
    assert fired[0]["_metadata"]["format"] == "empty"
    assert fired[4]["_metadata"]["quality"] == "nan was replaced by null"


async def test_what_cannot_be_taken_is_counted_and_dead_lettered(
    plant, peer, rabbitmq, world, monkeypatch
):
    monkeypatch.setattr(_links, "PAYLOAD_BYTES", 100_000)  # under the broker's own limit
    dead = rabbitmq.queue()
    queue = rabbitmq.queue(dead_letter_exchange="", dead_letter_routing_key=dead.split("/")[-1])
    await plant.apply(peer(), listening(queue, prefetch=1))
    not_text = bytes(proton.Message("abcd").encode()).replace(b"abcd", b"\xff" * 4)
    rabbitmq.send(queue, [not_text, data_message(bytes(500_000)), *numbers(1)])
    await eventually(lambda: world.delivered == [0] and rabbitmq.waiting(dead) == 2)
    skips = (await plant.pipeline()).metrics.skips
    assert skips == {"message could not be decoded": 1, "payload too large": 1}


async def test_prefetch_bounds_what_is_unstored_and_a_crash_loses_none_of_it(
    plant, peer, rabbitmq, queue, world
):
    await plant.apply(peer(), listening(queue, prefetch=3))
    await trigger_is(plant, "up")
    plant.engine.journal._commit = lambda _: asyncio.Future()  # a disk that does not answer
    rabbitmq.send(queue, numbers(10))
    await eventually(lambda: rabbitmq.waiting(queue) == 7)
    await plant.crash()
    await eventually(lambda: len(world.delivered) == 10)
    assert world.delivered == list(range(10))


async def test_pausing_under_load_neither_loses_nor_repeats(plant, peer, rabbitmq, queue, world):
    await plant.apply(peer(), listening(queue, prefetch=5))
    sending = asyncio.create_task(asyncio.to_thread(rabbitmq.send, queue, numbers(600)))
    for enough in (1, 100, 200):
        await eventually(lambda enough=enough: len(world.delivered) >= enough)
        await plant.ask(calls.SetEnabled("test", False))
        await plant.ask(calls.SetEnabled("test", True))
    await sending
    await eventually(lambda: 599 in world.delivered)
    await buffer_is(plant, "idle")
    assert sorted(world.delivered) == list(range(600))


@pytest.mark.parametrize("kind", ["classic", "quorum"])
async def test_a_backlog_drives_no_command_but_what_follows_does(
    plant, peer, rabbitmq, world, kind
):
    queue = rabbitmq.queue(queue_type=kind)
    rabbitmq.send(queue, numbers(7))
    await plant.apply(peer(), listening(queue, COMMAND, prefetch=3))
    assert all("unknown age" in run.error for run in await plant.ended(7))
    rabbitmq.send(queue, numbers(7, 9))
    await eventually(lambda: world.delivered == [7, 8])


async def test_two_triggers_on_a_queue_share_its_messages(plant, peer, rabbitmq, queue, world):
    await plant.apply(peer(), *(listening(queue, name=n, prefetch=2) for n in ("left", "right")))
    await trigger_is(plant, "up")
    rabbitmq.send(queue, numbers(60))
    assert {run.pipeline for run in await plant.ended(60)} == {"left", "right"}
    await eventually(lambda: sorted(world.delivered) == list(range(60)))


async def test_on_change_skips_a_repeated_payload(plant, peer, rabbitmq, queue, world):
    await plant.apply(peer(), listening(queue, on_change=True))
    rabbitmq.send(queue, map(data_message, [b"1", b"1", b"2"]))
    await eventually(lambda: world.delivered == [1, 2])


async def test_a_detached_link_shows_as_down_and_is_attached_again(
    plant, peer, rabbitmq, queue, world
):
    await plant.apply(peer(), listening(queue, prefetch=2))
    await trigger_is(plant, "up")
    rabbitmq.delete(queue)
    assert f"closed the link to '{queue}'" in (await trigger_is(plant, "down")).health.error
    rabbitmq.send(rabbitmq.queue(queue), numbers(5))
    await eventually(lambda: world.delivered == list(range(5)))


async def test_a_published_message_carries_its_id_time_and_fields(plant, peer, rabbitmq, queue):
    fields = {"subject": "s{{ $input.n }}", "correlation_id": "c", "reply_to": "r", "ttl": "1h"}
    fields["properties"] = {"n": "{{ $input.n }}", "all": "{{ $input }}", "no": "{{ $input.no }}"}
    await plant.apply(peer(), chain(node("amqp.publish", address=queue, **fields)))
    run = await plant.run({"n": 2})
    await buffer_is(plant, "idle")
    entry, [got] = (await plant.detail(run.id)).nodes[1].entry, rabbitmq.take(queue)
    assert (bodies([got]), got.content_type, got.durable) == ([{"n": 2}], "application/json", True)
    assert (got.id, got.subject, got.correlation_id, got.reply_to) == (entry.id, "s2", "c", "r")
    assert (got.ttl, got.creation_time) == (3600, pytest.approx(entry.produced.timestamp(), abs=1))
    assert got.properties.pop("plantline-produced-at").startswith(f"{entry.produced:%FT%T}")
    assert got.properties == {"plantline-id": entry.id, "n": 2, "all": '{"n":2}'}


async def test_messages_wait_for_a_missing_or_a_full_queue(plant, peer, rabbitmq):
    queue = f"/queues/{uuid.uuid4().hex}"
    await plant.apply(peer(), chain(node("amqp.publish", address=queue), run_order="in_order"))
    await in_one_batch(plant, range(5))
    assert "not-found" in (await buffer_is(plant, "down")).error
    rabbitmq.queue(queue, max_length=3, overflow="reject-publish")
    await plant.until(calls.ListBuffers(), lambda b: "may be full" in (b[0].error or ""))
    taken = bodies(rabbitmq.take(queue))
    await buffer_is(plant, "idle")
    assert taken + bodies(rabbitmq.take(queue)) == list(range(5))


async def test_a_queue_that_is_deleted_under_an_output_is_used_once_it_is_back(
    plant, peer, rabbitmq, queue
):
    await plant.apply(peer(), chain(node("amqp.publish", address=queue), run_order="in_order"))
    await plant.run(0)
    await buffer_is(plant, "idle")
    rabbitmq.delete(queue)
    await in_one_batch(plant, range(1, 6))
    await buffer_is(plant, "down")
    rabbitmq.queue(queue)
    await buffer_is(plant, "idle")
    assert bodies(rabbitmq.take(queue)) == [1, 2, 3, 4, 5]


async def test_a_computed_address_that_leads_nowhere_refuses_only_its_message(
    plant, peer, rabbitmq, queue
):
    publish = node("amqp.publish", address="{{ $input }}", payload=1, delivery="telemetry")
    await plant.apply(peer(), chain(publish))
    await in_one_batch(plant, [queue, "/queues/none", "/exchanges/amq.direct/none", queue])
    await buffer_is(plant, "idle")
    assert len(await refusals(plant)) == 2
    assert bodies(rabbitmq.take(queue)) == [1, 1]
    assert "an address is" in (await plant.run("")).error


async def test_more_addresses_than_the_broker_allows_links(plant, peer, rabbitmq, queue):
    # Each spelling of the queue's name is another address to us.
    name = queue.removeprefix("/queues/")
    spelt = (
        "".join(f"%{ord(c):x}" if n >> i & 1 else c for i, c in enumerate(name)) for n in range(80)
    )
    await plant.apply(peer(), chain(node("amqp.publish", address="/queues/{{ $input }}")))
    await in_one_batch(plant, spelt)
    await buffer_is(plant, "idle")
    assert rabbitmq.waiting(queue) == 80


@pytest.mark.parametrize("own_queue", [False, True])
async def test_each_request_gets_its_own_reply(plant, peer, rabbitmq, queue, own_queue):
    reply = node(
        "amqp.publish",
        address="{{ $trigger._metadata.replyTo }}",
        correlation_id="{{ $trigger._metadata.messageId }}",
        payload="{{ $input * 2 }}",
    )
    request = node("amqp.request", address=queue, reply_to=rabbitmq.queue() if own_queue else None)
    await plant.apply(peer(), listening(queue, reply, name="responder"), chain(request))
    outcomes = await asyncio.gather(*(plant.run(n) for n in range(8)))
    assert [o.error or o.result["body"] for o in outcomes] == [2 * n for n in range(8)]


async def test_a_request_with_no_reply_fails_and_expires(plant, peer, rabbitmq, queue):
    await plant.apply(peer(), chain(node("amqp.request", address=queue, wait="200ms")))
    assert f"no reply from '{queue}' within 200ms" in (await plant.run(1)).error
    await eventually(lambda: rabbitmq.waiting(queue) == 0)
    slow = chain(node("amqp.request", address=queue, wait="1m"))
    assert "shorter than the node's timeout" in problems(f"{peer()}\n---\n{slow}")[0]


@pytest.mark.parametrize("kind", ["classic", "quorum"])
async def test_receive_takes_what_waits_up_to_its_most(plant, peer, rabbitmq, kind):
    queue = rabbitmq.queue(queue_type=kind)
    await plant.apply(peer(), chain(node("amqp.receive", address=queue, max_messages=3, wait=0)))
    rabbitmq.send(queue, numbers(5))
    for expected in ([0, 1, 2], [3, 4], *[[]] * 70):  # more often than a connection has sessions
        result = (await plant.run()).result
        assert [message["body"] for message in result["messages"]] == expected
    await plant.restart()
    assert rabbitmq.waiting(queue) == 0


async def test_receive_leaves_a_message_with_the_broker_until_it_is_stored(
    plant, peer, rabbitmq, queue, world
):
    receive = node("amqp.receive", address=queue, wait="20s")
    await plant.apply(peer(), chain(receive, "{type: mock.call, gate: shut}"))
    run = await plant.fire()
    await eventually(lambda: rabbitmq.describe(queue)["consumer_count"])
    plant.engine.journal._commit = lambda _: asyncio.Future()
    rabbitmq.send(queue, numbers(1))
    await plant.until(calls.GetNodeStatus("test"), lambda nodes: nodes["n1"].completed)
    await plant.crash()  # before the result is on disk: the broker gives the message again
    await eventually(lambda: world.calls and not rabbitmq.describe(queue)["consumer_count"])
    await plant.crash()  # after: the run has it, and the broker does not
    world.gates["shut"].set()
    await plant.reaches(run, "completed")
    assert [call["messages"][0]["body"] for call in world.calls] == [0, 0]
    assert rabbitmq.waiting(queue) == 0


async def test_a_connection_test_names_the_cause(plant, peer, rabbitmq, certificates):
    secure, trusted = rabbitmq.tls_port, {"ca_file": str(certificates / "ca.pem")}
    assert await why_not(plant, peer(port=secure, tls=trusted, virtual_host="vhost:/")) is None
    assert "certificate verify failed" in await why_not(plant, peer(port=secure, tls=True))
    assert "check the port" in await why_not(plant, peer(port=secure))
    assert "virtual_host" in await why_not(plant, peer(virtual_host="vhost:nowhere"))
    await plant.ask(calls.SetSecret("rabbit", "not the password"))
    assert "refused the login" in await why_not(plant, peer())


async def test_heartbeats_keep_a_quiet_link_up(plant, peer, queue):
    request = node("amqp.request", address=queue, wait="3s")
    await plant.apply(peer(keepalive="1s"), chain(request))
    assert "no reply" in (await plant.run()).error


async def test_what_is_accepted_behind_a_full_queue_is_not_sent_again(plant, peer, rabbitmq, queue):
    full = rabbitmq.queue(f"/queues/{uuid.uuid4().hex}", max_length=1, overflow="reject-publish")
    output = node("amqp.publish", address="{{ $input[0] }}", payload="{{ $input[1] }}")
    await plant.apply(peer(), chain(output, run_order="in_order"))
    await in_one_batch(plant, [[full, 0], [queue, 1]])
    await buffer_is(plant, "idle")
    await in_one_batch(plant, [[full, 2], [queue, 3]])
    await buffer_is(plant, "down")
    assert bodies(rabbitmq.take(full)) == [0]
    await buffer_is(plant, "idle")
    assert (bodies(rabbitmq.take(full)), bodies(rabbitmq.take(queue))) == ([2], [1, 3])


async def test_an_address_with_no_credit_holds_back_nothing_before_it(
    plant, peer, rabbitmq, queue, monkeypatch
):
    starved, credit = rabbitmq.queue(), proton.Link.credit.fget
    mock_credit = property(lambda link: 0 if link.target.address == starved else credit(link))
    monkeypatch.setattr(proton.Link, "credit", mock_credit)
    output = node("amqp.publish", address="{{ $input }}", payload=1, timeout="5m")
    await plant.apply(peer(), chain(output, run_order="in_order"))
    await in_one_batch(plant, [queue, starved])
    await plant.until(calls.ListBuffers(), lambda buffers: buffers[0].waiting == 1)
    assert bodies(rabbitmq.take(queue)) == [1]
