"""What browsing and watching find, in words, for the command and for the console."""

import msgspec

from plantline_engine.model.commissioning import Branch, Sighting
from plantline_engine.model.values import Json


def compact(value: Json) -> str:
    return msgspec.json.encode(value).decode()


def access(branch: Branch) -> str | None:
    return {True: "read, write", False: "read", None: None}[branch.writable]


def moment(sighting: Sighting) -> str:
    return f"{sighting.at.astimezone():%H:%M:%S.%f}"[:-3]


def remarks(sighting: Sighting) -> str:
    """The unit, and whatever is out of the ordinary."""
    about = sighting.about
    words = [
        about.get("unit"),
        about.get("quality") != "Good" and about.get("quality"),
        about.get("retained") and "retained",
        about.get("wire", sighting.source) != sighting.source and f"at {about['wire']}",
    ]
    return "  ".join(word for word in words if word)


def decodings(sighting: Sighting) -> list[str]:
    """A register's raw words, and a line for each byte order."""
    if "words" not in sighting.about:
        return []
    lines = ["words " + " ".join(sighting.about["words"])]
    for order, values in sighting.about["decodings"].items():
        cells = (f"{datatype} {compact(value):<15}" for datatype, value in values.items())
        lines.append(f"{order}  {' '.join(cells)}".rstrip())
    return lines
