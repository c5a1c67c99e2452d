"""Graphs for the canvas tests: written in shorthand, or drawn at random."""

from hypothesis import Phase, settings
from hypothesis import strategies as st

from plantline_tui.canvas import Edge, Graph, Node

# A graph comes from one random seed, which cannot shrink.
seeded = settings(derandomize=True, max_examples=80, deadline=None, phases=[Phase.generate])


def graph(edges: str, *nodes: Node) -> Graph:
    """Edges as `a b, b:true c`. Nodes that are not given are of type `set`."""
    found = []
    for edge in filter(None, edges.split(",")):
        start, target = edge.split()
        source, _, port = start.partition(":")
        found.append(Edge(source, target, port))
    named = {name: Node(name, "set") for edge in found for name in (edge.source, edge.target)}
    return Graph(tuple({**named, **{node.name: node for node in nodes}}.values()), tuple(found))


def chain(length: int) -> Graph:
    return graph(",".join(f"n{number} n{number + 1}" for number in range(length - 1)))


@st.composite
def dags(draw, loops=0, first=0):
    """Nodes `n0`, `n1`..., written in any order, with ports, conditions and perhaps loops."""
    dice = draw(st.randoms(use_true_random=True))
    size = dice.randint(0, 5) if first else dice.randint(1, 24)
    names = [f"n{first + number}" for number in range(size)]
    nodes, edges = [], {}
    for number, name in enumerate(names):
        ports = dice.choice([(), (), (), ("pa", "pb"), ("pa", "pb", "pc", "pd", "pe")])
        body = None
        if loops and dice.random() < 0.15:
            body = draw(dags(loops - 1, (first + number + 1) * 100))
        nodes.append(Node(name, "set", enabled=dice.random() < 0.9, ports=ports, body=body))
    for _ in range(dice.randint(0, 3 * size) if size > 1 else 0):
        source, target = sorted(dice.sample(range(size), 2))
        edge = Edge(
            names[source],
            names[target],
            port=dice.choice(nodes[source].ports or ("",)),
            when=f"c{len(edges)}" if dice.random() < 0.15 else "",
            enabled=dice.random() < 0.9,
        )
        edges[edge.id] = edge
    dice.shuffle(nodes)
    return Graph(tuple(nodes), tuple(edges.values()))
