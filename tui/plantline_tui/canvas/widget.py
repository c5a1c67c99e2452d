"""The canvas as a Textual widget. It binds no keys: the screen that owns it calls its actions."""

from dataclasses import dataclass, replace
from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.geometry import Offset, Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from plantline_tui.canvas import navigation
from plantline_tui.canvas.drawing import paint
from plantline_tui.canvas.glyphs import ASCII, UNICODE
from plantline_tui.canvas.graph import Graph, Selection
from plantline_tui.canvas.layout import Area, lay_out, written_order
from plantline_tui.canvas.minimap import Minimap, paint_whats_beyond
from plantline_tui.canvas.navigation import Direction
from plantline_tui.canvas.order import carry_over, tidy
from plantline_tui.canvas.overlay import Overlay, Tone
from plantline_tui.canvas.plan import Order

_INKS = {
    "step": "color: $foreground 55%",
    "loop": "color: $text-secondary",
    "note": "color: $text-warning 75%",
    "title": "color: $foreground; text-style: bold",
    "type": "color: $foreground 65%",
    "disabled": "color: $foreground 50%; text-style: strike",
    "wire": "color: $foreground 55%",
    "label": "color: $text-primary",
    "taken": "color: $text-success",
    "selected": "color: $text-accent; text-style: bold",
    "cursor": "color: $text-accent; text-style: bold reverse",
    Tone.GOOD: "color: $text-success",
    Tone.BAD: "color: $text-error; text-style: bold",
    Tone.WARNING: "color: $text-warning",
    Tone.MUTED: "color: $foreground 42%",
    Tone.ACTIVE: "color: $text-primary; text-style: bold",
    Tone.ADDED: "color: $text-success",
    Tone.REMOVED: "color: $text-error",
    Tone.CHANGED: "color: $text-warning",
}
_MARGIN = 1  # on the left
_LOOK_AHEAD = Offset(12, 2)
_STEPS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}

_Line = list[tuple[str, str]]


class Canvas(ScrollView, inherit_bindings=False):
    """Shows a graph under an overlay. While the graph has nodes, something is always selected."""

    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {f"canvas--{ink}" for ink in _INKS}
    # Textual's scrollbars have no ASCII form, and the corner says what lies beyond the window.
    DEFAULT_CSS = "Canvas { overflow: scroll scroll; scrollbar-size: 0 0; }\n" + "\n".join(
        f"Canvas > .canvas--{ink} {{ {style}; }}" for ink, style in _INKS.items()
    )

    @dataclass
    class _Event(Message):
        canvas: "Canvas"
        selection: Selection | None

        @property
        def control(self) -> "Canvas":
            return self.canvas

    class SelectionChanged(_Event):
        """By a move, a click, or a graph that lacks what was selected."""

    class Opened(_Event):
        """The selection was double-clicked."""

    def __init__(
        self,
        graph: Graph | None = None,
        *,
        ascii: bool = False,  # noqa: A002 (the name of the console's option)
        compact: bool = False,
        id: str | None = None,  # noqa: A002 (Textual's name)
    ) -> None:
        super().__init__(id=id)
        self._graph = graph or Graph()
        self._glyphs = ASCII if ascii else UNICODE
        self._order: Order = written_order(self._graph)
        self._drawing = lay_out(self._graph, self._order, compact=compact)
        self._overlay = Overlay(selection=next(iter(self._drawing.nodes), None))
        self._came_from: Selection | None = None
        self._edges_of = ""
        self._has_minimap = False
        self._lines: list[_Line] = []
        self._lines_window: Area | None = None

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def overlay(self) -> Overlay:
        return self._overlay

    @property
    def selection(self) -> Selection | None:
        return self._overlay.selection

    @property
    def is_compact(self) -> bool:
        return self._drawing.compact

    @property
    def drawn_height(self) -> int:
        return self._drawing.height

    def show(self, graph: Graph, *, afresh: bool = False) -> None:
        """Show the graph after an edit, moving as little as possible; or, `afresh`, another one."""
        if afresh:
            self._order = written_order(graph)
        elif graph == self._graph:
            return
        else:
            self._order = carry_over(self._order, self._graph, graph)
        self._graph = graph
        self._lay_out(self.is_compact, afresh=afresh)

    def set_overlay(self, overlay: Overlay) -> None:
        """An overlay with no selection leaves the selection, and the window, where they are."""
        self._overlay = replace(overlay, selection=self.selection)
        if overlay.selection not in (None, self.selection):
            self.select(overlay.selection)
        self._repaint()

    def select(self, selection: Selection | None) -> bool:
        """Select a node or an edge and scroll it into view. False if the graph lacks it."""
        if selection is None or selection not in self._drawing:
            return False
        self._set_selection(selection)
        self._reveal()
        self._repaint()
        return True

    def jump_to(self, selection: Selection) -> bool:
        """Select, and centre."""
        if found := self.select(selection):
            self.action_centre()
        return found

    def action_move(self, direction: Direction) -> None:
        if self.selection is not None:
            self.select(navigation.move(self._drawing, self.selection, direction, self._came_from))

    def action_next_node(self, step: int = 1) -> None:
        """Go through all nodes from left to right, or back with -1."""
        names = navigation.reading_order(self._drawing)
        if names:
            place = names.index(self.selection) + step if self.selection in names else 0
            self.select(names[place % len(names)])

    def action_next_edge(self, step: int = 1) -> None:
        """Go through the selected node's edges, those that leave it first, and back to the node."""
        if self.selection is None:
            return
        ends = (self.selection,) if isinstance(self.selection, str) else self.selection[:2]
        if self._edges_of not in ends or self._edges_of not in self._drawing:
            self._edges_of = next((end for end in ends if end in self._drawing), ends[0])
        ring: list[Selection] = [*navigation.edges_at(self._drawing, self._edges_of)]
        ring.append(self._edges_of)
        self.select(ring[(ring.index(self.selection) + step) % len(ring)])

    def action_pan(self, direction: Direction) -> None:
        """Move the window by a third of itself."""
        across, down = _STEPS[direction]
        x, y, width, height = self._window
        self._scroll_window(x + across * max(width // 3, 1), y + down * max(height // 3, 1))

    def action_centre(self) -> None:
        if self.selection is not None:
            self._centre_on(*self._focus_area(self.selection).centre)

    def action_toggle_zoom(self) -> None:
        self._lay_out(not self.is_compact)

    def action_toggle_minimap(self) -> None:
        self._has_minimap = not self._has_minimap
        self._fit_virtual_size()
        self._reveal()
        self._repaint()

    def action_tidy(self) -> None:
        self._order = tidy(self._graph, self._order, compact=self.is_compact)
        self._lay_out(self.is_compact)

    def render_line(self, y: int) -> Strip:
        if self._lines_window != self._window:
            self._paint_lines()
        base = self.rich_style
        if y >= len(self._lines):
            return Strip.blank(self.size.width, base)
        segments = [
            Segment(text, self.get_component_rich_style(f"canvas--{ink}") if ink else base)
            for text, ink in self._lines[y]
        ]
        return Strip(segments, self.size.width)

    def on_resize(self) -> None:
        self._fit_virtual_size()
        self._reveal()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None:
            return
        x, y = self._window.x + offset.x, self._window.y + offset.y
        minimap = self._minimap()
        if minimap and minimap.area.overlaps(Area(x, y, 1, 1)):
            self._centre_on(*minimap.point_at(x, y))
        elif (found := self._drawing.at(x, y)) is not None:
            if event.chain > 1 and found == self.selection:
                self.post_message(self.Opened(self, found))
            # Not revealed: scrolling would take it away from under a second click.
            self._set_selection(found)
            self._repaint()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button == 1:
            self._scroll_window(self._window.x - event.delta_x, self._window.y - event.delta_y)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel_sideways(event, 1)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel_sideways(event, -1)

    def _wheel_sideways(self, event: events.MouseEvent, sign: int) -> None:
        """Most pipelines are wide and flat, and most wheels turn one way only."""
        if not self.max_scroll_y:
            event.prevent_default().stop()
            self._scroll_window(self._window.x + sign * _LOOK_AHEAD.x, self._window.y)

    @property
    def _window(self) -> Area:
        """The part of the drawing that shows."""
        x, y = self.scroll_offset
        return Area(x - _MARGIN, y, *self.size)

    def _minimap(self) -> Minimap | None:
        wanted = self._has_minimap and self._drawing.nodes
        return Minimap(self._drawing, self._window) if wanted else None

    def _set_selection(self, selection: Selection | None) -> None:
        if selection != self.selection:
            self._came_from = self.selection
            self._overlay = replace(self._overlay, selection=selection)
            self.post_message(self.SelectionChanged(self, selection))

    def _lay_out(self, compact: bool, *, afresh: bool = False) -> None:
        """Lay out again, keeping the selection where it is on the screen."""
        before, selection, window = self._drawing, self.selection, self._window
        after = self._drawing = lay_out(self._graph, self._order, compact=compact)
        self._fit_virtual_size()
        if afresh or selection is None:
            self._set_selection(next(iter(after.nodes), None))
        elif selection in after:
            was, now = before.area_of(selection), after.area_of(selection)
            window = window._replace(x=window.x + now.x - was.x, y=window.y + now.y - was.y)
        else:
            self._set_selection(navigation.successor(before, after, selection))
        self._scroll_window(window.x, window.y)
        self._reveal()
        self._repaint()

    @property
    def _covered_rows(self) -> int:
        """How high the minimap, or the count of what is beyond, reaches from the bottom."""
        minimap = self._minimap()
        return minimap.area.height if minimap else 1

    def _fit_virtual_size(self) -> None:
        width, height = self._drawing.width + _MARGIN, self._drawing.height
        overflows = width > self.size.width or height > self.size.height
        covered = self._covered_rows if overflows or self._has_minimap else 0
        self.virtual_size = Size(width, height + covered)

    def _focus_area(self, selection: Selection) -> Area:
        """What to keep in view: of something larger than the window, its start."""
        x, y, width, height = self._drawing.area_of(selection)
        if not isinstance(selection, str) and height > self.size.height:
            y, height = self._drawing.edges[selection].lane, 1
        return Area(x, y, min(width, self.size.width), min(height, self.size.height))

    def _reveal(self) -> None:
        """Scroll the least that shows the selection and a little of what surrounds it."""
        if self.selection is None or not self.size:
            return
        area, window = self._focus_area(self.selection), self._window
        x = _nearest_start(window.x, window.width, area.x, area.width, _LOOK_AHEAD.x)
        y = _nearest_start(
            window.y, window.height - self._covered_rows, area.y, area.height, _LOOK_AHEAD.y
        )
        self._scroll_window(x, y)

    def _centre_on(self, x: int, y: int) -> None:
        self._scroll_window(x - self.size.width // 2, y - self.size.height // 2)

    def _scroll_window(self, x: int, y: int) -> None:
        if self.size:
            self.scroll_to(x + _MARGIN, y, animate=False, force=True)

    def _paint_lines(self) -> None:
        window = self._lines_window = self._window
        sheet = paint(self._drawing, self._overlay, window, self._glyphs)
        if minimap := self._minimap():
            minimap.paint(sheet, self._overlay)
        else:
            paint_whats_beyond(sheet, self._drawing)
        self._lines = [list(sheet.spans(row)) for row in range(window.height)]

    def _repaint(self) -> None:
        """Send only the lines that changed."""
        if self._lines_window != self._window:
            self._lines_window = None
            self.refresh()
            return
        before = self._lines
        self._paint_lines()
        for y, (old, new) in enumerate(zip(before, self._lines, strict=True)):
            if old != new:
                self.refresh(Region(0, y, self.size.width, 1))


def _nearest_start(start: int, room: int, at: int, length: int, padding: int) -> int:
    """Along one axis, the window's start nearest to `start` that shows a thing and its padding."""
    padding = max(min(padding, (room - length) // 2), 0)
    return min(max(start, at + length + padding - room), at - padding)
