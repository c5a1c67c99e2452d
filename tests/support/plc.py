"""What the tests of the three PLC connectors share."""

from plantline_engine.model import calls
from tests.support.plant import chain
from tests.support.waiting import eventually


def connection(kind, *lines, **settings):
    """The document of a connection called `plc`."""
    entries = [f"{key}: {value}" for key, value in settings.items()]
    return "\n".join(["kind: connection", "name: plc", f"type: {kind}", *entries, *lines]) + "\n"


def modbus(port, *lines, **settings):
    return connection("modbus", *lines, host="127.0.0.1", port=port, **settings)


def s7(port, *lines, **settings):
    return connection("s7", *lines, host="127.0.0.1", port=port, **settings)


def opcua(port, *lines, security="none", **settings):
    url = f"opc.tcp://127.0.0.1:{port}"
    return connection("opcua", *lines, url=url, security=security, **settings)


def node(kind, settings):
    return f"{{type: {kind}, connection: plc, {settings}}}"


async def run(plant, kind, settings, value=None):
    """The outcome of a pipeline of this one node."""
    await plant.apply(chain(node(kind, settings)))
    return await plant.run(value)


async def result(plant, kind, settings, value=None):
    outcome = await run(plant, kind, settings, value)
    assert outcome.status == "completed", outcome.error
    return outcome.result


async def failure(plant, kind, settings, value=None):
    outcome = await run(plant, kind, settings, value)
    assert outcome.status == "failed", outcome.result
    return outcome.error


def values(readings):
    return {name: reading["value"] for name, reading in readings.items()}


async def trigger_is(plant, state):
    statuses = await plant.until(
        calls.ListPipelines("test"), lambda found: found[0].triggers[0].health.state == state
    )
    return statuses[0].triggers[0].health


class Fires:
    """The results that the trigger of the pipeline `test` has fired, oldest first."""

    def __init__(self, plant):
        self._plant, self.triggers = plant, {}

    async def until(self, condition):
        async def holds():
            for one in await self._plant.runs():
                if one.ended and one.id not in self.triggers:
                    self.triggers[one.id] = (await self._plant.detail(one.id)).trigger
            results = [trigger["result"] for trigger in self.triggers.values()]
            return results and condition(results) and results

        return await eventually(holds, 60, "the fires")

    async def up_to(self, value):
        """The values of an OPC UA trigger, once this one is among them."""
        results = await self.until(lambda results: any(r["value"] == value for r in results))
        return [one["value"] for one in results]
