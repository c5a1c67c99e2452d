"""Draws a pipeline, as plain text or on a screen.

The Textual widget is `plantline_tui.canvas.widget.Canvas`. Nothing else here imports Textual.
"""

from plantline_tui.canvas.drawing import draw
from plantline_tui.canvas.graph import Edge, EdgeId, Graph, Node, Selection, graph_of
from plantline_tui.canvas.overlay import Overlay, Status, Tone

__all__ = [
    "Edge",
    "EdgeId",
    "Graph",
    "Node",
    "Overlay",
    "Selection",
    "Status",
    "Tone",
    "draw",
    "graph_of",
]
