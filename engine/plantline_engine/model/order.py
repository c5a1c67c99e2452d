"""Follows each in-order output back through every pipeline, to the hops that can swap readings."""

from collections.abc import Iterable, Iterator, Mapping

from plantline_engine.model.declarations import Node
from plantline_engine.model.errors import NotFound, Path, hint
from plantline_engine.model.feeds import Feed, feeds_of, leading_to
from plantline_engine.model.order_calls import Chain, Hop
from plantline_engine.model.pipeline import Pipeline, body_of
from plantline_engine.model.policies import Delivery
from plantline_engine.model.rewriting import with_setting


def chains(models: Iterable[object], only: str | None = None) -> list[Chain]:
    """Of two pipelines with one name, the later counts."""
    tracer = _Tracer({model.name: model for model in models if isinstance(model, Pipeline)})
    if only is not None and only not in tracer.pipelines:
        raise NotFound(f"there is no pipeline '{only}'{hint(only, tracer.pipelines)}")
    return [
        Chain(pipeline, name, tracer.hops_before(pipeline, path))
        for pipeline in (sorted(tracer.pipelines) if only is None else [only])
        for path, name, node in tracer.pipelines[pipeline].walk()
        if _promises_order(node)
    ]


def mended(texts: Mapping[str, str], found: Iterable[Chain]) -> dict[str, str]:
    """The new text of each of these pipelines that has something to mend."""
    mends = {(hop.pipeline, hop.path): hop.mend for chain in found for hop in chain.hops}
    changed: dict[str, str] = {}
    for (name, path), value in mends.items():
        if value is not None and name in texts:
            changed[name] = with_setting(changed.get(name, texts[name]), path, value)
    return changed


def _promises_order(node: Node) -> bool:
    policy = getattr(node, "policy", None)
    return isinstance(policy, Delivery) and policy.preset != "direct" and policy.order == "in_order"


class _Tracer:
    def __init__(self, pipelines: dict[str, Pipeline]) -> None:
        self.pipelines, self._feeds = pipelines, feeds_of(pipelines.values())

    def hops_before(self, pipeline: str, output: Path) -> list[Hop]:
        todo: list[tuple[str, Path, list[str]]] = [(pipeline, output, [])]
        seen = {(pipeline, output)}
        hops: dict[tuple[str, Path], Hop] = {}
        for name, end, way in todo:
            passed = dict(leading_to(self.pipelines[name], end))
            triggers = {str(path[1]): n for path, n in passed.items() if n.role == "trigger"}
            if not triggers:  # nothing ever comes this way
                continue
            for hop in self._hops_within(name, end, passed, triggers, way):
                hops.setdefault((name, hop.path), hop)
            for feed in (feed for one in triggers for feed in self._feeds.get((name, one), ())):
                if (feed.pipeline, feed.path) not in seen:
                    seen.add((feed.pipeline, feed.path))
                    todo.append((feed.pipeline, feed.path, [_words(feed, name), *way]))
        return list(hops.values())

    def _hops_within(
        self,
        name: str,
        end: Path,
        passed: dict[Path, Node],
        triggers: dict[str, Node],
        way: list[str],
    ) -> Iterator[Hop]:
        for path, node in passed.items():
            # What comes after a loop, or beside another output, gets its value in order.
            on_the_way = path == end[: len(path)] or not (body_of(node) or node.role == "output")
            if on_the_way and (swap := node.reorders()):
                field, reason = swap
                mend = 1 if field == "concurrency" else None
                yield Hop(name, str(path[-1]), (*path, field), reason, way, mend)
        paced = all(self._paced_by_callers(name, *trigger) for trigger in triggers.items())
        if self.pipelines[name].run_order == "parallel" and not paced:
            reason = "its runs overlap, so a slow one hands its value over after a later one"
            yield Hop(name, None, ("run_order",), reason, way, "in_order")

    def _paced_by_callers(self, pipeline: str, name: str, trigger: Node) -> bool:
        """A caller that waits sends nothing new until the run has ended."""
        ways = {feed.how for feed in self._feeds.get((pipeline, name), ())}
        return trigger.type == "manual.trigger" and ways == {"awaited call"}


def _words(feed: Feed, target: str) -> str:
    means = {"topic": f"topic {feed.topics}", "end": "the run's end"}.get(feed.how, "a call")
    return f"{means} to '{target}'"
