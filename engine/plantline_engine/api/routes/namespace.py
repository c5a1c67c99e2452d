"""Topics, their history, and their violations and alerts."""

from collections.abc import Callable, Sequence
from operator import attrgetter

from plantline_engine.api.routes import Caller, route
from plantline_engine.insight.history import read_cursor
from plantline_engine.model import namespace
from plantline_engine.model.errors import BadInput, NotFound, hint
from plantline_engine.model.namespace import Bucket, Finding, Reading, TopicRow
from plantline_engine.model.topics import FilterIndex, check_namespace_topic, check_search
from plantline_engine.runtime import clock
from plantline_engine.runtime.topic_tree import Topic
from plantline_storage import historian
from plantline_storage.run_ids import id_of

_MOST_HINTS = 1000


def _row(topic: Topic) -> TopicRow:
    if not topic.id:
        return TopicRow(topic.name, topic.below)
    latest = topic.preview.decode(errors="ignore"), clock.moment(topic.at)
    return TopicRow(
        topic.name, topic.below, *latest, topic.quality, topic.unit, topic.level, topic.stale
    )


def _legal(check: Callable[[str], str], text: str) -> None:
    try:
        check(text)
    except ValueError as error:
        raise BadInput(str(error)) from None


def _place(caller: Caller, name: str) -> Topic:
    places = caller.engine.namespace.tree.places
    if name not in places:
        _legal(check_namespace_topic, name)
        parent = name
        while (parent := parent.rpartition("/")[0]) not in places:
            pass
        near = [child.name for child in (places[parent].children or ())[:_MOST_HINTS]]
        raise NotFound(f"nothing has been published to '{name}'{hint(name, near)}")
    return places[name]


def _with_values(caller: Caller, name: str) -> str:
    if not _place(caller, name).id:
        raise NotFound(f"'{name}' is a branch with no values of its own; name a topic below it")
    return name


@route
async def list_topics(call: namespace.ListTopics, caller: Caller) -> namespace.TopicPage:
    _legal(check_search, call.search)
    tree = caller.engine.namespace.tree
    if call.troubled:
        matching = tree.troubled.intersection(tree.search(call.search))
        found: Sequence[Topic] = sorted(matching, key=attrgetter("name"))
    elif call.search:
        found = tree.search(call.search)
    else:
        found = tree.outline(_place(caller, call.parent), call.depth, call.toggled)
    rows = [_row(topic) for topic in found[call.offset : call.offset + call.limit]]
    sought = tree.places.get(call.locate) if call.locate else None
    place = found.index(sought) if sought and sought in found else None
    return namespace.TopicPage(rows, len(found), len(tree), len(tree.troubled), place)


@route
async def get_topic(call: namespace.GetTopic, caller: Caller) -> namespace.TopicDetail:
    engine = caller.engine
    topic = engine.namespace.bound(_place(caller, call.topic))
    schema = engine.registry.get("schema", topic.schema.name).data if topic.schema else None
    only_this: FilterIndex[str] = FilterIndex()
    only_this.add(topic.name, topic.name)
    publishers = [
        lane.name
        for lane in engine.lanes.values()
        if any(
            only_this.reached_by(pattern)
            for station in lane.plan.stations.values()
            for pattern in station.node.publishes()
        )
    ]
    subscribers = {listener.lane.name for listener in topic.subscribers}
    latest = next(iter(await engine.topics.latest([topic.name])), None)
    ends = await historian.extent(engine.database, topic.id)
    extent = ends and (clock.moment(ends[0]), clock.moment(ends[1]))
    return namespace.TopicDetail(
        _row(topic), latest, extent, schema, sorted(publishers), sorted(subscribers)
    )


@route
async def list_latest(call: namespace.ListLatest, caller: Caller) -> list[Reading]:
    return await caller.engine.topics.latest([_with_values(caller, one) for one in call.topics])


@route
async def list_readings(call: namespace.ListReadings, caller: Caller) -> list[Reading]:
    topic, after = _with_values(caller, call.topic), read_cursor(call.after)
    return await caller.engine.topics.readings(
        topic, call.since, call.until, call.limit, descending=call.descending, after=after
    )


@route
async def get_trend(call: namespace.GetTrend, caller: Caller) -> list[Bucket]:
    topic = _with_values(caller, call.topic)
    return await caller.engine.topics.trend(topic, call.since, call.until, call.buckets)


@route
async def list_findings(call: namespace.ListFindings, caller: Caller) -> list[Finding]:
    database, below = caller.engine.database, call.topic.removesuffix("/#")
    if below:
        _legal(check_namespace_topic, below)
    rows = await historian.findings_page(database, call.list, below, call.before, call.limit)
    return [
        Finding(key, clock.moment(at), topic, what, message, schema, stored, run and id_of(run))
        for key, _, at, topic, what, message, schema, stored, run in rows
    ]
