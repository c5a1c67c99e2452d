"""Subscriptions through cuts and restarts, against node-opcua."""

import asyncio
from itertools import count
from types import SimpleNamespace

import pytest
from asyncua import ua

from plantline_engine.connectors.opcua import _subscriptions
from plantline_engine.connectors.opcua._feed import Feed
from plantline_engine.model import calls
from plantline_engine.model.status import SKIP_REASONS
from tests.support.plant import chain
from tests.support.plc import Fires, node, opcua, trigger_is
from tests.support.proxy import Proxy
from tests.support.waiting import eventually


def trigger(settings="", *nodes, tags="{t: 'nsu=urn:press;s=T'}"):
    listening = node("opcua.trigger", f"interval: 50ms, sampling: 0, tags: {tags}, {settings}")
    return chain(*nodes, trigger=listening, run_order="in_order")


@pytest.fixture
def server(node_opcua):
    node_opcua.do("add", {"T": {"type": "Double", "value": 0}})
    return node_opcua


@pytest.fixture
def link(server):
    with Proxy(server.opc_port) as link:
        yield link


@pytest.fixture
async def fires(plant, link):
    await plant.apply(opcua(link.port, timeout="2s"))
    return Fires(plant)


async def gaps(plant):
    return (await plant.pipeline()).metrics.skips.get(SKIP_REASONS["gap"], 0)


async def test_each_change_fires_with_its_quality_and_times(plant, server, fires):
    await plant.apply(trigger(tags="{t: {address: ns=2;s=T, scale: 0.1, unit: kN}, no: ns=2;s=No}"))
    await fires.up_to(0)
    server.do("set", "T", [125])
    server.do("set", "T", [125], "BadSensorFailure")
    server.do("set", "T", [130])
    results = await fires.until(lambda results: len(results) == 5)
    assert [(one["tag"], one["value"], one["quality"]) for one in results] == [
        ("no", None, "BadNodeIdUnknown"),
        ("t", 0, "Good"),
        ("t", 12.5, "Good"),
        ("t", None, "BadSensorFailure"),
        ("t", 13, "Good"),
    ]
    last = [*fires.triggers.values()][-1]
    assert last["result"]["unit"] == "kN"
    assert results[2]["sourceTimestamp"] < last["result"]["sourceTimestamp"]
    assert last["_metadata"].items() >= {"nodeId": "ns=2;s=T", "dataType": "Double"}.items()


async def test_a_trigger_with_no_known_tag_is_down(plant, fires):
    await plant.apply(trigger(tags="{no: ns=2;s=No}"))
    assert "ns=2;s=No (BadNodeIdUnknown)" in (await trigger_is(plant, "down")).error


async def test_deadband_and_batches(plant, server, fires):
    await plant.apply(trigger("batch: true, deadband: 1, scale: 0.1"))
    await fires.until(bool)
    server.do("set", "T", [5, 20, 25, 40])
    batches = await fires.until(lambda batches: batches[-1][-1]["value"] == 4)
    assert [change["value"] for batch in batches for change in batch] == [0, 2, 4]


async def test_on_change_ignores_the_times(plant, server, fires):
    await plant.apply(trigger("on_change: true"))
    await fires.up_to(0)
    server.do("dropSubscriptions")  # the next one starts with the present value again
    await eventually(lambda: gaps(plant), 60)
    await trigger_is(plant, "up")
    server.do("set", "T", [1])
    assert await fires.up_to(1) == [0, 1]


@pytest.mark.parametrize("security", ["none", "sign_and_encrypt"])
@pytest.mark.parametrize("fault", ["cut", "hang"])
async def test_no_value_is_lost_across_a_short_cut(plant, server, link, trust, fault, security):
    secure = {"trust": trust, "username": "operator", "password": "${secret:pw}"}
    await plant.ask(calls.SetSecret("pw", "open sesame"))
    others = server.do("sessions")
    settings = {"security": security, "timeout": "2s", **(secure if security != "none" else {})}
    await plant.apply(opcua(link.port, **settings), trigger())
    await (fires := Fires(plant)).up_to(0)
    ours = set(server.do("sessions")) - set(others)
    for first in (1, 21):
        getattr(link, fault)()
        await asyncio.to_thread(server.do, "set", "T", [*range(first, first + 20)])
        await trigger_is(plant, "down")
        link.cut()
        link.restore()
        assert await fires.up_to(first + 19) == [*range(first + 20)]
    assert set(server.do("sessions")) - set(others) == ours
    assert len(ours) == 1
    assert await gaps(plant) == 0


async def test_no_value_is_lost_across_a_cut_with_asyncuas_server(plant, asyncua_server):
    tag = asyncua_server.add("Counter", 0.0)
    with Proxy(asyncua_server.port) as link:
        await plant.apply(opcua(link.port), trigger(tags="{t: ns=2;s=Counter}"))
        await (fires := Fires(plant)).up_to(0)
        link.cut()
        for value in range(1, 11):
            asyncua_server.run(tag.write_value(float(value)))
        await trigger_is(plant, "down")
        link.restore()
        assert await fires.up_to(10) == [*range(11)]


@pytest.mark.parametrize("how", ["restart", "crash"])
async def test_a_new_engine_takes_the_subscription_over(plant, server, link, trust, how):
    await plant.apply(opcua(link.port, security="sign_and_encrypt", trust=trust), trigger())
    await (fires := Fires(plant)).up_to(0)
    link.hang() if how == "crash" else await plant.stop()
    server.do("set", "T", [1, 2, 3])
    link.cut()
    await (plant.crash() if how == "crash" else plant.start())
    link.restore()
    assert await fires.up_to(3) == [0, 1, 2, 3]
    assert await gaps(plant) == 0


async def test_a_value_that_the_server_repeats_after_a_cut_fires_once(plant, server, link, fires):
    await plant.apply(trigger())
    await fires.up_to(0)
    link.cut()
    await trigger_is(plant, "down")
    link.restore()
    await trigger_is(plant, "up")
    server.do("set", "T", [1])
    assert await fires.up_to(1) == [0, 1]


async def test_an_overflow_at_the_server_is_counted(plant, server, link, fires):
    await plant.apply(trigger("queue_size: 3"))
    await fires.up_to(0)
    link.cut()
    await trigger_is(plant, "down")
    server.do("set", "T", [*range(1, 31)])
    link.restore()
    assert len(await fires.up_to(30)) < 31
    assert await gaps(plant) >= 1


async def test_a_restart_that_moves_the_namespace(plant, server, fires, caplog):
    await plant.apply(trigger())
    await fires.up_to(0)
    try:
        await asyncio.to_thread(server.do, "restart", ["urn:new"])
        server.do("set", "T", [7])
        await fires.up_to(7)
    finally:
        await asyncio.to_thread(server.do, "restart")
    assert "ns=2 was urn:press and is now urn:new" in caplog.text
    assert await gaps(plant) >= 1


async def test_a_value_of_unknown_age_drives_no_command(plant, server, link, fires):
    server.do("add", {"Out": {"type": "Double", "value": 0}})
    write = node("opcua.write", "address: ns=2;s=Out, value: '{{ $input.value }}'")
    await plant.apply(trigger("", write))
    await fires.up_to(0)
    link.cut()
    await trigger_is(plant, "down")
    server.do("set", "T", [1, 2])
    link.restore()
    await fires.up_to(2)
    fresh = count(3)
    written = await eventually(
        lambda: server.do("set", "T", [next(fresh)]) or server.do("writes", "Out")
    )
    assert written[0]["value"] >= 3


async def test_a_disabled_trigger_leaves_no_subscription(plant, server, fires, monkeypatch):
    monkeypatch.setattr(_subscriptions, "_PATIENCE", 0)
    others = set(server.do("subscriptions"))
    await plant.apply(trigger())
    assert set(server.do("subscriptions")) - others
    await plant.ask(calls.SetEnabled("test", False))
    await eventually(lambda: not set(server.do("subscriptions")) - others)


async def test_a_subscribed_group_follows_its_connection(plant, server):
    server.do("add", {"U": {"type": "Double", "value": 5}})
    functions = ["functions:", "  t: {type: opcua.read, address: ns=2;s=T}"]
    listening = chain(trigger=node("opcua.trigger", "interval: 50ms, group: all"))
    await plant.apply(opcua(server.opc_port, *functions), listening)
    await (fires := Fires(plant)).up_to(0)
    added = "  u: {type: opcua.read, address: ns=2;s=U}"
    await plant.apply(opcua(server.opc_port, *functions, added))
    await fires.up_to(5)


@pytest.mark.parametrize(
    ("status", "ended"), [("GoodSubscriptionTransferred", None), ("BadTimeout", "BadTimeout")]
)
def test_only_a_bad_status_ends_a_subscription(status, ended):
    mock_feed = SimpleNamespace(ended=None)
    change = ua.StatusChangeNotification(ua.StatusCode(getattr(ua.StatusCodes, status)))
    Feed.take(mock_feed, [change], {}, False)
    assert mock_feed.ended == ended
