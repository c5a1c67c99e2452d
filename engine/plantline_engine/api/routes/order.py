"""Checking and mending order from end to end."""

import asyncio

from plantline_engine.api.routes import Caller, route
from plantline_engine.model import order
from plantline_engine.model.calls import ApplyResult
from plantline_engine.model.declarations import Definition
from plantline_engine.model.order_calls import Chain, CheckOrder, MendOrder


async def _drafts(files: dict[str, str], caller: Caller) -> list[Definition]:
    sound: list[Definition] = []
    for name, text in files.items():
        checked = await caller.engine.registry.check({name: text})
        sound += () if checked.errors else checked.definitions
    return sound


async def _chains(definitions: list[Definition], only: str | None) -> list[Chain]:
    return await asyncio.to_thread(order.chains, [one.model for one in definitions], only)


@route
async def check_order(call: CheckOrder, caller: Caller) -> list[Chain]:
    drafts = await _drafts(call.files, caller)
    return await _chains([*caller.engine.registry.current.values(), *drafts], call.pipeline)


@route
async def mend_order(call: MendOrder, caller: Caller) -> ApplyResult:
    registry, drafts = caller.engine.registry, await _drafts(call.files, caller)
    saved, versions = dict(registry.current), dict(registry.versions)
    found = await _chains([*saved.values(), *drafts], call.pipeline)
    for draft in drafts:
        saved.pop(draft.key, None)
    texts = {name: one.text for (kind, name), one in saved.items() if kind == "pipeline"}
    if not (files := await asyncio.to_thread(order.mended, texts, found)):
        return ApplyResult([], [], [])
    base = {f"pipeline/{name}": versions["pipeline", name] for name in files}
    return await registry.apply(files, caller.notice("keep readings in order"), base)
