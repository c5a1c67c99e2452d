"""Reads tags that lie in numbered memory with as few requests as the device allows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from plantline_engine.connectors.plc.tags import Reading, Selection


class Span(NamedTuple):
    space: Any
    """A table of one device, or a data block."""
    start: int
    end: int


@dataclass
class Block:
    span: Span
    tags: dict[str, Span]


class Unreadable(Exception):
    """The link is fine, but this span cannot be had."""

    def __init__(self, quality: str, *, by_address: bool = False) -> None:
        self.quality, self.by_address = quality, by_address


def plan(spans: Iterable[tuple[str, Span]], longest: dict[Any, int], gap: int) -> list[Block]:
    """No value is split, and no more than `gap` unasked addresses in a row are read."""
    blocks: list[Block] = []
    for name, span in sorted(spans, key=lambda named: named[1]):
        last = blocks[-1].span if blocks else None
        if (
            last
            and last.space == span.space
            and span.start <= last.end + gap
            and span.end <= max(last.start + longest[span.space], last.end)
        ):
            blocks[-1].span = last._replace(end=max(last.end, span.end))
            blocks[-1].tags[name] = span
        else:
            blocks.append(Block(span, {name: span}))
    return blocks


class _Plan(NamedTuple):
    blocks: list[Block]
    decoders: dict[str, Callable[[bytes], Any]]


class BlockReader:
    """The reading half of a client. Its plans last as long as its link."""

    def __init__(self, gap: int) -> None:
        self._gap = gap
        self._plans: WeakKeyDictionary[Selection, _Plan] = WeakKeyDictionary()

    def span(self, tag: Any) -> Span:
        raise NotImplementedError

    def longest(self, space: Any) -> int:
        raise NotImplementedError

    async def fetch(self, span: Span) -> bytes:
        raise NotImplementedError

    def decoder(self, tag: Any) -> Callable[[bytes], Any]:
        raise NotImplementedError

    async def read(self, selection: Selection) -> dict[str, Reading]:
        tags = selection.tags
        if selection not in self._plans:
            spans = {name: self.span(tag) for name, tag in tags.items()}
            longest = {span.space: self.longest(span.space) for span in spans.values()}
            decoders = {name: self.decoder(tag) for name, tag in tags.items()}
            self._plans[selection] = _Plan(plan(spans.items(), longest, self._gap), decoders)
        blocks, decoders = self._plans[selection]
        readings: dict[str, Any] = dict.fromkeys(tags)
        done, waiting = [], blocks[::-1]
        while waiting:
            block = waiting.pop()
            try:
                data = await self.fetch(block.span)
            except Unreadable as refusal:
                if refusal.by_address and len(block.tags) > 1:
                    waiting += _halves(block)  # one wrong address must not spoil its neighbours
                    continue
                for name in block.tags:
                    readings[name] = tags[name].reading(None, refusal.quality)
            else:
                _, first, end = block.span
                width = len(data) // (end - first)
                for name, (_, start, end) in block.tags.items():
                    part = data[(start - first) * width : (end - first) * width]
                    readings[name] = tags[name].reading(decoders[name](part))
            done.append(block)
        blocks[:] = done
        return readings


def _halves(block: Block) -> list[Block]:
    named = list(block.tags.items())
    halves = dict(named[: len(named) // 2]), dict(named[len(named) // 2 :])
    return [Block(_covering(list(half.values())), half) for half in halves]


def _covering(spans: list[Span]) -> Span:
    return Span(spans[0].space, min(s.start for s in spans), max(s.end for s in spans))
