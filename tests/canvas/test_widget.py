from contextlib import asynccontextmanager
from dataclasses import replace
from typing import ClassVar

from textual import events
from textual.app import App

from plantline_tui.canvas import Edge, EdgeId, Graph, Node, Overlay, Status, Tone, draw
from plantline_tui.canvas.widget import Canvas
from tests.canvas.graphs import chain, graph

DIAMOND = graph("a b, a c, b z, c z")
KEYS = {
    **{key: f"move('{key}')" for key in ("left", "right", "up", "down")},
    "L": "pan('right')",
    "n": "next_node",
    "e": "next_edge",
    "c": "centre",
    "z": "toggle_zoom",
    "m": "toggle_minimap",
    "t": "tidy",
}


class Host(App):
    BINDINGS: ClassVar = [(key, f"focused.{action}") for key, action in KEYS.items()]

    def __init__(self, canvas):
        super().__init__()
        self.canvas = canvas
        self.selected = []
        self.opened = []

    def compose(self):
        yield self.canvas

    def on_canvas_selection_changed(self, message):
        self.selected.append(message.selection)

    def on_canvas_opened(self, message):
        self.opened.append(message.selection)


@asynccontextmanager
async def showing(shown, **options):
    canvas = Canvas(shown, **options)
    async with Host(canvas).run_test(size=(80, 24)) as pilot:
        yield canvas, pilot


def screen(canvas):
    return [strip.text for strip in canvas.render_lines(canvas.size.region)]


def find(canvas, text):
    return next((line.index(text), y) for y, line in enumerate(screen(canvas)) if text in line)


async def test_it_shows_the_same_drawing_as_plain_text():
    marked_up = graph("a b", Node("a", "[/x]", "[red]温度"))
    async with showing(marked_up) as (canvas, _):
        shown = "\n".join(line[1:].rstrip() for line in screen(canvas)).rstrip()
        assert shown == draw(marked_up, Overlay(selection="a"))
        assert "[red]温度" in shown


async def test_arrows_follow_edges_and_retrace_their_steps():
    async with showing(DIAMOND) as (_, pilot):
        await pilot.press("right", "down", "right", "right", "left", "up", "left", "n")
        assert pilot.app.selected == ["b", "c", "z", "c", "b", "a", "b"]


async def test_it_binds_no_keys_of_its_own():
    async with showing(chain(20)) as (canvas, pilot):
        assert not [key for key, b in pilot.app.active_bindings.items() if b.node is canvas]


async def test_one_key_goes_round_a_nodes_edges():
    async with showing(DIAMOND) as (_, pilot):
        await pilot.press("right", "e", "e", "e")
        assert pilot.app.selected == ["b", EdgeId("b", "z"), EdgeId("a", "b"), "b"]


async def test_the_window_follows_the_selection_and_says_what_is_beyond():
    async with showing(chain(20)) as (canvas, pilot):
        assert screen(canvas)[-1].strip() == "more: ▶ 15"
        await pilot.press(*["right"] * 6)
        assert "║ n6         ╟" in screen(canvas)[1]
        await pilot.press("L", "L", "L")
        assert "n6" not in screen(canvas)[1]
        await pilot.press("c")
        assert find(canvas, "║ n6") == (33, 1)
        assert canvas.jump_to("n15")
        assert not canvas.jump_to("nowhere")
        assert find(canvas, "║ n15") == (33, 1)


async def test_a_selection_made_before_the_first_frame_is_in_view():
    canvas = Canvas(chain(40))
    canvas.select("n30")
    async with Host(canvas).run_test(size=(80, 24)):
        assert "║ n30" in screen(canvas)[1]


async def test_zooming_keeps_the_selection_where_it_is():
    async with showing(chain(40)) as (canvas, pilot):
        canvas.jump_to("n20")
        await pilot.press("z")
        assert find(canvas, "║ n20 ║") == (33, 0)
        await pilot.press("z")
        assert find(canvas, "║ n20") == (33, 1)


async def test_the_mouse_selects_opens_and_scrolls():
    async with showing(chain(20)) as (canvas, pilot):
        await pilot.click(canvas, find(canvas, "▶"))
        await pilot.click(canvas, (40, 15))
        await pilot.double_click(canvas, find(canvas, "n2"))
        assert pilot.app.selected == [EdgeId("n0", "n1"), "n2"]
        assert pilot.app.opened == ["n2"]
        pilot.app.post_message(events.MouseScrollDown(None, 5, 5, 0, 0, 0, False, False, False))
        await pilot.pause()
        assert canvas.scroll_offset == (12, 0)
        pilot.app.post_message(events.MouseMove(None, 5, 5, -3, 0, 1, False, False, False))
        await pilot.pause()
        assert canvas.scroll_offset == (15, 0)


async def test_the_wheel_scrolls_a_tall_drawing_down():
    async with showing(graph(",".join(f"a n{n}" for n in range(20)))) as (canvas, pilot):
        pilot.app.post_message(events.MouseScrollDown(None, 5, 5, 0, 0, 0, False, False, False))
        await pilot.pause()
        assert canvas.scroll_offset == (0, 2)


async def test_the_minimap_shows_a_distant_failure_and_a_click_goes_there():
    async with showing(chain(40), ascii=True) as (canvas, pilot):
        canvas.set_overlay(Overlay({"n30": Status(Tone.BAD)}))
        await pilot.press("m")
        assert "".join(screen(canvas)).isascii()
        await pilot.click(canvas, find(canvas, "x"))
        assert "x n30" in screen(canvas)[1]
        await pilot.press("m")
        assert not screen(canvas)[-2].strip()


async def test_the_minimap_never_hides_the_selection():
    fan = graph(",".join(["a b, b c, c d", *(f"d n{n}" for n in range(12))]))
    async with showing(fan) as (canvas, pilot):
        await pilot.press("m")
        canvas.select("n11")
        assert find(canvas, "╚════════════╝")[1] < find(canvas, "╭")[1]


async def test_a_new_status_repaints_only_its_lines(monkeypatch):
    async with showing(DIAMOND) as (canvas, pilot):
        canvas.set_overlay(Overlay({"c": Status(Tone.GOOD, "1")}))
        await pilot.pause()
        painted, render_line = [], canvas.render_line
        monkeypatch.setattr(canvas, "render_line", lambda y: painted.append(y) or render_line(y))
        canvas.set_overlay(Overlay({"c": Status(Tone.GOOD, "12,345")}))
        await pilot.pause()
        assert [find(canvas, "12,345")[1]] == painted
        assert canvas.selection == "a"


async def test_colours_follow_the_theme():
    async with showing(DIAMOND) as (canvas, pilot):
        canvas.set_overlay(Overlay({"b": Status(Tone.BAD)}))
        colours = set()
        for theme in ("textual-dark", "textual-light", "ansi-dark"):
            pilot.app.theme = theme
            await pilot.pause()
            colours.add(pilot.app.screen.get_style_at(*find(canvas, "✗")).color)
        assert len(colours) == 3


async def test_the_selection_survives_edits():
    async with showing(graph("a b, b c")) as (canvas, pilot):
        canvas.select("b")
        for edited in (graph("a b, b c, a d"), graph("a x, x c, a d"), graph("a c, a d"), Graph()):
            canvas.show(edited)
        await pilot.press(*KEYS)
        assert not "".join(screen(canvas)).strip()
        canvas.show(DIAMOND)
        await pilot.pause()
        assert pilot.app.selected == ["b", "x", "a", None, "a"]


async def test_tidy_lasts_through_later_edits():
    tangled = graph("a b, a c, a d, b x, d x, c y")
    async with showing(tangled) as (canvas, pilot):
        assert "─│─" in "".join(screen(canvas))
        await pilot.press("t")
        nodes, edges = (*tangled.nodes, Node("z")), (*tangled.edges, Edge("y", "z"))
        canvas.show(replace(tangled, nodes=nodes, edges=edges))
        assert "│ z" in "".join(screen(canvas))
        assert "─│─" not in "".join(screen(canvas))
