"""What scenarios make their rows from.

A scenario asks the lab for its commands and yields once. When they have run, it goes on to yield its rows.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from typemerge import TypemergeError
from typemerge._tools.bench.estimates import Estimate
from typemerge._tools.bench.measure import Command

WALL, CPU, MEMORY = "wall_ns", "cpu_ns", "peak_bytes"


class Row(NamedTuple):
    what: str
    figure: Estimate | float


Rows = Iterator[Row | None]


def median(command: Command, measure: str = WALL) -> float:
    if estimate := command.series.median(measure):
        return estimate.value
    raise TypemergeError(f"{command.series.command}: no usable run")


def ratio(one: Command, other: Command, measure: str = WALL) -> Estimate | float:
    paired = len(one.series.runs) == len(other.series.runs) and one.series.ratio(other.series, measure)
    return paired or median(one, measure) / median(other, measure)


def faster(commands: Sequence[Command]) -> Command:
    return min(commands, key=median)


def pdb_time(modes: Sequence[Command], bare: Command) -> float:
    """What debug info adds to lld's time, in its faster mode."""
    return median(faster(modes)) - median(bare)


def printed(command: Command, pattern: str) -> float:
    """A figure that the command's last run printed."""
    if match := re.search(pattern, command.output):
        return float(match[1].replace(",", ""))
    raise TypemergeError(f"{command.series.command}: printed nothing like {pattern}")
