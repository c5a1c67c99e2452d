"""The canvas with the console's keys for getting about, the same wherever a graph is shown."""

from plantline_tui.canvas.widget import Canvas
from plantline_tui.shell.actions import action
from plantline_tui.shell.app import Console
from plantline_tui.shell.dialogs import Choice, Picker


class SteeredCanvas(Canvas, can_focus=True):
    app: Console

    @action("left", "left", "h", minor=True, about="Follow an edge back")
    def go_left(self) -> None:
        self.action_move("left")

    @action("right", "right", "l", minor=True, about="Follow an edge on")
    def go_right(self) -> None:
        self.action_move("right")

    @action("up", "up", "k", minor=True, about="Select what is above")
    def go_up(self) -> None:
        self.action_move("up")

    @action("down", "down", "j", minor=True, about="Select what is below")
    def go_down(self) -> None:
        self.action_move("down")

    @action("pan-left", "H", "shift+left", minor=True, about="Pan left")
    def pan_left(self) -> None:
        self.action_pan("left")

    @action("pan-right", "L", "shift+right", minor=True, about="Pan right")
    def pan_right(self) -> None:
        self.action_pan("right")

    @action("pan-up", "K", "shift+up", "pageup", minor=True, about="Pan up")
    def pan_up(self) -> None:
        self.action_pan("up")

    @action("pan-down", "J", "shift+down", "pagedown", minor=True, about="Pan down")
    def pan_down(self) -> None:
        self.action_pan("down")

    @action("centre", ".", aliases=("center",), minor=True, about="Centre the selection")
    def centre(self) -> None:
        self.action_centre()

    @action("zoom", "z", minor=True, about="Switch between boxes and one-line nodes")
    def zoom(self) -> None:
        self.action_toggle_zoom()

    @action("minimap", "m", minor=True, about="Show or hide the minimap")
    def minimap(self) -> None:
        self.action_toggle_minimap()

    @action("find", "/", complete=lambda canvas: canvas.graph.names(), minor=True)
    async def find(self, name: str = "") -> None:
        """Find a node by its name, label or type, and jump to it."""
        nodes = [node for graph in self.graph.with_bodies() for node in graph.nodes]
        choices = [Choice(n.name, n.name, (f"{n.type} {n.label}{n.text}", "muted")) for n in nodes]
        if not self.jump_to(name) and (found := await self.app.answer(Picker("Find", choices))):
            self.jump_to(found)
