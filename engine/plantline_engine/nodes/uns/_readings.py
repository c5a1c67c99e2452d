"""Between the values in a pipeline and the namespace's topics and times."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from plantline_engine.expressions import to_text
from plantline_engine.expressions.tokens import scan_template
from plantline_engine.model.topics import ANY_LEVELS
from plantline_engine.sdk import Json, NodeError, Text

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_FIRST_MILLISECONDS = 10**11  # 1973; as seconds it would be the year 5138
_YEARS = range(1000, 9000)  # the calendar's very ends mean "not set", and overflow in local time
_UNKNOWN = "\uf8ff"


def moment_of(given: Json, field: str) -> datetime:
    with suppress(TypeError, ValueError, OverflowError):
        if type(given) in (int, float):
            unit = 10**6 if given < _FIRST_MILLISECONDS else 1000
            moment = EPOCH + timedelta(microseconds=given * unit)
        else:
            moment = datetime.fromisoformat(given)
        if moment.year in _YEARS:
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    shown = "null" if given is None else f"'{to_text(given)[:40]}'"
    raise NodeError(
        f"{field} is {shown}, which is no time like 2027-01-02T03:10:00Z, "
        "nor seconds or milliseconds since 1970"
    )


def _outline(source: str, stand_in: str) -> str:
    """A text with something in place of each expression."""
    tokens = (token for token in scan_template(source) if token.kind in ("PLAIN", "END"))
    return "".join(token.text if token.kind == "PLAIN" else stand_in for token in tokens)


def checked(topic: Text, check: Callable[[str], str]) -> Text:
    """Refuse what is illegal whatever its expressions give."""
    check(_outline(topic.source, "{{...}}"))
    return topic


def pattern_of(source: str) -> str:
    """The topics that a text can give. An expression may give several levels."""
    levels = _outline(source, _UNKNOWN).split("/")
    return "/".join(ANY_LEVELS if _UNKNOWN in level else level for level in levels)
