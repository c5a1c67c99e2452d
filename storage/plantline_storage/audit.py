"""Who did what, when and why. Rows are only ever added."""

from collections.abc import Sequence

from sqlalchemy import insert, or_, select

from plantline_storage.bulk import Bulk
from plantline_storage.database import Database, Found
from plantline_storage.schema import audit

ADD = Bulk(insert(audit))


async def page(database: Database, before: int | None, search: str, limit: int) -> Sequence[Found]:
    query = select(audit).order_by(audit.c.key.desc()).limit(limit)
    if before is not None:
        query = query.where(audit.c.key < before)
    for word in search.split():
        texts = (audit.c[name] for name in ("by", "action", "subject", "reason", "detail"))
        query = query.where(or_(*(text.icontains(word, autoescape=True) for text in texts)))
    return await database.read(query)
