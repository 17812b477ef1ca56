"""Output for people and scripts: warnings, the progress bar, tables and JSON."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence

from typemerge._base.spans import Span, Total
from typemerge._base.text import printable
from typemerge._cli.process import report

_PATIENCE = 0.5  # Seconds before a bar appears, so that quick runs stay silent.
_REDRAW = 0.1
_BAR_WIDTH = 30


class Console:
    """Standard error while a job runs. Its methods are the job's `on_warning` and `on_progress`."""

    def __init__(self) -> None:
        self._next_draw = time.monotonic() + _PATIENCE if sys.stderr.isatty() else float("inf")
        self._drawn = 0
        self._lock = threading.Lock()

    def __enter__(self) -> "Console":
        return self

    def __exit__(self, *exception: object) -> None:
        self._draw("")

    def warn(self, message: str) -> None:
        with self._lock:
            self._draw("")
            report("warning", message)

    def progress(self, phase: str, done: int, total: int) -> None:
        if (now := time.monotonic()) >= self._next_draw:
            self._next_draw = now + _REDRAW
            with self._lock:
                self._draw(f"{phase} [{'#' * (_BAR_WIDTH * done // total):{_BAR_WIDTH}}] {done:,}/{total:,}")

    def _draw(self, line: str) -> None:
        if line or self._drawn:
            print(f"\r{line:{self._drawn}}\r", end="", file=sys.stderr, flush=True)
            self._drawn = len(line)


def print_table(rows: Iterable[Sequence[object]], align: str) -> None:
    """`align` has a "<" or ">" for each column. Integers get thousands separators."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)).rstrip())


def print_phases(phases: Iterable[Total]) -> None:
    """Phases show the time on the clock, and their steps the time of all threads together."""
    rows = [("phase", "wall ms", "thread ms")]
    for phase in phases:
        *parents, name = phase["name"].split("/")
        rows.append(("  " * len(parents) + name, _milliseconds(phase["wall_ns"]), _milliseconds(phase["thread_ns"])))
    print_table(rows, "<>>")


def print_slowest(spans: Iterable[Span]) -> None:
    totals: Counter[str] = Counter()
    for span in spans:
        if span.input is not None:
            totals[span.input] += span.duration_ns
    print()
    print_table([("slowest inputs", "thread ms"), *((n, _milliseconds(ns)) for n, ns in totals.most_common(10))], "<>")


def _milliseconds(ns: int | None) -> str:
    return "" if ns is None else f"{ns / 1e6:,.1f}"
