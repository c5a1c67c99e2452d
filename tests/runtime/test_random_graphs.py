"""Random graphs on the real engine, against a plain interpreter of the rules in the manual."""

import json
from dataclasses import dataclass
from random import Random

import pytest
from msgspec import UNSET

from tests.support.plant import chain
from tests.support.waiting import eventually

GRAPHS = 50
SIZE = "JSON.stringify($input).length"
BROKEN = "$input.nothing > 0"


def size(value):
    return len(json.dumps(value, separators=(",", ":")))


# Each test as an expression, and what it means.
TESTS = {
    f"{SIZE} % 2 == 0": lambda value: size(value) % 2 == 0,
    f"{SIZE} % 3 > 0": lambda value: size(value) % 3 > 0,
    f"{SIZE} > 0": lambda value: True,
}


def random_node(random, name, depth):
    tests = list(TESTS)
    choices = [
        (5, {"type": "set", "keep_input": False, "fields": {name: "{{ $input }}"}}),
        (2, {"type": "mock.call"}),
        (2, {"type": "wait", "duration": f"{random.choice([0, 1, 5, 30])}ms"}),
        (1, {"type": "mock.output"}),
        (2, {"type": "condition", "test": random.choice(tests)}),
        (2, {"type": "switch", "cases": dict(zip("ab", random.sample(tests, 2), strict=True))}),
        (0.5, {"type": "condition", "test": BROKEN}),
        (0.5, {"type": "set", "fields": {"fails": f"{{{{ {BROKEN} }}}}"}}),
        (0.5, {"type": "wait", "duration": f"{{{{ {BROKEN} }}}}"}),
        (depth < 2, {"type": "for_each", "items": [{"i": 1}, {"i": 22}]}),
    ]
    weights, nodes = zip(*choices, strict=True)
    node = random.choices(nodes, weights)[0]
    if node["type"] == "switch":
        node["mode"] = random.choice(["all", "first"])
    if node["type"] == "for_each":
        node["concurrency"] = random.randint(1, 2)
        node["body"] = random_graph(random, f"{name}_", 0, random.randint(1, 3), depth + 1)
    if on_error := random.choice([None, "stop", "continue"]):
        node["on_error"] = on_error
    return node


def ports_of(node):
    named = {"condition": ["true", "false"], "switch": ["a", "b", "default"]}
    return named.get(node["type"], ["out"])


def random_graph(random, prefix, triggers, steps, depth=0):
    nodes, edges = {f"t{n}": {"type": "manual.trigger"} for n in range(triggers)}, []
    for name in (f"{prefix}{n}" for n in range(steps)):
        count = min(len(nodes), random.choices([0, 1, 2, 3], [1 + 5 * depth, 10, 8, 3])[0])
        for source in random.sample(list(nodes), count):
            ports = ports_of(nodes[source])
            taken = random.sample(ports, random.randint(1, min(len(ports), 2)))
            for port in taken:
                edge = {"from": source, "to": name, "port": port, "enabled": random.random() > 0.1}
                if random.random() < 0.25:
                    edge["when"] = random.choice([*TESTS, BROKEN][: 5 - len(taken)])
                edges.append(edge)
        nodes[name] = random_node(random, name, depth)
    # The order in a file must not need to be the order of the flow.
    written = random.sample(list(nodes), len(nodes))
    return {"nodes": {name: nodes[name] for name in written}, "edges": edges}


class Failed(Exception):
    pass


def holds(test, value):
    if test == BROKEN:
        raise Failed
    return TESTS[test](value)


@dataclass
class Visit:
    status: str
    ports: tuple = ()
    result: object = None
    sources: tuple = ()
    stops: bool = False


@dataclass
class Reference:
    """One node at a time. It goes on past a failure that stops the run, and marks it."""

    on_error: str
    failures: int = 0

    def walk(self, graph, value, start=None):
        visits = {}
        while name := next((n for n in graph["nodes"] if self.ready(n, graph, visits)), None):
            edges = [edge for edge in graph["edges"] if edge["to"] == name]
            opens = name == start if start else not edges
            visits[name] = self.visit(name, graph["nodes"][name], edges, visits, opens and [value])
        return visits

    def ready(self, name, graph, visits):
        edges = [edge for edge in graph["edges"] if edge["to"] == name]
        return name not in visits and all(edge["from"] in visits for edge in edges)

    def visit(self, name, node, edges, visits, given):
        stops, arrived = node.get("on_error", self.on_error) == "stop", {}
        for edge in (edge for edge in edges if edge["enabled"]):
            before = visits[edge["from"]]
            try:
                if edge["port"] in before.ports and (
                    "when" not in edge or holds(edge["when"], before.result)
                ):
                    arrived[edge["from"]] = before.result
            except Failed:
                self.failures += 1
                return Visit("failed", sources=(edge["from"],), stops=stops)
        if not (values := given or list(arrived.values())):
            return Visit("skipped")
        try:
            ports, result = self.act(name, node, values[0] if len(values) == 1 else arrived)
        except Failed:
            self.failures += 1
            goes_on = not stops and ports_of(node) == ["out"]
            ports, result = (("out",), {}) if goes_on else ((), None)
            return Visit("failed", ports, result, tuple(arrived), stops)
        return Visit("completed", ports, result, tuple(arrived))

    def act(self, name, node, value):
        match node:
            case {"type": "condition", "test": test}:
                return ("true" if holds(test, value) else "false",), value
            case {"type": "switch", "cases": cases, "mode": mode}:
                ports = tuple(port for port, test in cases.items() if holds(test, value))
                return (ports if mode == "all" else ports[:1]) or ("default",), value
            case {"type": "for_each", "items": items, "body": body}:
                walks = [self.walk(body, item) for item in items]
                if any(visit.stops for visits in walks for visit in visits.values()):
                    raise Failed
                return ("out",), [result_of(visits) for visits in walks]
            case _ if BROKEN in str(node):
                raise Failed
            case {"type": "set"}:
                return ("out",), {name: value}
        return ("out",), value


def result_of(visits):
    ran = {name: visit for name, visit in visits.items() if visit.status != "skipped"}
    used = {source for visit in ran.values() for source in visit.sources}
    last = {name: visit.result for name, visit in ran.items() if name not in used}
    return last if len(last) > 1 else next(iter(last.values()), None)


def random_pipeline(seed, steps):
    random = Random(seed)
    graph = random_graph(random, "n", random.randint(1, 2), random.randint(3, 10))
    defaults = {"on_error": random.choice(["stop", "continue"])}
    settings = {"name": f"graph-{seed}", "steps": steps, "history": "full", "defaults": defaults}
    return {"kind": "pipeline", **settings, **graph}


def compare(pipeline, start, value, detail):
    reference = Reference(pipeline["defaults"]["on_error"])
    visits = reference.walk(pipeline, value, start)
    # A replay shows no result for a failed node. What that passed on shows in the nodes after it.
    expected = {
        name: (v.status, v.ports, v.result if v.status == "completed" else UNSET, v.sources)
        for name, v in visits.items()
    }
    found = {
        node.node: (node.status, node.ports, node.result, node.sources)
        for node in detail.nodes
        if not node.at and node.status != "cancelled"
    }
    stoppers = [name for name, visit in visits.items() if visit.stops]
    if not stoppers:
        assert found == expected
        return "completed_with_errors" if reference.failures else "completed"
    assert detail.run.error.partition(":")[0] in stoppers
    if pipeline["steps"] == "sequential":
        order = list(expected)
        assert found == {name: expected[name] for name in order[: order.index(stoppers[0]) + 1]}
    else:  # which of the other branches got how far is a race
        assert found == {name: expected[name] for name in found}
    return "failed"


@pytest.mark.parametrize("steps", ["parallel", "sequential"])
@pytest.mark.parametrize("crash", [False, True], ids=["undisturbed", "crash"])
async def test_the_engine_agrees_with_the_reference(plant, steps, crash):
    pipelines = [random_pipeline(seed + crash * GRAPHS, steps) for seed in range(GRAPHS)]
    await plant.apply(*map(json.dumps, pipelines))
    fires = [
        (pipeline, start, value)
        for pipeline in pipelines
        for start in sorted(pipeline["nodes"].keys() & {"t0", "t1"})
        for value in ({"x": 1}, {"x": 22})
    ]
    # All at once and not through the socket, so that a crash finds many runs under way.
    runs = [plant.engine.operator.fire(p["name"], v, start, "test").id for p, start, v in fires]
    await plant.engine.journal.committed()
    if crash:
        load = plant.engine.load()
        assert load.queued + load.running + load.waiting
        await plant.crash()
    await plant.ended(len(runs))
    statuses = set()
    for run, fire in zip(runs, fires, strict=True):
        detail = await plant.detail(run)
        try:
            assert detail.run.status == compare(*fire, detail)
        except AssertionError as error:
            error.add_note(json.dumps(fire))
            raise
        statuses.add(detail.run.status)
    assert statuses == {"completed", "completed_with_errors", "failed"}


@pytest.mark.parametrize(
    ("run_order", "published"), [("parallel", [160.52, 160.16]), ("in_order", [160.16, 160.52])]
)
async def test_a_slow_first_run_is_overtaken_only_in_parallel(plant, world, run_order, published):
    convert = "{type: javascript, code: 'return Math.round($input * 180 + 3200) / 100'}"
    slow = "{type: mock.call, gate: input}"
    await plant.apply(chain(slow, convert, "{type: mock.output}", run_order=run_order))
    world.gates[71.4].set()
    await plant.fire(71.2)
    second = await plant.fire(71.4)
    await eventually(lambda: 71.2 in world.calls)
    await plant.reaches(second, "completed" if run_order == "parallel" else "queued")
    world.gates[71.2].set()
    await eventually(lambda: len(world.delivered) == 2)
    assert world.delivered == published
