import subprocess
import sys
from dataclasses import replace
from textwrap import dedent

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len, set_cell_size

from plantline_tui.canvas import Edge, EdgeId, Graph, Node, Overlay, Status, Tone, draw
from plantline_tui.canvas.drawing import paint
from plantline_tui.canvas.glyphs import UNICODE
from plantline_tui.canvas.layout import Area, lay_out
from tests.canvas.graphs import dags, graph, seeded

WEAR = graph(
    "part-done is-worn, is-worn:true open-order, open-order notify, is-worn:false publish",
    Node("part-done", "opcua.trigger", ports=("out",)),
    Node("is-worn", "condition", ports=("true", "false")),
    Node("open-order", "http.request"),
    Node("notify", "slack.send"),
    Node("publish", "mqtt.publish"),
)
FAILED_RUN = Overlay(
    statuses={
        "part-done": Status(Tone.GOOD, "0ms"),
        "is-worn": Status(Tone.GOOD, "1ms"),
        "open-order": Status(Tone.BAD, "410ms"),
        "notify": Status(Tone.MUTED, "not reached"),
        "publish": Status(Tone.MUTED, "skipped", "-"),
    },
    taken={EdgeId("part-done", "is-worn"): True, EdgeId("is-worn", "open-order", "true"): True},
    selection="open-order",
    marked={"notify"},
)
awkward_text = st.text(
    st.sampled_from("ab -温度🔥é\u0301\u200d\ufe0f\u200b\n\t\x1b\u202e[/]❤"), max_size=40
)


def picture(text):
    return dedent(text).strip("\n")


def test_a_failed_run():
    assert draw(WEAR, FAILED_RUN) == picture("""
        ┌───────────────┐   ┌──────────────┐          ╔══════════════╗   ┌◆───────────┐
        │✓ part-done    ├━━▶│✓ is-worn     ├━true━━━━▶║✗ open-order  ╟──▶│· notify    │
        │ opcua     0ms │   │ condition 1ms├─false─┐  ║ http   410ms ║   │ not reached│
        └───────────────┘   └──────────────┘       │  ╚══════════════╝   └────────────┘
                                                   │  ┌──────────────┐
                                                   └─▶│- publish     │
                                                      │ mqtt skipped │
                                                      └──────────────┘
    """)


def test_a_failed_run_in_ascii():
    assert draw(WEAR, FAILED_RUN, ascii=True) == picture("""
        +---------------+   +--------------+          ################   +*-----------+
        |v part-done    +==>|v is-worn     +=true====>#x open-order  #-->|. notify    |
        | opcua     0ms |   | condition 1ms+-false-+  # http   410ms #   | not reached|
        +---------------+   +--------------+       |  ################   +------------+
                                                   |  +--------------+
                                                   +->|- publish     |
                                                      | mqtt skipped |
                                                      +--------------+
    """)


def test_a_failed_run_in_the_compact_zoom():
    assert draw(WEAR, FAILED_RUN, compact=True) == picture("""
        [✓ part-done]━▶[✓ is-worn]━┯━true━━▶║✗ open-order║─▶◆· notify]
                                   └─false─▶[- publish]
    """)


def test_a_switch_with_an_open_port_a_disabled_branch_and_a_note():
    switch = graph(
        "route:high page-on-call-engineer, route:low log, page-on-call-engineer store, log store",
        Node("route", "switch", ports=("high", "low", "default")),
        Node("log", "file.write", enabled=False),
        Node("why", "note", text="Severity comes from the PLC, so ask before you change it."),
    )
    high, low, *others = switch.edges
    edges = (replace(high, when="level > 3"), replace(low, enabled=False), *others)
    assert draw(replace(switch, edges=edges)) == picture("""
        ┌────────────┐                          ┌───────────────┐    ┌────────────┐
        │ route      ├─high────────[level > 3]─▶│ page-on-call- ├─┬─▶│ store      │
        │ switch     ├╌low╌╌╌╌╌╌╌┐              │ engineer      │ │  │ set        │
        │            ├─default─○ ╎              │ set           │ │  └────────────┘
        └────────────┘           ╎              └───────────────┘ │
                                 ╎              ┌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌┐ │
                                 └╌╌╌╌╌╌╌╌╌╌╌╌╌▶╎ log           ├─┘
                                                ╎ file      off ╎
                                                └╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌┘
        ╭─ why ────────────────────────────╮
        │ Severity comes from the PLC, so  │
        │ ask before you change it.        │
        ╰──────────────────────────────────╯
    """)


def test_nested_loops():
    tags = Node("tags", "for_each", body=graph("", Node("write", "opcua.write")))
    lines = Node("lines", "for_each", body=graph("", tags, Node("count", "set")))
    counts = Overlay({"lines": Status(Tone.ACTIVE, "3 of 12")})
    assert draw(graph("lines done", lines), counts) == picture("""
        ╭─ ● lines ─ for_each ─ 3 of 12 ───────╮
        │          ╭─ tags ─ for_each ───────╮ │
        │          │         ┌─────────────┐ │ │   ┌────────────┐
        │ item ─┬─▶│ item ──▶│ write       │ │ ├──▶│ done       │
        │       │  │         │ opcua.write │ │ │   │ set        │
        │       │  │         └─────────────┘ │ │   └────────────┘
        │       │  ╰─────────────────────────╯ │
        │       │  ┌────────────┐              │
        │       └─▶│ count      │              │
        │          │ set        │              │
        │          └────────────┘              │
        ╰──────────────────────────────────────╯
    """)


def test_a_crossing_has_no_joint_and_a_selected_edge_is_doubled():
    crossed = graph("a c, a d, b c, b d")
    assert draw(crossed, Overlay(selection=EdgeId("a", "d"))) == picture("""
        ┌────────────┐        ┌────────────┐
        │ a          ├═╦─────▶│ c          │
        │ set        │ ║ ┌───▶│ set        │
        └────────────┘ ║ │    └────────────┘
                       ║ │    ┌────────────┐
                       ╚═│═══▶│ d          │
        ┌────────────┐   │ ┌─▶│ set        │
        │ b          ├─┬─┘ │  └────────────┘
        │ set        │ └───┘
        └────────────┘
    """)


def test_cycles_and_unknown_nodes_end_in_tags():
    draft = graph("a b, b a, b b")
    draft = replace(draft, edges=(*draft.edges, Edge("b", "gone")))
    assert draw(draft, compact=True) == picture("""
        [ a ]─▶[ b ]─┬─▶ ↺ a
                     ├─▶ ↺ b
                     └─▶ ? gone
    """)


def test_a_diff_shows_without_colour():
    diff = Overlay(
        {"b": Status(Tone.REMOVED), "c": Status(Tone.ADDED), "a": Status(Tone.CHANGED)},
        edge_tones={EdgeId("a", "b"): Tone.REMOVED, EdgeId("a", "c"): Tone.ADDED},
    )
    assert draw(graph("a b, a c"), diff, compact=True) == picture("""
        [~ a]━┱╌▶[- b]
              ┗━▶[+ c]
    """)


def test_four_nodes_in_a_row_fit_80_columns_whatever_their_names():
    nodes = [Node(name, "postgres.insert_many", label=name * 99) for name in "abcd"]
    assert lay_out(graph("a b, b c, c d", *nodes)).width < 80


@pytest.mark.parametrize("compact", [False, True])
@seeded
@given(text=awkward_text, detail=awkward_text, symbol=awkward_text)
def test_no_text_garbles_the_grid(compact, text, detail, symbol):
    body = Graph(
        (Node("a", text, text), Node("b"), Node("why", "note", text, text=text)),
        (Edge("a", "b", port=text, when=text), Edge("a", f"?{text}")),
    )
    framed = Graph((Node("loop", text, text, body=body),))
    overlay = Overlay(dict.fromkeys(("a", "loop"), Status(Tone.GOOD, detail, symbol[:1])))
    width = lay_out(framed, compact=compact).width
    for in_ascii in (False, True):
        lines = draw(framed, overlay, ascii=in_ascii, compact=compact).split("\n")
        assert {cell_len(line) for line in lines} == {width}
        assert all(line[-1] in "╮│╯.|'" for line in lines)
        assert not set("\t\x1b\u202e") & set("".join(lines))
    assert "".join(lines).isascii()


@seeded
@given(dag=dags(loops=1), dice=st.randoms(use_true_random=True))
def test_a_window_shows_just_what_the_whole_drawing_has_there(dag, dice):
    dag = replace(dag, nodes=tuple(replace(node, label="温度 温度x温") for node in dag.nodes))
    overlay = Overlay(taken={edge: dice.random() < 0.3 for edge in dag.edge_ids()})
    layout, whole = lay_out(dag), draw(dag, overlay).split("\n")
    x, y = dice.randrange(layout.width), dice.randrange(layout.height)
    window = Area(x, y, 30, min(9, layout.height - y))
    for row, line in enumerate(paint(layout, overlay, window, UNICODE).lines(), start=y):
        cells = [cell for c in set_cell_size(whole[row], x + 32) for cell in [c, ""][: cell_len(c)]]
        cut = [cells[x] or " ", *cells[x + 1 : x + 29], cells[x + 29] if cells[x + 30] else " "]
        assert line == "".join(cut).rstrip()


def test_plain_text_needs_no_textual():
    script = "import sys, plantline_tui.canvas; sys.exit('textual' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
