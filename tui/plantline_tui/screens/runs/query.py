"""The filter of the Runs screen, as typed: `status=failed since=1h part A7`."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

from plantline_engine.model.calls import RunFilter
from plantline_engine.model.errors import BadInput, hint
from plantline_engine.model.records import RUN_STATUSES
from plantline_engine.model.units import parse_moment, parse_zone
from plantline_tui.shell.terms import read_terms, write_terms


class Order(NamedTuple):
    by: Literal["started", "ended", "duration"]
    descending: bool
    about: str


ORDERS = {
    "newest": Order("started", True, "started last"),
    "oldest": Order("started", False, "started first"),
    "ended": Order("ended", True, "ended last"),
    "ended-first": Order("ended", False, "ended first"),
    "slowest": Order("duration", True, "took longest"),
    "quickest": Order("duration", False, "took least"),
}
STATUSES: dict[str, tuple[str, ...]] = {
    **{status: (status,) for status in RUN_STATUSES},
    "errors": ("failed", "completed_with_errors"),
}
RANGES = {"15m": "15 minutes", "1h": "hour", "24h": "24 hours", "7d": "7 days", "30d": "30 days"}
KINDS = ("silent", "dead-letter", "real")
_LONGEST_SEARCH = 300
_KEYS = ("status", "pipeline", "since", "until", "zone", "id", "is", "sort")

COMPLETIONS = [
    *(f"status={status}" for status in STATUSES),
    *(f"{end}={span}" for end in ("since", "until") for span in RANGES),
    *(f"is={kind}" for kind in KINDS),
    *(f"sort={order}" for order in ORDERS),
    "id=",
    "zone=UTC",
]


@dataclass(frozen=True)
class Query:
    terms: dict[str, str] = field(default_factory=dict)
    words: tuple[str, ...] = ()

    @classmethod
    def read(cls, text: str) -> Self:
        terms, words = read_terms(text)
        for key in terms.keys() - _KEYS:
            search = f'to search the data for it, write "{key}={terms[key]}" in quotes'
            raise BadInput(f"no filter '{key}'{hint(key, _KEYS)} ({search})")
        query = cls(terms, tuple(words))
        if len(" ".join(words)) > _LONGEST_SEARCH:
            raise BadInput(f"a search takes at most {_LONGEST_SEARCH} characters")
        query.filter()
        query.chosen("sort", ORDERS)
        return query

    def __str__(self) -> str:
        return write_terms(self.terms, self.words)

    def but(self, **terms: str) -> "Query":
        """An empty value removes its term."""
        changed = {key: value.strip() for key, value in (self.terms | terms).items()}
        return Query.read(write_terms(changed, self.words))

    def chosen(self, key: str, known: Collection[str]) -> list[str]:
        values = [one for one in self.terms.get(key, "").lower().split(",") if one]
        for value in set(values).difference(known):
            raise BadInput(f"unknown {key}={value}{hint(value, known)}")
        return values

    @property
    def order(self) -> Order:
        return ORDERS[(self.chosen("sort", ORDERS) or ["newest"])[0]]

    @property
    def zone(self) -> ZoneInfo | None:
        return parse_zone(self.terms["zone"]) if "zone" in self.terms else None

    def filter(self) -> RunFilter:
        """As of now: `since=1h` moves with the clock."""
        try:
            zone = self.zone
            since, until = (
                parse_moment(self.terms[end], zone) if end in self.terms else None
                for end in ("since", "until")
            )
        except ValueError as error:
            raise BadInput(str(error)) from None
        if since and until and since > until:
            raise BadInput("'since' is later than 'until'; swap them")
        if not re.fullmatch("[0-9a-fA-F]{0,16}", run_id := self.terms.get("id", "")):
            raise BadInput(f"'{run_id}' is not the start of a run's id, such as 9f2c41d0")
        statuses = {one for name in self.chosen("status", STATUSES) for one in STATUSES[name]}
        kinds = self.chosen("is", KINDS)
        return RunFilter(
            pipeline=self.terms.get("pipeline"),
            statuses=tuple(status for status in RUN_STATUSES if status in statuses),
            since=since,
            until=until,
            id=run_id,
            search=" ".join(self.words),
            silent="silent" in kinds,
            dead_letters="dead-letter" in kinds,
            real_failures="real" in kinds,
        )
