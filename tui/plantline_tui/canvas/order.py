"""The order of branches: kept from edit to edit, or chosen anew so that few wires cross."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from statistics import fmean

from plantline_tui.canvas.graph import Graph
from plantline_tui.canvas.layout import Layout, lay_out
from plantline_tui.canvas.plan import Order
from plantline_tui.canvas.rows import rows_between

_SWEEPS = 4
_BUDGET = 3000  # nodes and edges laid out while trying swaps: the same on every machine


def carry_over(order: Order, before: Graph, after: Graph) -> Order:
    """The order after an edit. Nodes keep their places, deleted ones too, for the sake of undo.

    A renamed node keeps its place, one put into an edge takes the place of the node that it
    pushes along, and any other new node goes last.
    """
    places = dict(order)
    old, new = before.names(), after.names()
    gone, added = set(old) - set(new), set(new) - set(old)
    if len(gone) == len(added) == 1 and old.index(min(gone)) == new.index(min(added)):
        places[min(added)] = places[min(gone)]

    cut = {edge[:2] for edge in before.edge_ids()} - {edge[:2] for edge in after.edge_ids()}
    fed_by = {edge.target: edge.source for edge in after.edge_ids()}
    for source, target, _ in after.edge_ids():
        if source in added and (fed_by.get(source), target) in cut and target in places:
            places[source] = places[target]

    last = max(places.values(), default=0)
    for number, name in enumerate(new, start=1):
        places.setdefault(name, last + number)
    return places


def tidy(graph: Graph, order: Order, *, compact: bool = False) -> Order:
    """An order with fewer crossings, or failing that fewer rows; else the same order."""
    layout = lay_out(graph, order, compact=compact)
    best, least = order, _cost(layout)
    for _ in range(_SWEEPS):
        if not least[0]:
            break
        order = _by_successors(layout, order)
        layout = lay_out(graph, order, compact=compact)
        if (cost := _cost(layout)) < least:
            best, least = order, cost

    tries = _BUDGET // max(len(layout.boxes) + len(layout.wires), 1)
    for _, (one, other) in zip(range(tries), _siblings(graph), strict=False):
        order = {**best, one: best[other], other: best[one]}
        if (cost := _cost(lay_out(graph, order, compact=compact))) < least:
            best, least = order, cost
    return best


def crossings(layout: Layout) -> int:
    """Sweep from left to right, and count the rows in use that each trunk passes."""
    ends, trunks, starts = range(3)
    spans: defaultdict[int, int] = defaultdict(int)
    events = set()
    for wire in layout.wires:
        for y, first, last in wire.stretches():
            events |= {(first, starts, y), (last, ends, y)}
        for x, top, bottom in wire.turns():
            spans[x] |= rows_between(top, bottom)
            events.add((x, trunks, 0))
    count = in_use = 0
    for x, event, y in sorted(events):
        if event == trunks:
            count += (in_use & spans[x]).bit_count()
        else:
            in_use = in_use | 1 << y if event == starts else in_use & ~(1 << y)
    return count


def _cost(layout: Layout) -> tuple[int, int]:
    return crossings(layout), layout.height


def _by_successors(layout: Layout, order: Order) -> Order:
    """Put each node near those that it leads to, so that branches which rejoin are neighbours."""
    rows: defaultdict[str, list[int]] = defaultdict(list)
    for edge, wire in layout.edges.items():
        rows[edge.source].append(wire.end_y)
    wanted = {name: fmean(rows[name] or [box.area.y]) for name, box in layout.nodes.items()}
    names = sorted(wanted, key=lambda name: (wanted[name], order[name]))
    return {**order, **{name: place for place, name in enumerate(names)}}


def _siblings(graph: Graph) -> Iterator[tuple[str, str]]:
    """Pairs of nodes whose order shows: those that leave one port, or that nothing feeds."""
    for scope in graph.with_bodies():
        names = {node.name for node in scope.nodes}
        fed = {edge.target for edge in scope.edges}
        families: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for edge in scope.edges:
            if edge.target in names:
                families[edge.source, edge.port].append(edge.target)
        roots = [node.name for node in scope.nodes if node.name not in fed]
        for family in (roots, *families.values()):
            yield from combinations(family, 2)
