import pytest

from plantline_tui.canvas import Edge, Graph, Node, draw, graph_of
from plantline_tui.text import visible


def leaf(test, **config):
    return {"type_id": test, "config": config}


def group(operator, *conditions):
    return {"operator": operator, "conditions": list(conditions)}


def test_a_definition_is_read_with_its_bodies_and_ports():
    definition = {
        "nodes": {
            "each": {"type": "for_each", "body": {"nodes": {"check": {"type": "condition"}}}},
            "post": {"type": "http.request", "body": {"a": 1}, "label": "Post", "enabled": False},
            "why": {"type": "note", "text": "Because."},
        },
        "edges": [{"from": "each", "to": "post", "port": True, "enabled": False, "label": "ok"}],
    }
    check = Node("check", "condition", ports=("true", "false"))
    assert graph_of(definition, {"check": ["true", "false"]}) == Graph(
        (
            Node("each", "for_each", body=Graph((check,))),
            Node("post", "http.request", "Post", enabled=False),
            Node("why", "note", text="Because."),
        ),
        (Edge("each", "post", "true", enabled=False, label="ok"),),
    )


@pytest.mark.parametrize(
    ("when", "short"),
    [
        ("{{ $input.value >\n  -50 }}", "value > -50"),
        (False, "false"),
        (group("always"), "always"),
        (group("and", leaf("equals", key="$.ok", value=True)), "ok = true"),
        (group("nor", leaf("key_exists", key="id")), "not (id exists)"),
        (group("or", leaf("key_values", key="line", value=[1, 2])), "line in 1, 2"),
        (
            group(
                "and",
                leaf("starts_with", key="a", value="x"),
                group("or", leaf("less_than", key="b", value=0), {}),
            ),
            "a starts with x and (b < 0 or ?)",
        ),
    ],
)
def test_conditions_are_put_in_few_words(when, short):
    assert graph_of({"edges": [{"when": when}]}).edges[0].when == short


@pytest.mark.parametrize("definition", [{}, {"nodes": None, "edges": None}, {"nodes": [1]}])
def test_a_draft_with_no_nodes_draws_nothing(definition):
    assert draw(graph_of(definition)) == ""


def test_half_written_nodes_and_edges_are_drawn():
    draft = {"nodes": {7: None}, "edges": [{"from": 7}]}
    assert draw(graph_of(draft), compact=True) == "[ 7 ]─▶ ?"


def test_control_characters_become_escapes():
    assert visible("é\n\x1b[0m\x9b\u202e\ud800温") == r"é\n\x1b[0m\x9b\u202e\ud800温"
