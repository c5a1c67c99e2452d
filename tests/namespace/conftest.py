import pytest

from plantline_engine.model import namespace
from tests.support.plant import chain


class Topics:
    """The namespace of a test's plant, with a pipeline that publishes whatever it is given."""

    def __init__(self, plant):
        self.plant = plant

    async def publish(self, topic, value, **about):
        return await self.publish_all([{"topic": topic, "value": value, **about}])

    async def publish_all(self, items):
        return await self.plant.run(items, "publisher")

    async def history(self, topic):
        """Oldest first."""
        return await self.plant.ask(namespace.ListReadings(topic, descending=False, limit=10_000))

    async def values(self, topic):
        return [reading.value for reading in await self.history(topic)]

    async def rows(self, search="#"):
        return (await self.plant.ask(namespace.ListTopics(search=search))).rows

    async def names(self, search="#"):
        return [row.topic for row in await self.rows(search)]

    async def findings(self, of_list):
        """Oldest first."""
        return (await self.plant.ask(namespace.ListFindings(of_list)))[::-1]


@pytest.fixture
async def topics(plant):
    await plant.apply(chain("{type: uns.publish_batch}", name="publisher"))
    return Topics(plant)
