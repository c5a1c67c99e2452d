"""What the tests of brokers and databases share."""

import json

from plantline_engine.model import calls


def connection(kind, **settings):
    """The document of a connection named `peer`."""
    given = {name: value for name, value in settings.items() if value is not None}
    return json.dumps({"kind": "connection", "name": "peer", "type": kind} | given)


def node(kind, **settings):
    """A node on that connection, on one line."""
    return json.dumps({"type": kind, "connection": "peer"} | settings)


async def why_not(plant, document):
    """What a connection test says is wrong, if anything."""
    return (await plant.ask(calls.TryConnection(document))).error


async def buffer_is(plant, state):
    """The only buffer. `idle` means that all runs so far have ended, and nothing waits."""
    await plant.until(calls.GetStatus(), lambda s: not (s.load.queued or s.load.running))
    return (await plant.until(calls.ListBuffers(), lambda b: b and b[0].state == state))[0]


async def trigger_is(plant, state):
    found = await plant.until(
        calls.ListPipelines(), lambda all_: all(p.triggers[0].health.state == state for p in all_)
    )
    return found[0].triggers[0]


async def refusals(plant):
    """Their reasons. They are listed from disk, a moment after they are counted."""
    [buffer] = await plant.ask(calls.ListBuffers("test"))
    found = await plant.until(calls.ListEntries("test", "n1"), lambda e: len(e) == buffer.refused)
    return [entry.reason for entry in found]


async def in_one_batch(plant, values):
    """Fire while outputs are stopped, so that all wait and go together."""
    await plant.estop("outputs")
    for value in values:
        await plant.run(value)
    await plant.ask(calls.Resume("the batch is whole"))


async def fires(plant, count):
    """The `$trigger` of each run, once there are this many."""
    return [(await plant.detail(run.id)).trigger for run in await plant.ended(count)]
