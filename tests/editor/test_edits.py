"""Edits of a draft, with no screen."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plantline_engine.model.errors import BadInput
from plantline_engine.model.validation import check
from plantline_engine.sdk.catalogue import discover
from plantline_tui.canvas import EdgeId, Tone
from plantline_tui.editor import edits
from plantline_tui.editor.changes import Changes, merged
from plantline_tui.editor.draft import Draft, State
from plantline_tui.editor.edits import Place
from plantline_tui.editor.outline import Outline
from plantline_tui.editor.rules import Refused

TEXT = """\
# Grades each part.
kind: pipeline
name: grade
nodes:
  start: {type: manual.trigger}
  # From the data sheet.
  limit:
    type: set
    fields: {most: 4.5}  # mm/s
  check:
    type: condition
    test: $input.v > $node.limit.result.most
  each:
    type: for_each
    items: $node["limit"].result.parts
    body:
      nodes:
        inner:
          type: set
          fields:
            "{{ $node.limit.result.key }}": "$node.limit is {{ $node['limit'].result }}"
        script: {type: javascript, code: 'const a = /x/; return $node["limit"].result'}
      edges:
        - {from: inner, to: script}
  why: {type: note, text: Ask Ann.}
edges:
  - {from: start, to: limit, when: $input.v > 0}  # the sensor is alive
  - {from: limit, to: check, when: "{{ $node.limit.result }}"}
  - {from: check, port: true, to: each}
"""
SET = {"nodes": {"new": {"type": "set", "fields": {"a": 1}}}}


@pytest.fixture
def draft():
    return Draft(State.of(TEXT), 1)


def wires(data):
    return [" ".join(filter(None, (e.source, e.port, e.target))) for e in Outline(data).edges()]


def any_edit(draw, outline, library):
    names, edges = list(outline.scopes), list(outline.edges())
    if not names:
        return edits.insert(outline, library, SET, Place())
    node, part = st.sampled_from(names), st.sampled_from(names + edges)
    some = st.sets(node, min_size=1, max_size=3)
    choices = [
        lambda: edits.insert(outline, library, SET, Place(draw(part))),
        lambda: edits.insert(
            outline, library, edits.extract(outline, draw(some)), Place(draw(part))
        ),
        lambda: edits.duplicate(outline, library, draw(some)),
        lambda: edits.connect(outline, library, EdgeId(draw(node), draw(node))),
        lambda: edits.delete(outline, draw(some), heal=draw(st.booleans())),
        lambda: edits.rename(outline, library, draw(node), draw(st.text("ab: #'", max_size=3))),
        lambda: edits.toggle(outline, [draw(part)]),
        *[lambda: edits.disconnect(outline, draw(st.sampled_from(edges)))] * bool(edges),
    ]
    return choices[draw(st.integers(0, len(choices) - 1))]()


@settings(derandomize=True, deadline=None, max_examples=120)
@given(data=st.data())
def test_any_sequence_of_edits_keeps_the_rules_and_undoes_to_the_start(library, data):
    draft = Draft(State.of(TEXT), 1)
    for _ in range(data.draw(st.integers(1, 8))):
        with suppress(Refused):
            draft.apply(any_edit(data.draw, draft.outline, library))
    last = draft.state
    assert State.of(last.text).data == last.data
    assert last.text.startswith("# Grades each part.\n")
    broken = ("cycle", "here", "repeated", "takes no", "is taken", "loop's body")
    messages = [problem.message for problem in check({"": last.text}, discover()).errors]
    assert [message for message in messages if any(word in message for word in broken)] == []

    while draft.undo():
        pass
    assert (draft.state.text, draft.is_changed) == (TEXT, False)
    assert draft.state.data == State.of(TEXT).data
    while draft.redo():
        pass
    assert draft.state is last


def test_a_rename_reaches_edges_expressions_keys_and_code_but_not_plain_text(draft, library):
    draft.apply(edits.rename(draft.outline, library, "limit", "top"))
    expected = TEXT.replace("limit", "top").replace('"$node.top is', '"$node.limit is')
    assert draft.state.data == State.of(expected).data
    for kept in ("# From the data sheet.\n  top:", "{most: 4.5}  # mm/s", "0}  # the sensor"):
        assert kept in draft.state.text


def test_a_node_put_into_an_edge_leaves_the_condition_before_it(draft, library):
    edit = edits.insert(draft.outline, library, SET, Place(EdgeId("start", "limit")))
    assert edit.data["edges"][:2] == [
        {"from": "start", "to": "new", "when": "$input.v > 0"},
        {"from": "new", "to": "limit"},
    ]


def test_healing_lets_nothing_through_that_was_stopped_before(draft):
    edit = edits.delete(draft.outline, ["limit"], heal=True)
    when = "($input.v > 0) && ($node.limit.result)"
    assert edit.data["edges"][0] == {"from": "start", "to": "check", "when": when}
    assert "start check" not in wires(edits.delete(draft.outline, ["limit"], heal=False).data)


def test_pasted_nodes_get_free_names_and_refer_to_each_other(draft, library):
    fragment = edits.extract(draft.outline, {"limit", "check"})
    edit = edits.insert(draft.outline, library, fragment, Place("check", "false"))
    assert edit.data["nodes"]["check-2"]["test"] == '$input.v > $node["limit-2"].result.most'
    assert {"check false limit-2", "limit-2 check-2"} <= set(wires(edit.data))


def test_a_duplicate_is_fed_as_its_original_is(draft, library):
    edit = edits.duplicate(draft.outline, library, ["each"])
    assert {"check true each-2", "inner-2 script-2"} <= set(wires(edit.data))


@pytest.mark.parametrize(
    ("edge", "reason"),
    [
        (("each", "limit"), "close a cycle: each -> limit -> check -> each"),
        (("limit", "limit"), "cannot feed itself"),
        (("limit", "start"), "is a trigger"),
        (("limit", "why"), "is a note"),
        (("why", "limit"), "is a note"),
        (("limit", "inner"), "cannot cross a loop's frame"),
        (("check", "each", "true"), "already feeds"),
    ],
)
def test_an_edge_that_would_break_a_rule_is_refused_with_the_reason(draft, library, edge, reason):
    with pytest.raises(Refused, match=reason):
        edits.connect(draft.outline, library, EdgeId(*edge))


def test_a_tree_takes_one_edge_into_each_node(draft, library):
    tree = Outline(draft.state.data | {"shape": "tree"})
    with pytest.raises(Refused, match="one incoming edge"):
        edits.connect(tree, library, EdgeId("start", "check"))


def test_the_node_limit_is_refused(library):
    full = Outline({"nodes": {f"n{n}": {"type": "set"} for n in range(1000)}})
    with pytest.raises(Refused, match="at most 1,000 nodes"):
        edits.insert(full, library, SET, Place())


def test_text_that_looks_like_a_number_is_copied_as_it_was_written():
    text = "name: p\nnodes:\n  a: {type: mqtt.publish, topic: 007, qos: 0}\n"
    state = State.of(text, typed={"nodes": {"a": {"topic": "007", "qos": 0}}})
    assert state.outline.node("a") == {"type": "mqtt.publish", "topic": "007", "qos": 0}
    assert state.text == text


@pytest.mark.parametrize(
    "text", ["nodes: [a]", "nodes: {a: 1}", "edges: x", "a: 1\n---\nb: 2", "["]
)
def test_text_that_cannot_be_drawn_is_refused(text):
    with pytest.raises(BadInput):
        State.of(text)


def test_a_difference_draws_what_was_removed(draft, library):
    draft.apply(edits.delete(draft.outline, ["each"], heal=True))
    draft.apply(edits.toggle(draft.outline, ["limit"]))
    draft.apply(edits.insert(draft.outline, library, SET, Place("check", "false")))
    changes = Changes.between(draft.saved.outline, draft.outline, library)
    assert changes.nodes == {"limit": Tone.CHANGED, "new": Tone.ADDED} | dict.fromkeys(
        ["each", "inner", "script"], Tone.REMOVED
    )
    assert set(changes.graph().names()) == {*draft.saved.outline.scopes, "new"}
    assert set(changes.graph().edge_ids()) == {*draft.saved.outline.edges(), *draft.outline.edges()}


def test_a_rename_is_one_change(draft, library):
    draft.apply(edits.rename(draft.outline, library, "limit", "top"))
    changes = Changes.between(draft.saved.outline, draft.outline, library)
    assert (len(changes), changes.overlay().statuses["top"].detail) == (1, "renamed")


def test_two_peoples_changes_are_merged_and_a_clash_is_named(draft, library):
    base = draft.state.data
    mine = edits.insert(draft.outline, library, SET, Place("check", "false")).data
    theirs = edits.disconnect(draft.outline, EdgeId("start", "limit")).data
    both, clashes = merged(base, mine | {"priority": "low"}, theirs | {"priority": "high"})
    assert wires(both)[:3] == ["limit check", "check true each", "check false new"]
    assert (both["priority"], clashes) == ("low", ["priority"])
