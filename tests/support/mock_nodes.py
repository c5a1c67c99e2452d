"""Mock nodes, whose outside world is a `World` object that the test steers."""

import asyncio
from collections import Counter, defaultdict

from plantline_engine.sdk import Down, NodeError, Output, Refused, Step


class World:
    current = None

    def __init__(self):
        World.current = self
        self.calls = []
        """The input of each call of a `mock.call`, when it began."""
        self.finished = []
        self.gates = defaultdict(asyncio.Event)
        self.failures = Counter()
        """How many more calls with this input fail."""
        self.batches = []
        self.trouble = None
        """Called with each batch's bodies. It may raise, or return an awaitable."""
        self.refuses = set()

    @property
    def delivered(self):
        return [body for batch in self.batches for body in batch]

    def go_down(self):
        def down(_):
            raise Down("the mock is down")

        self.trouble = down


class MockCall(Step):
    """A mock of a call to an outside system. It gives back its input."""

    type = "mock.call"
    category = "Mocks"
    example = "node: {type: mock.call}"

    gate: str | None = None
    """Waits until the test opens this gate; `input` names the gate after the input."""
    writes: bool = False

    @property
    def effect(self):
        return "write" if self.writes else "read"

    async def run(self, context):
        world, value = World.current, context.input
        world.calls.append(value)
        if self.gate:
            await world.gates[value if self.gate == "input" else self.gate].wait()
        if world.failures[str(value)] > 0:
            world.failures[str(value)] -= 1
            raise NodeError(f"the mock failed on {value}")
        world.finished.append(value)
        return value


class MockCount(Step):
    """Counts its runs."""

    type = "mock.count"
    category = "Mocks"
    stateful = True
    example = "node: {type: mock.count}"

    def run(self, context):
        context.state["count"] = context.state.get("count", 0) + 1
        return context.state["count"]


class MockOutput(Output):
    """A mock of a destination. The message is the input."""

    type = "mock.output"
    category = "Mocks"
    example = "node: {type: mock.output}"

    def prepare(self, context):
        return context.input

    async def send(self, client, messages, host):
        world, bodies = World.current, [message.body for message in messages]
        if world.trouble and (waiting := world.trouble(bodies)):
            await waiting
        if any(str(body) in world.refuses for body in bodies):
            raise Refused("the mock will not take it")
        world.batches.append(bodies)


MOCK_NODES = {node.type: node for node in (MockCall, MockCount, MockOutput)}
