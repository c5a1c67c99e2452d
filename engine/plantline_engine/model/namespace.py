"""The namespace's part of the API: its records and its calls."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from plantline_engine.model.calls import Call, Limit
from plantline_engine.model.values import Json


class Reading(Struct):
    topic: str
    at: datetime
    value: Json
    quality: str
    unit: str | None
    cursor: str


def as_result(topic: str, value: Json, quality: str, unit: str | None, at: str) -> Json:
    """A reading as a pipeline sees it, with the names that a controller's readings have."""
    return {"topic": topic, "value": value, "quality": quality, "unit": unit, "sourceTimestamp": at}


class TopicRow(Struct):
    """A place in the tree. It has a value, or topics below it, or both."""

    topic: str
    below: int
    preview: str | None = None
    """The start of the latest value, as JSON."""
    at: datetime | None = None
    quality: str | None = None
    unit: str | None = None
    level: Literal["normal", "warning", "critical"] = "normal"
    stale: bool = False

    @property
    def state(self) -> str:
        """What is the matter with it, if anything."""
        return ", ".join([self.level] * (self.level != "normal") + ["stale"] * self.stale)


class TopicPage(Struct):
    rows: list[TopicRow]
    total: int
    """Of the rows, on all pages."""
    topics: int
    """In the whole namespace."""
    troubled: int
    """Of those, the ones that are past a threshold, or stale."""
    place: int | None
    """Which row the one to `locate` is."""


class TopicDetail(Struct):
    row: TopicRow
    latest: Reading | None
    extent: tuple[datetime, datetime] | None
    """The earliest and the last time in its history."""
    schema: dict[str, Json] | None
    publishers: list[str]
    """The pipelines whose nodes can publish to it."""
    subscribers: list[str]


class Bucket(Struct, array_like=True):
    """The numbers of one stretch of time."""

    start: datetime
    count: int
    min: float
    max: float
    average: float


class Finding(Struct):
    key: int
    at: datetime
    topic: str
    what: str
    """For a violation its rule; for an alert the level that the topic went to."""
    message: str
    schema: str
    stored: bool
    run: str | None


class ListTopics(Call[TopicPage]):
    """The tree below `parent`, each branch before what it holds; or the topics that match."""

    parent: str = ""
    depth: int = 1
    """How many levels are shown."""
    toggled: frozenset[str] = frozenset()
    """Branches that are open though they are deeper, or closed though they are not."""
    search: str = ""
    """A filter with + or #, or words in any letter case."""
    troubled: bool = False
    """Only the topics that are past a threshold, or stale."""
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Limit = 200
    locate: str | None = None


class GetTopic(Call[TopicDetail]):
    topic: str


class ListLatest(Call[list[Reading]]):
    topics: list[str]


class ListReadings(Call[list[Reading]]):
    topic: str
    since: datetime | None = None
    until: datetime | None = None
    """Not included."""
    descending: bool = True
    after: str | None = None
    """The cursor of the last reading of the page before."""
    limit: Limit = 100


class GetTrend(Call[list[Bucket]]):
    """Buckets with no number in them are left out."""

    topic: str
    since: datetime | None = None
    until: datetime | None = None
    buckets: Limit = 100


class ListFindings(Call[list[Finding]]):
    """Newest first."""

    list: Literal["violations", "alerts"]
    topic: str = ""
    """This topic and all below it."""
    before: int | None = None
    limit: Limit = 100
