"""The replay's graph, and the keys that move over it."""

from plantline_tui.canvas.widget import Canvas
from plantline_tui.shell.actions import action


class RunCanvas(Canvas):
    @action("left", "left", "h", minor=True, about="Select the node to the left")
    def left(self) -> None:
        self.action_move("left")

    @action("right", "right", "l", minor=True, about="Select the node to the right")
    def right(self) -> None:
        self.action_move("right")

    @action("up", "up", "k", minor=True, about="Select the node above")
    def up(self) -> None:
        self.action_move("up")

    @action("down", "down", "j", minor=True, about="Select the node below")
    def down(self) -> None:
        self.action_move("down")

    @action("compact", "-", about="Draw the nodes on one line each, or in boxes again")
    def toggle_compact(self) -> None:
        self.action_toggle_zoom()

    @action("minimap", "m", about="Show or hide the minimap")
    def toggle_minimap(self) -> None:
        self.action_toggle_minimap()
