"""Topics and their filters, with MQTT's rules: `+` is one level, and `#` is all the rest."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Generic, TypeVar

T = TypeVar("T")

MOST_LEVELS = 32
ANY_LEVELS = "+/#"
"""One level or more. In what a node says that it publishes, this may stand anywhere."""

_FORBIDDEN = re.compile("[\0-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff]")
_LONGEST = 65535
_LONGEST_IN_NAMESPACE = 512


def check_topic(topic: str) -> str:
    if "+" in topic or "#" in topic:
        raise ValueError(f"'{topic[:200]}' holds + or #, which only a filter may")
    return _check_text(topic)


def check_filter(topic_filter: str) -> str:
    levels = _check_text(topic_filter).split("/")
    if any(len(level) > 1 and ("+" in level or "#" in level) for level in levels):
        raise ValueError("+ and # must each be a whole level, like plant/+/temperature")
    if "#" in levels[:-1]:
        raise ValueError("# may only be the last level")
    return topic_filter


def _check_text(topic: str) -> str:
    if not topic:
        raise ValueError("a topic cannot be empty")
    if not topic.isprintable() and _FORBIDDEN.search(topic):
        raise ValueError(f"{topic[:200]!r} holds a control character")
    if len(topic) > _LONGEST // 4 and len(topic.encode()) > _LONGEST:
        raise ValueError(f"a topic has at most {_LONGEST:,} bytes")
    return topic


def overlap(first: str, second: str) -> bool:
    """Whether some topic matches both filters. A plain topic is a filter too."""
    if first.startswith("$") != second.startswith("$"):  # no wildcard matches a leading $
        return False
    for a, b in zip_longest(first.split("/"), second.split("/")):
        if "#" in (a, b):
            return True
        if a is None or b is None or (a != b and "+" not in (a, b)):
            return False
    return True


def without_overlaps(filters: list[str]) -> list[str]:
    """Filters that match all that these do, and maybe more, but no topic twice."""
    apart: list[str] = []
    for one in filters:
        while other := next((other for other in apart if overlap(one, other)), None):
            apart.remove(other)
            one = _covering(one, other)
        apart.append(one)
    return apart


def _covering(first: str, second: str) -> str:
    levels: list[str] = []
    for a, b in zip_longest(first.split("/"), second.split("/")):
        if "#" in (a, b):
            return "/".join([*levels, "#"])
        levels.append(a if a == b else "+")
    return "/".join(levels)


# The namespace is stricter than a broker, so that every topic has a place in its tree.


def check_namespace_topic(topic: str) -> str:
    return _check_levels(check_topic(topic))


def check_namespace_filter(topic_filter: str) -> str:
    return _check_levels(check_filter(topic_filter))


def is_filter(text: str) -> bool:
    return not {"+", "#"}.isdisjoint(text.split("/"))


def check_search(text: str) -> str:
    """Words, or a filter. No topic holds + or #, so text with either is meant as a filter."""
    return check_namespace_filter(text) if "+" in text or "#" in text else text


def _check_levels(topic: str) -> str:
    levels = topic.split("/")
    if len(topic) > _LONGEST_IN_NAMESPACE or len(levels) > MOST_LEVELS:
        raise ValueError(
            f"a topic has at most {_LONGEST_IN_NAMESPACE} characters and {MOST_LEVELS} levels"
        )
    if "" in levels:
        raise ValueError(f"'{topic}' has an empty level: a slash at either end, or two in a row")
    if any(level != level.strip() for level in levels):
        raise ValueError(f"a level of '{topic}' begins or ends with a space")
    if topic.startswith("$"):
        raise ValueError(f"'{topic}' starts with $, which is reserved")
    return topic


class FilterIndex(Generic[T]):
    """Finds whose filters match a topic, at a cost that does not grow with their number."""

    def __init__(self) -> None:
        self._owners: list[T] = []
        self._below: dict[str, FilterIndex[T]] = {}

    def add(self, topic_filter: str, owner: T) -> None:
        index = self
        for level in topic_filter.split("/"):
            if level not in index._below:
                index._below[level] = FilterIndex()
            index = index._below[level]
        index._owners.append(owner)

    def matching(self, topic: str) -> list[T]:
        """Each owner once, however many of its filters match."""
        found: list[T] = []
        levels, todo = topic.split("/"), [(self, 0)]
        for index, depth in todo:
            below = index._below
            if "#" in below:
                found += below["#"]._owners
            if depth == len(levels):
                found += index._owners
                continue
            if levels[depth] in below:
                todo.append((below[levels[depth]], depth + 1))
            if "+" in below and levels[depth] != "+":
                todo.append((below["+"], depth + 1))
        return list(dict.fromkeys(found))

    def reached_by(self, pattern: str) -> list[T]:
        """Whose filters match some topic of a pattern, in which `#` may stand anywhere."""
        reached, passed = [self], [self]
        for level in pattern.split("/"):
            if level == "#":
                reached = [below for index in reached for below in index._and_all_below()]
            elif level == "+":
                reached = [below for index in reached for below in index._below.values()]
            else:
                reached = [i._below[k] for i in reached for k in (level, "+") if k in i._below]
            reached = list(dict.fromkeys(reached))
            passed += reached
        reached += (index._below["#"] for index in passed if "#" in index._below)
        return list(dict.fromkeys(owner for index in reached for owner in index._owners))

    def _and_all_below(self) -> Iterator["FilterIndex[T]"]:
        yield self
        for below in self._below.values():
            yield from below._and_all_below()
