"""Which edges may be drawn, and why not. The engine checks the whole pipeline again on saving."""

from plantline_engine.model.errors import BadInput
from plantline_tui.canvas import EdgeId
from plantline_tui.canvas.graph import edge_id
from plantline_tui.editor.library import Library
from plantline_tui.editor.outline import Outline


class Refused(BadInput):
    """An edit that would break a rule. Nothing has changed."""


class Wiring:
    """The rules for new edges from one node."""

    def __init__(self, outline: Outline, library: Library, source: str, port: str = "") -> None:
        self._outline, self._library, self._source, self._port = outline, library, source, port
        self._routes = outline.routes_to(source)
        edges = outline.edges_in(outline.scopes[source])
        self._wired = {_in_full(edge_id(edge)) for edge in edges}
        self._fed = {edge.target for edge in self._wired}
        self._is_tree = outline.data.get("shape") == "tree"

    def against_source(self) -> str | None:
        role = self._role(self._source)
        if role == "note":
            return f"'{self._source}' is a note, which takes no edges"
        if role == "output" and self._is_tree:
            return f"in a tree an output ends its branch, so no edge may leave '{self._source}'"
        return None

    def against(self, target: str) -> str | None:
        source, role, scopes = self._source, self._role(target), self._outline.scopes
        if reason := self.against_source():
            return reason
        if target == source:
            return "a node cannot feed itself"
        if role == "note":
            return f"'{target}' is a note, which takes no edges"
        if role == "trigger":
            return f"'{target}' is a trigger, which takes no input"
        if scopes[source] != scopes[target]:
            return "an edge cannot cross a loop's frame; connect the loop itself"
        if _in_full(EdgeId(source, target, self._port)) in self._wired:
            return f"'{source}' already feeds '{target}'"
        if target in self._routes:
            cycle = [source, target]
            while cycle[-1] != source:
                cycle.append(self._routes[cycle[-1]])
            return f"that would close a cycle: {' -> '.join(cycle)}"
        if self._is_tree and target in self._fed:
            return f"in a tree each node has one incoming edge, and '{target}' has its own"
        return None

    def _role(self, name: str) -> str:
        return self._library.role(self._outline.node(name))


def _in_full(edge: EdgeId) -> EdgeId:
    return edge._replace(port=edge.port or "out")
