"""Measure contenders in turn, round after round, and print the outcome as Markdown."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.harness.servers import HarnessError

PLANTLINE = "Plantline"


@dataclass(frozen=True)
class Options:
    """The command line. Where a value is None, each benchmark has a default of its own."""

    rounds: int = 3
    count: int | None = None
    seconds: int | None = None
    only: str = ""


@dataclass(frozen=True)
class Round:
    """One contender's turn, by label. Faults are added up, since a median would hide one."""

    figures: Mapping[str, float]
    faults: Mapping[str, int] = field(default_factory=dict)


def compare(contenders: Mapping[str, Callable[[Path], Round]], options: Options) -> bool:
    """Give each contender an empty folder for each round. False if PLANTLINE had a fault."""
    rounds: dict[str, list[Round]] = {
        name: [] for name in contenders if options.only.lower() in name.lower()
    }
    if not rounds:
        raise HarnessError(f"--only {options.only} matches none of: {', '.join(contenders)}")
    # Interleaved, so that a busy spell on the machine falls on all of them.
    for number in range(1, options.rounds + 1):
        for name, results in rounds.items():
            print(f"Round {number} of {options.rounds}: {name}", file=sys.stderr)
            # /tmp is often memory, where a commit would cost nothing.
            with TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
                results.append(contenders[name](Path(folder)))
    _print_figures(rounds)
    if PLANTLINE in rounds and len(rounds) > 1:
        _print_ratios(rounds)
    return not any(any(each.faults.values()) for each in rounds.get(PLANTLINE, []))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first row is the heading."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")


def _print_figures(rounds: Mapping[str, list[Round]]) -> None:
    first = next(iter(rounds.values()))[0]
    figures = [
        [label, *(_spread([each.figures[label] for each in own]) for own in rounds.values())]
        for label in first.figures
    ]
    faults = [
        [
            f"{label}, in all",
            *(f"{sum(each.faults[label] for each in own):,}" for own in rounds.values()),
        ]
        for label in first.faults
    ]
    print_table([["Median (range)", *rounds], *figures, *faults])


def _print_ratios(rounds: Mapping[str, list[Round]]) -> None:
    def ratio(label: str, peer: str) -> str:
        ours, theirs = (
            median(each.figures[label] for each in rounds[name]) for name in (PLANTLINE, peer)
        )
        return f"{ours / theirs:.2f}x" if theirs else "-"

    peers = [name for name in rounds if name != PLANTLINE]
    labels = rounds[PLANTLINE][0].figures
    rows = [[label, *(ratio(label, peer) for peer in peers)] for label in labels]
    print_table([[f"{PLANTLINE} divided by", *peers], *rows])


def _spread(values: Sequence[float]) -> str:
    middle, low, high = (
        f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        for value in (median(values), min(values), max(values))
    )
    return middle if low == high else f"{middle} ({low} to {high})"
