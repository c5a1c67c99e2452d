"""Finds nodes and edges in a pipeline's data."""

from collections.abc import Collection, Iterator
from functools import cached_property

from plantline_engine.model.errors import Path
from plantline_engine.model.paths import value_at
from plantline_engine.model.values import Json
from plantline_tui.canvas import EdgeId, Selection
from plantline_tui.canvas.graph import edge_id


class Outline:
    """A scope is the path of a graph: `()` for the pipeline, or that of a loop's body."""

    def __init__(self, data: Json) -> None:
        self.data = data

    @cached_property
    def scopes(self) -> dict[str, Path]:
        """Where each node is."""
        return {name: scope for scope in self.graphs() for name in self.nodes_in(scope)}

    def graphs(self, scope: Path = ()) -> Iterator[Path]:
        yield scope
        for name, node in self.nodes_in(scope).items():
            if is_loop(node):
                yield from self.graphs((*scope, "nodes", name, "body"))

    def nodes_in(self, scope: Path) -> dict[str, Json]:
        return value_at(self.data, (*scope, "nodes")) or {}

    def edges_in(self, scope: Path) -> list[Json]:
        return value_at(self.data, (*scope, "edges")) or []

    def node(self, name: str) -> Json:
        return self.nodes_in(self.scopes[name])[name]

    def nodes(self) -> dict[str, Json]:
        return {
            name: node for scope in self.graphs() for name, node in self.nodes_in(scope).items()
        }

    def edges(self) -> dict[EdgeId, Json]:
        return {edge_id(edge): edge for scope in self.graphs() for edge in self.edges_in(scope)}

    def path(self, selection: Selection) -> Path:
        if isinstance(selection, str):
            return (*self.scopes[selection], "nodes", selection)
        return next(
            (*scope, "edges", number)
            for scope in self.graphs()
            for number, edge in enumerate(self.edges_in(scope))
            if edge_id(edge) == selection
        )

    def selection_at(self, path: Path) -> Selection | None:
        """The node or edge that a problem's path leads into."""
        found: Selection | None = None
        for scope in self.graphs():
            if path[: len(scope)] == scope:
                match path[len(scope) :]:
                    case ("nodes", str(name), *_) if name in self.scopes:
                        found = name
                    case ("edges", int(number), *_) if number < len(self.edges_in(scope)):
                        found = edge_id(self.edges_in(scope)[number])
        return found

    def leaving(self, name: str) -> list[Json]:
        return [edge for edge in self.edges_in(self.scopes[name]) if edge_id(edge).source == name]

    def arriving(self, name: str) -> list[Json]:
        return [edge for edge in self.edges_in(self.scopes[name]) if edge_id(edge).target == name]

    def routes_to(self, name: str) -> dict[str, str]:
        """Each node that leads to this one, nearest first, with its next step on the way."""
        sources: dict[str, list[str]] = {}
        for edge in map(edge_id, self.edges_in(self.scopes[name])):
            sources.setdefault(edge.target, []).append(edge.source)
        routes, queue = {}, [name]
        for target in queue:
            for source in sources.get(target, ()):
                if source not in routes and source != name:
                    routes[source] = target
                    queue.append(source)
        return routes

    def upstream(self, name: str) -> list[str]:
        """What has run by the time that this node does, around its loops too."""
        scope = self.scopes[name]
        outer = self.upstream(str(scope[-2])) if scope else []
        return [source for source in self.routes_to(name) if source in self.scopes] + outer

    def outermost(self, names: Collection[str]) -> list[str]:
        """As written, and without those that are inside another of them."""
        return [
            name
            for name, scope in self.scopes.items()
            if name in names and not any(loop in names for loop in scope[1::3])
        ]


def is_loop(node: Json) -> bool:
    return isinstance(value_at(node, ("body", "nodes")), dict)


def is_drawable(data: Json) -> bool:
    """Whether nodes and edges have the shapes that edits count on."""
    nodes, edges = data.get("nodes") or {}, data.get("edges") or []
    return (
        isinstance(nodes, dict)
        and isinstance(edges, list)
        and all(isinstance(part, dict) for part in (*nodes.values(), *edges))
        and all(is_drawable(node["body"]) for node in nodes.values() if is_loop(node))
    )
