"""What the values of some topics must be, and when they deserve an alert."""

from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import model_validator

from plantline_engine.model.declarations import Resource
from plantline_engine.model.fields import Duration, TopicFilters, between, fault
from plantline_engine.model.values import Json, encode

Level = Literal["normal", "warning", "critical"]

_TYPES: dict[str, tuple[type, ...]] = {
    "number": (int, float),
    "integer": (int,),
    "boolean": (bool,),
    "text": (str,),
    "object": (dict,),
    "array": (list,),
}
_ASCENDING = ("min", "critical_below", "warn_below", "warn_above", "critical_above", "max")


class Violation(NamedTuple):
    rule: Literal["type", "unit", "range", "rate"]
    message: str


class TopicSchema(Resource):
    """Rules for the namespace's topics that match a filter. The most specific filter wins.

    Faulty data is a violation. A value past a threshold is an alert. A value of the wrong type is
    never stored; after any other violation it is stored as `degraded`, unless the schema is strict.
    """

    kind = "schema"
    example = """
        topics: plant/+/+/temperature
        type: number
        unit: °C
        min: 0
        max: 120
        warn_above: 70
        critical_above: 85
        expected_every: 10s
    """

    topics: TopicFilters
    """A filter, or a list of them."""
    type: Literal["number", "integer", "boolean", "text", "object", "array"] = "number"
    """What each value must be. Null passes only with a quality that is not good."""
    unit: str | None = None
    """A publish that names another unit is a violation."""
    min: float | None = None
    """Below this the data is faulty."""
    max: float | None = None
    """Above this the data is faulty."""
    warn_below: float | None = None
    """At or below this, a warning."""
    warn_above: float | None = None
    """At or above this, a warning."""
    critical_below: float | None = None
    """At or below this, a critical alert."""
    critical_above: float | None = None
    """At or above this, a critical alert."""
    expected_every: Annotated[Duration, between("100ms", "30d")] | None = None
    """A topic that is silent for three times this long is a violation."""
    strict: bool = False
    """Any violation rejects the publish."""

    @model_validator(mode="after")
    def _limits_make_sense(self) -> Self:
        given = [name for name in _ASCENDING if getattr(self, name) is not None]
        if given and self.type not in ("number", "integer"):
            raise fault(f"only a number has limits, and the type is {self.type}", given[0])
        for lower, upper in pairwise(given):
            if getattr(self, lower) > getattr(self, upper):
                raise fault(f"must not be below {lower}", upper)
        return self

    def violation(self, value: Json, unit: str | None, good: bool) -> Violation | None:
        if value is None and not good:
            return None
        whole = type(value) is float and value.is_integer()
        if (int if whole else type(value)) not in _TYPES[self.type]:
            shown = encode(value)[:60].decode(errors="ignore")
            return Violation("type", f"{shown} is not of type {self.type}")
        if unit and self.unit and unit != self.unit:
            return Violation("unit", f"the unit is {unit}, not {self.unit}")
        if self.min is not None and value < self.min:
            return Violation("range", f"{value} is below the minimum of {self.min:g}")
        if self.max is not None and value > self.max:
            return Violation("range", f"{value} is above the maximum of {self.max:g}")
        return None

    def level(self, value: float) -> tuple[Level, str]:
        limits: tuple[tuple[Level, float | None, float | None], ...] = (
            ("critical", self.critical_below, self.critical_above),
            ("warning", self.warn_below, self.warn_above),
        )
        for level, below, above in limits:
            if above is not None and value >= above:
                return level, f"{value} is at or above {above:g}"
            if below is not None and value <= below:
                return level, f"{value} is at or below {below:g}"
        return "normal", f"{value} is back within its limits"
