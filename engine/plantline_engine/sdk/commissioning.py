"""What a connection type can offer to someone who is setting it up."""

from typing import Any, ClassVar, Protocol

from plantline_engine.model.commissioning import Branch, Notation
from plantline_engine.model.values import Json
from plantline_engine.sdk.kinds import Connection
from plantline_engine.sdk.services import Host


class Onlooker(Protocol):
    """Someone who is watching."""

    @property
    def host(self) -> Host: ...

    async def client(self) -> Any:
        """The connection's shared client. Raises `Down` if there is none."""

    def ready(self) -> None:
        """Say that the watch works, even if there is nothing to see yet."""

    def see(self, source: str, value: Json, about: dict[str, Json]) -> None: ...


class Watchable(Connection):
    def check_target(self, target: str) -> None:
        """Raise `ValueError` if this is nothing that could be watched."""
        raise NotImplementedError

    async def observe(self, target: str, onlooker: Onlooker) -> None:
        """Show what happens at the target until cancelled, and disturb no pipeline.

        After `Down` this is called again, with backoff.
        """
        raise NotImplementedError


class Browsable(Connection):
    async def browse(self, client: Any, under: str | None) -> list[Branch]:
        """What is directly under an address, or at the top. `ValueError` if there is none such."""
        raise NotImplementedError


class Importable(Connection):
    read_type: ClassVar[str]
    """The node type that an imported tag becomes a function of."""

    def imported(self, settings: dict[str, Json], notation: Notation | None) -> dict[str, Json]:
        """A row of a tag list as that node's parameters. None leaves one out."""
        return settings
