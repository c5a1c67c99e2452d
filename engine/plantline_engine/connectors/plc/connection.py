"""What every controller's connection has, and what its client does."""

import asyncio
import os
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, ClassVar, Protocol

from pydantic import ValidationError

from plantline_engine.connectors.plc.tags import Reading, Selection, Tag
from plantline_engine.model.commissioning import Branch
from plantline_engine.model.values import shorten
from plantline_engine.sdk import Down, Duration, Json, between
from plantline_engine.sdk.commissioning import Browsable, Importable, Onlooker, Watchable

_WATCH_INTERVAL = 0.5


class Client(Protocol):
    async def read(self, selection: Selection) -> dict[str, Reading]:
        """A reading for each tag, a bad one for those that cannot be read."""

    async def write(self, tag: Any, value: Json, confirm_wanted: Callable[[], None]) -> None:
        """`Down` if nothing was sent, `Unanswered` if it may have been, else maybe `Refused`.

        `confirm_wanted` is called after the last wait, just before the bytes go.
        """

    async def until_lost(self) -> None: ...


class Loss:
    """Whether a link has been lost, and the first reason that was found."""

    def __init__(self) -> None:
        self.why: str | None = None
        self._noted = asyncio.Event()

    def note(self, why: str) -> None:
        self.why = self.why or why
        self._noted.set()

    def check(self, failure: type[Down] = Down) -> None:
        if self.why:
            raise failure(self.why)

    async def wait(self) -> None:
        await self._noted.wait()
        self.check()


def cause_of(error: Exception) -> str:
    """A failure to connect in the system's own words."""
    if isinstance(error, TimeoutError):
        return "no answer"
    number = error.args[0] if error.args else None
    return os.strerror(number) if isinstance(number, int) and number > 0 else str(error)


class Controller(Watchable, Browsable, Importable):
    tag_type: ClassVar[type[Tag]]

    timeout: Annotated[Duration, between("10ms", "15s")] = 5
    """How long to wait for each answer."""

    async def watch(self, client: Client) -> None:
        await client.until_lost()

    def watched(self, target: str) -> Selection:
        """The target is an address, or the name of a read function or of one of its tags."""
        if target in self.read_functions:
            return Selection(self.tags_of(target))
        if target in self._named_tags:
            return Selection({target: self._named_tags[target]})
        try:
            return Selection({target: self.tag_type(address=target)})
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"]) from None

    @cached_property
    def read_functions(self) -> dict[str, dict[str, str]]:
        """The labels of each. A function that is itself a group is left out."""
        return {
            name: function.get("labels", {})
            for name, function in self.functions.items()
            if function.get("type") == self.read_type and "group" not in function
        }

    @cached_property
    def _named_tags(self) -> dict[str, Tag]:
        return {name: tag for f in self.read_functions for name, tag in self.tags_of(f).items()}

    async def browse(self, client: Any, under: str | None) -> list[Branch]:
        """A device that cannot list its tags shows those of its read functions."""
        if not self._named_tags:
            raise ValueError(
                f"a {self.type} device cannot list its tags; "
                f"add them with: plantline tags import {self.name} FILE"
            )
        tags = {} if under else self._named_tags
        return [
            Branch(
                name,
                tags[name].place,
                is_tag=True,
                datatype=getattr(tags[name], "kind", ""),
                value=shorten(reading["value"], 200),
                quality=reading["quality"],
                settings=tags[name].model_dump(exclude_defaults=True),
            )
            for name, reading in (await client.read(Selection(tags))).items()
        ]

    def tags_of(self, function: str) -> dict[str, Tag]:
        """A read function's tags. One with a single `address` gives it the function's name."""
        given = self.functions[function]
        shared = {key: given[key] for key in given.keys() & self.tag_type.model_fields}
        tags = {function: {}} if "address" in shared else given.get("tags", {})
        return {name: self.tag_type(**spelled_out(tag, shared)) for name, tag in tags.items()}

    def check_target(self, target: str) -> None:
        self.watched(target)

    async def observe(self, target: str, onlooker: Onlooker) -> None:
        selection = self.watched(target)
        before: dict[str, Reading] = {}
        while True:
            readings = await self.look(await onlooker.client(), selection)
            onlooker.ready()
            for name, reading in readings.items():
                about = dict(reading)
                reading.pop("serverTimestamp", None)  # which is new at every read
                if reading != before.get(name):
                    onlooker.see(name, about.pop("value"), about)
            before = readings
            await asyncio.sleep(_WATCH_INTERVAL)

    async def look(self, client: Any, selection: Selection) -> dict[str, Reading]:
        """Readings for a person, with whatever helps to set the tag up."""
        readings: dict[str, Reading] = await client.read(selection)
        return readings


def spelled_out(tag: Json, shared: dict[str, Json]) -> Json:
    """A tag as a mapping, with its node's settings for those that it leaves out."""
    return shared | (tag if isinstance(tag, dict) else {"address": tag})
