from hypothesis import given
from hypothesis import strategies as st

from plantline_tui.canvas import Edge, EdgeId, Graph, Node, Overlay, draw
from plantline_tui.canvas.layout import lay_out, written_order
from plantline_tui.canvas.navigation import move
from plantline_tui.canvas.order import carry_over, tidy
from tests.canvas.graphs import dags, graph, seeded

DIRECTIONS = ("left", "right", "up", "down")
names = st.sampled_from("abcdef")
edges = st.lists(st.builds(Edge, names, names, st.sampled_from(["", "x"])), max_size=9).map(tuple)


def drafts(bodies):
    node = st.builds(Node, names, st.sampled_from(["set", "note"]), body=bodies)
    return st.builds(Graph, st.lists(node, max_size=5).map(tuple), edges)


any_draft = drafts(st.none() | drafts(st.none()))


def walk(layout, start, directions):
    visited = [start]
    for direction in directions.split():
        visited.append(move(layout, visited[-1], direction))
    return visited[1:]


@seeded
@given(dag=dags(loops=2), compact=st.booleans())
def test_the_arrows_reach_every_node(dag, compact):
    layout = lay_out(dag, compact=compact)
    reached = [next(iter(layout.nodes))]
    for name in reached:
        reached += {move(layout, name, direction) for direction in DIRECTIONS} - set(reached)
    assert sorted(reached) == sorted(dag.names())


def test_right_goes_through_a_loop_and_out_again():
    layout = lay_out(graph("a loop, loop z", Node("loop", body=graph("b c"))))
    assert walk(layout, "a", "right right right right right") == ["loop", "b", "c", "z", "z"]
    assert walk(layout, "c", "left left left") == ["b", "loop", "a"]


def test_notes_can_be_reached():
    layout = lay_out(graph("a b", Node("why", "note"), Node("how", "note")))
    assert walk(layout, "a", "down right left up") == ["why", "how", "why", "a"]


def test_an_edge_leads_to_its_ends_and_its_siblings():
    layout = lay_out(graph("a b, a c, b z, c z"))
    assert walk(layout, EdgeId("a", "b"), "down down right") == [*[EdgeId("a", "c")] * 2, "c"]
    assert walk(layout, EdgeId("c", "z"), "up left") == [EdgeId("b", "z"), "b"]


@seeded
@given(before=any_draft, draft=any_draft, compact=st.booleans())
def test_any_draft_can_be_drawn_tidied_and_walked(before, draft, compact):
    order = tidy(draft, carry_over(written_order(before), before, draft))
    layout = lay_out(draft, order, compact=compact)
    for selection in (*layout.nodes, *layout.edges):
        assert all(move(layout, selection, direction) in layout for direction in DIRECTIONS)
        assert draw(draft, Overlay(selection=selection), compact=compact) != draw(
            draft, compact=compact
        )
