"""How failures are retried and how outputs deliver."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from plantline_engine.model.errors import hint
from plantline_engine.model.fields import Duration, Settings, Size, between, fault
from plantline_engine.model.values import Json

OnError = Literal["stop", "continue"]
Preset = Literal["ordered", "telemetry", "commands", "direct"]
Timeout = Annotated[Duration, between("1ms", "24h")]


class RunRetry(Settings):
    attempts: int = Field(default=3, ge=1, le=1000)
    """Tries in all, the first included."""
    delay: Annotated[Duration, between("0ms", "24h")] = 1
    """The pause before the second try."""
    backoff: float = Field(default=2, ge=1, le=10)
    """Each pause is this many times the one before."""
    max_delay: Annotated[Duration, between("0ms", "24h")] | None = None
    """The longest pause: one minute, or `delay` if that is longer, unless set."""

    @model_validator(mode="after")
    def _delay_fits(self) -> Self:
        if self.max_delay is not None and self.max_delay < self.delay:
            raise fault("must not be shorter than delay", "max_delay")
        return self

    def pause(self, failures: int) -> float:
        longest = max(60, self.delay) if self.max_delay is None else self.max_delay
        return min(self.delay * self.backoff ** min(failures - 1, 100), longest)


class Retry(RunRetry):
    on_timeout: bool = True
    """Whether a try that timed out is retried too."""
    on_fail: bool = True
    """Whether a try that failed is retried."""


class NodeDefaults(Settings):
    timeout: Annotated[Duration, between("1ms", "1h")] | None = None
    """The longest that one try of a node may take."""
    retry: Retry | None = None
    """How a failed node is tried again."""
    on_error: OnError = "stop"
    """Whether the run stops or continues when a node has failed for good."""


_PRESETS: dict[str, dict[str, Json]] = {
    "ordered": {},
    "telemetry": {"order": "any"},
    "commands": {"expiry": 30, "confirm": True},
    "direct": {},
}


class Delivery(Settings):
    """A preset's name, or settings that start from one."""

    preset: Preset = "ordered"
    """What the other settings start from."""
    order: Literal["in_order", "any"] = "in_order"
    """In order, a refused message holds those behind it until someone decides."""
    expiry: Annotated[Duration, between("10ms", "365d")] | None = None
    """A message older than this is not sent."""
    confirm: bool = False
    """The run waits for the confirmation, and nothing is ever sent twice."""
    max_bytes: Size = Field(default=2**30, ge=1024)
    """The most that this output's buffer holds."""
    overflow: Literal["hold", "drop_oldest", "drop_newest"] = "hold"
    """When the buffer is full: hold the pipeline back, or drop and count."""
    rate: float | None = Field(default=None, ge=0.01)
    """The most messages to send each second."""

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: Json) -> Json:
        if not isinstance(given, dict):
            given = {"preset": given}
        preset = str(given.get("preset", "ordered"))
        if preset not in _PRESETS:
            raise fault(f"unknown preset '{preset}'{hint(preset, _PRESETS)}")
        if preset == "direct" and len(given) > 1:
            raise fault("direct delivery has no buffer, so it takes no other settings")
        return _PRESETS[preset] | given
