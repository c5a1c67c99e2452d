"""A tag: where a value lives in a controller, and what its raw number means."""

import math
from functools import cached_property
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from plantline_engine.connectors.plc.datatypes import fit, shown
from plantline_engine.sdk import Json, Settings, fault

Reading = dict[str, Json]
"""`value` and `quality`, and whatever else the protocol tells."""

Finite = Annotated[float, Field(allow_inf_nan=False)]

GOOD = "Good"


def _not_a_unit_id(unit: str) -> str:
    if unit.isdigit():
        raise ValueError("this is a unit of measure, like bar; a Modbus device's number is unit_id")
    return unit


class Tag(Settings):
    address: str | None = None
    """Where the value is."""
    scale: Finite = 1
    """The value is the raw number times this, plus `offset`."""
    offset: Finite = 0
    """Added after scaling."""
    unit: Annotated[str, Field(max_length=50), AfterValidator(_not_a_unit_id)] | None = None
    """The unit of measure, which is passed on with each reading."""

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if not self.scale:
            raise fault("must not be 0", "scale")
        if self.address is not None:
            self.check()
        return self

    def check(self) -> None:
        """Raise a `fault` if the address and the other settings do not go together."""
        raise NotImplementedError

    @property
    def place(self) -> str:
        """The address in full, for messages."""
        return str(self.address)

    @cached_property
    def scaled(self) -> bool:
        return self.scale != 1 or self.offset != 0

    def reading(self, raw: Json, quality: str = GOOD) -> Reading:
        if self.scaled or type(raw) is list or (type(raw) is float and not math.isfinite(raw)):
            not_finite: list[float] = []
            raw = self._value(raw, not_finite)
            if not_finite and quality.startswith(GOOD):
                quality = "UncertainNotFinite" if raw else "BadNotFinite"
        if self.unit:
            return {"value": raw, "quality": quality, "unit": self.unit}
        return {"value": raw, "quality": quality}

    def _value(self, raw: Json, not_finite: list[float]) -> Json:
        if type(raw) is list:
            return [self._value(item, not_finite) for item in raw]
        if self.scaled and type(raw) in (int, float):
            if type(raw) is int and not (self.scale % 1 or self.offset % 1):
                return raw * int(self.scale) + int(self.offset)
            # Rounded, so that 2732 x 0.1 - 273.15 is 0.05 and not nearly that.
            product = raw * self.scale
            largest = max(abs(product), abs(self.offset))
            raw = product + self.offset
            if 0 < largest < math.inf:
                raw = round(raw, 14 - math.floor(math.log10(largest)))
        if type(raw) is float and not math.isfinite(raw):
            not_finite.append(raw)
            return None
        return raw

    def raw(self, value: Json, datatype: str) -> Json:
        """What to write so that the tag reads as `value`, or as the nearest step of its scale."""
        if not self.scaled:
            return fit(datatype, value)
        number = fit("float64", value)
        try:
            return fit(datatype, (number - self.offset) / self.scale, rounding=True)
        except ValueError as error:
            raise ValueError(f"{shown(value)} as a raw number: {error}") from None


class Selection:
    """The tags that one node reads. A client may keep its plan for them under this key."""

    def __init__(self, tags: dict[str, Json]) -> None:
        self.tags = tags
