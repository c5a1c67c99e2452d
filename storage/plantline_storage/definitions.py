"""Every version of every definition, and the subscriptions of their triggers."""

from collections.abc import Sequence

from sqlalchemy import Delete, delete, func, insert, select, tuple_

from plantline_storage.bulk import Bulk, upsert
from plantline_storage.database import Database, Found
from plantline_storage.schema import subscriptions, versions

_c = versions.c

ADD = Bulk(insert(versions))
SAVE_SUBSCRIPTION = upsert(subscriptions)


async def newest(database: Database) -> Sequence[Found]:
    """The last version of each definition, which may be its deletion."""
    last = select(_c.kind, _c.name, func.max(_c.version)).group_by(_c.kind, _c.name)
    return await database.read(
        select(versions).where(tuple_(_c.kind, _c.name, _c.version).in_(last))
    )


async def get(database: Database, kind: str, name: str, version: int | None) -> Found | None:
    """One version; without a number, the last."""
    query = select(versions).where(_c.kind == kind, _c.name == name)
    if version is not None:
        query = query.where(_c.version == version)
    return next(iter(await database.read(query.order_by(_c.version.desc()).limit(1))), None)


async def log_of(database: Database, kind: str, name: str) -> Sequence[Found]:
    columns = [column for column in _c if column.name not in ("text", "data")]
    query = select(*columns).where(_c.kind == kind, _c.name == name)
    return await database.read(query.order_by(_c.version.desc()))


async def all_subscriptions(database: Database) -> Sequence[Found]:
    return await database.read(select(subscriptions))


def drop_subscription(identity: str) -> Delete:
    return delete(subscriptions).where(subscriptions.c.identity == identity)
