"""What an expression can see."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

# Each `$variable`, and the attribute of a scope that holds it.
VARIABLES = {
    f"${name}": name
    for name in ("input", "trigger", "node", "item", "index", "execution", "pipeline")
}


class Scope(Protocol):
    """An evaluator reads only what its expression uses, so any of these may be lazy."""

    @property
    def input(self) -> Any: ...

    @property
    def trigger(self) -> dict[str, Any]:
        """`_metadata` and `result`."""

    @property
    def item(self) -> Any: ...

    @property
    def index(self) -> int | None: ...

    @property
    def execution(self) -> dict[str, Any]: ...

    @property
    def pipeline(self) -> dict[str, Any]: ...

    def node(self, name: str) -> dict[str, Any] | None:
        """`result`, `status` and `error`, or None if that node has not run."""


Evaluator = Callable[[Scope], Any]


@dataclass(slots=True)
class Values:
    """A scope of fixed values, for tests and previews."""

    input: Any = None
    trigger: dict[str, Any] = field(default_factory=lambda: {"_metadata": {}, "result": None})
    item: Any = None
    index: int | None = None
    execution: dict[str, Any] = field(default_factory=dict)
    pipeline: dict[str, Any] = field(default_factory=dict)
    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)

    def node(self, name: str) -> dict[str, Any] | None:
        return self.nodes.get(name)
