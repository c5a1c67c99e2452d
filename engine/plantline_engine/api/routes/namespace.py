"""Topics, their history, and their violations and alerts."""

from plantline_engine.api.routes import Caller, route
from plantline_engine.insight.history import read_cursor
from plantline_engine.model import namespace
from plantline_engine.model.errors import BadInput, NotFound, hint
from plantline_engine.model.namespace import Bucket, Finding, Reading, TopicRow
from plantline_engine.model.topics import check_namespace_filter, overlap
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


def _place(caller: Caller, name: str) -> Topic:
    places = caller.engine.namespace.tree.places
    if name not in places:
        parent = name
        while (parent := parent.rpartition("/")[0]) not in places:
            pass
        near = [child.name for child in (places[parent].children or ())[:_MOST_HINTS]]
        raise NotFound(f"nothing has been published to '{name}'{hint(name, near)}")
    return places[name]


@route
async def list_topics(call: namespace.ListTopics, caller: Caller) -> namespace.TopicPage:
    if {"+", "#"} & set(call.search.split("/")):
        try:
            check_namespace_filter(call.search)
        except ValueError as error:
            raise BadInput(str(error)) from None
    if call.search or call.alerting:
        found = caller.engine.namespace.tree.search(call.search)
    else:
        found = _place(caller, call.parent).children or []
    if call.alerting:
        found = [topic for topic in found if topic.stale or topic.level != "normal"]
    rows = [_row(topic) for topic in found[call.offset : call.offset + call.limit]]
    return namespace.TopicPage(rows, len(found))


@route
async def get_topic(call: namespace.GetTopic, caller: Caller) -> namespace.TopicDetail:
    engine = caller.engine
    topic = engine.namespace.bound(_place(caller, call.topic))
    schema = engine.registry.get("schema", topic.schema.name).data if topic.schema else None
    publishers = [
        lane.name
        for lane in engine.lanes.values()
        if any(
            overlap(topic.name, pattern)
            for station in lane.plan.stations.values()
            for pattern in station.node.publishes()
        )
    ]
    subscribers = {listener.lane.name for listener in topic.subscribers}
    latest = next(iter(await engine.topics.latest([topic.name])), None)
    return namespace.TopicDetail(
        _row(topic), latest, schema, sorted(publishers), sorted(subscribers)
    )


@route
async def list_readings(call: namespace.ListReadings, caller: Caller) -> list[Reading]:
    topic, after = _place(caller, call.topic).name, read_cursor(call.after)
    return await caller.engine.topics.readings(
        topic, call.since, call.until, call.limit, descending=call.descending, after=after
    )


@route
async def get_trend(call: namespace.GetTrend, caller: Caller) -> list[Bucket]:
    topic = _place(caller, call.topic).name
    return await caller.engine.topics.trend(topic, call.since, call.until, call.buckets)


@route
async def list_findings(call: namespace.ListFindings, caller: Caller) -> list[Finding]:
    database = caller.engine.database
    return [
        Finding(key, clock.moment(at), topic, what, message, schema, stored, run and id_of(run))
        for key, _, at, topic, what, message, schema, stored, run in await historian.findings_page(
            database, call.list, call.topic, call.before, call.limit
        )
    ]
