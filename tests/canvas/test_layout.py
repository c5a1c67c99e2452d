from collections import defaultdict
from dataclasses import replace
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plantline_tui.canvas import Edge, Graph, Node, Overlay, draw
from plantline_tui.canvas.layout import Area, lay_out, written_order
from plantline_tui.canvas.order import carry_over, crossings, tidy
from plantline_tui.canvas.plan import Kind
from tests.canvas.graphs import chain, dags, graph, seeded
from tests.canvas.tracing import trace

zooms = pytest.mark.parametrize("compact", [False, True], ids=["full", "compact"])


def parts(wire):
    yield from (Area(first, y, last - first + 1, 1) for y, first, last in wire.stretches())
    yield from (Area(x, first, 1, last - first + 1) for x, first, last in wire.turns())


def strictly_within(inner, outer):
    across = outer.x < inner.x and inner.right < outer.right
    return across and outer.y < inner.y and inner.bottom < outer.bottom


def columns(layout, names):
    stacks = defaultdict(list)
    for name in sorted(names, key=lambda name: layout.nodes[name].area.y):
        stacks[layout.nodes[name].area.x].append(name)
    return [stacks[x] for x in sorted(stacks)]


@zooms
@pytest.mark.parametrize("in_ascii", [False, True], ids=["unicode", "ascii"])
@seeded
@given(dag=dags(), dice=st.randoms(use_true_random=True))
def test_exactly_the_edges_can_be_traced_from_the_characters(compact, in_ascii, dag, dice):
    overlay = Overlay(taken={edge.id: dice.random() < 0.3 for edge in dag.edges})
    drawing = draw(dag, overlay, ascii=in_ascii, compact=compact)
    edges = sorted((edge.source, edge.target, edge.port + edge.when) for edge in dag.edges)
    assert trace(drawing, compact) == edges, drawing


@zooms
@seeded
@given(dag=dags(loops=2))
def test_no_wire_crosses_a_box_and_no_boxes_overlap(compact, dag):
    layout = lay_out(dag, compact=compact)
    wire_parts = [part for wire in layout.wires for part in parts(wire)]
    whole = Area(-1, -1, layout.width + 2, layout.height + 2)
    assert all(strictly_within(part, whole) for part in wire_parts)
    for box in layout.boxes:
        assert strictly_within(box.area, layout.nodes[box.loop].area if box.loop else whole)
        for part in filter(box.area.overlaps, wire_parts):
            assert box.kind is Kind.LOOP
            assert strictly_within(part, box.area)
    for one, other in combinations(layout.boxes, 2):
        assert one.loop != other.loop or not one.area.overlaps(other.area)


@zooms
@seeded
@given(dag=dags(loops=2))
def test_wires_share_a_run_of_cells_only_at_a_common_end(compact, dag):
    users = defaultdict(list)
    for wire in lay_out(dag, compact=compact).wires:
        for y, first, last in wire.stretches():
            for x in range(first, last + 1):
                users["across", x, y].append(wire)
        for x, first, last in wire.turns():
            for y in range(first, last + 1):
                users["down", x, y].append(wire)
    for wires in users.values():
        starts = {(wire.start_x, wire.start_y) for wire in wires}
        ends = {(wire.end_x, wire.end_y) for wire in wires}
        assert len(starts) == 1 or len(ends) == 1


@zooms
@seeded
@given(dag=dags(), dice=st.randoms(use_true_random=True))
def test_a_node_added_after_another_reshuffles_nothing(compact, dag, dice):
    parent = dice.choice(dag.nodes)
    edge = Edge(parent.name, "new", dice.choice(parent.ports or ("",)))
    grown = Graph((*dag.nodes, Node("new")), (*dag.edges, edge))
    before, after = lay_out(dag, compact=compact), lay_out(grown, compact=compact)
    assert columns(after, dag.names()) == columns(before, dag.names())


@seeded
@given(dag=dags(loops=1))
def test_a_note_moves_nothing(dag):
    noted = replace(dag, nodes=(Node("why", "note", text="Because."), *dag.nodes))
    assert draw(noted).startswith(draw(dag))


def test_a_node_put_into_an_edge_keeps_its_branch_in_place():
    before = graph("a b, a c, a d")
    after = graph("a c, a d, a new, new b")
    layout = lay_out(after, carry_over(written_order(before), before, after))
    assert columns(layout, after.names()) == [["a"], ["new", "c", "d"], ["b"]]


def test_a_renamed_node_and_one_brought_back_keep_their_places():
    first, renamed, deleted = graph("a b, a c, a d"), graph("a z, a c, a d"), graph("a c, a d")
    order = carry_over(written_order(first), first, renamed)
    assert columns(lay_out(renamed, order), "zcd") == [["z", "c", "d"]]
    order = carry_over(carry_over(order, renamed, deleted), deleted, renamed)
    assert columns(lay_out(renamed, order), "zcd") == [["z", "c", "d"]]


def test_tidy_untangles_branches():
    tangled = graph("a b, a c, a d, b x, d x, c y, y z, x end")
    tangled = replace(tangled, edges=(*tangled.edges, Edge("z", "end")))
    assert crossings(lay_out(tangled)) == 1
    assert crossings(lay_out(tangled, tidy(tangled, written_order(tangled)))) == 0


@seeded
@given(dag=dags())
def test_crossings_are_counted_as_they_are_drawn(dag):
    layout = lay_out(dag)
    turns = [turn for wire in layout.wires for turn in wire.turns()]
    crossed = {
        (x, y)
        for wire in layout.wires
        for y, first, last in wire.stretches()
        for x, top, bottom in turns
        if first < x < last and top < y < bottom
    }
    assert crossings(layout) == len(crossed)


def test_a_thousand_nodes_in_a_row_are_one_straight_line():
    layout = lay_out(chain(1000))
    assert layout.height == 4
    assert not any(list(wire.turns()) for wire in layout.wires)


def test_overlapping_bypasses_share_rows():
    long = chain(200)
    bypasses = tuple(Edge(f"n{number}", f"n{number + 3}") for number in range(197))
    assert lay_out(replace(long, edges=long.edges + bypasses)).height <= 8


def test_a_wide_fan_needs_one_track_each_way():
    fan = graph(",".join(f"a n{number}, n{number} z" for number in range(300)))
    assert lay_out(fan).width == lay_out(graph("a b, a c, b z, c z")).width
