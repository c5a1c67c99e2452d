"""Topics and their filters, with MQTT's rules: `+` is one level, and `#` is all the rest."""

import re
from itertools import zip_longest

_FORBIDDEN = re.compile("[\0-\x1f\x7f-\x9f\ufdd0-\ufdef\ufffe\uffff]")
_LONGEST = 65535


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
