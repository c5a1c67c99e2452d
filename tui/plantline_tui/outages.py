"""A buffer's state in one line, the same in the console and in `plantline buffers`."""

from datetime import UTC, datetime, timedelta

from plantline_engine.model.status import BufferStatus
from plantline_engine.model.units import format_duration


def outage_line(buffer: BufferStatus, separator: str = " · ") -> str:
    """Like `down 14m · 0 lost · 50,412 waiting · safe until 09:40 · drains in 6m`."""
    now = datetime.now(UTC)
    if buffer.state == "idle" and not buffer.refused:
        return "empty"
    parts = [buffer.state + (f" {_rough(now - buffer.since)}" if buffer.since else "")]
    parts += [f"{buffer.lost:,} lost", f"{buffer.waiting:,} waiting"]
    if buffer.refused:
        parts.append(f"{buffer.refused:,} refused" + ", releasing" * buffer.releasing)
    if buffer.waiting_bytes >= buffer.max_bytes:
        parts.append("full")
    elif buffer.safe_until and (left := buffer.safe_until - now) > timedelta(hours=20):
        parts.append(f"safe for {_rough(left)}")
    elif buffer.safe_until:
        parts.append(f"safe until {buffer.safe_until.astimezone():%H:%M}")
    if buffer.drains_in and buffer.drains_in >= 1:
        parts.append(f"drains in {_rough(timedelta(seconds=buffer.drains_in))}")
    return separator.join(parts)


def _rough(span: timedelta) -> str:
    seconds = max(span.total_seconds(), 1)
    return format_duration(round(seconds / 60) * 60 if seconds > 120 else round(seconds))
