"""Measure typemerge side by side with lld, and print the figures and the targets as Markdown.

    python bench/run.py [SCENARIO...] [--scale N] [--runs N]

The corpus is built first if it is missing. "lld" is the faster of /debug:ghash and /debug:noghash in the same run.
The exit status is 1 if a scenario could not be measured; a missed target is only reported.
"""

from __future__ import annotations

import argparse
import math
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import corpus
from lab import Lab
from scenarios import GROUPS, Row, Rows

from typemerge import TypemergeError
from typemerge._cli.bench_tables import Block, Table, as_markdown, medians_table, with_interval
from typemerge._tools.bench.baseline import describe_machine
from typemerge._tools.bench.estimates import Estimate
from typemerge._tools.bench.measure import alternate

NAMES = {scenario: scenario.__name__.replace("_", "-") for group in GROUPS for scenario in group.scenarios}


def measure(lab: Lab, scenarios: Mapping[str, Rows], runs: int) -> tuple[list[Block], bool]:
    """The report of one group, and whether all of it could be measured."""
    needs, failures = {}, {}
    for name, scenario in scenarios.items():
        print(f"preparing {name}", file=sys.stderr)
        lab.asked_for = []
        try:
            next(scenario)
            needs[name] = lab.asked_for
        except TypemergeError as error:
            failures[name] = str(error)
    commands = list(dict.fromkeys(command for needed in needs.values() for command in needed))
    if commands:
        alternate(commands, runs, on_progress=lambda _, done, total: print(f"round {done + 1}", file=sys.stderr))
    rows = []
    for name, needed in needs.items():
        try:
            if failure := next((command.failure for command in needed if command.failure), None):
                raise TypemergeError(failure)
            rows += ([name, *cells(row)] for row in scenarios[name] if row)
        except TypemergeError as error:
            failures[name] = str(error)
    blocks: list[Block] = [Table([["scenario", "", "measured", "target", ""], *rows], "<<>><")] if rows else []
    if ran := {command.series.command: command.series for command in commands if not command.failure}:
        blocks.append(medians_table(ran))
    blocks += (f"{name}: run {n} is rejected: {why}" for name, series in ran.items() for n, why in series.rejected)
    # Such as a type server that lld did not find, or a drop-in that fell back: the time would be of other work.
    for command in commands:
        if said := [line for line in command.output.splitlines() if "warning: " in line or "note: " in line]:
            blocks.append(f"{command.series.command} said: {said[0][:300]}")
    return [*blocks, *(f"{name} could not be measured: {why}" for name, why in failures.items())], not failures


def cells(row: Row) -> list[str]:
    figure = row.figure if isinstance(row.figure, Estimate) else Estimate(row.figure, None, None)
    bounds = [
        f"at {end} {bound:.3g}" for end, bound in (("least", row.least), ("most", row.most)) if math.isfinite(bound)
    ]
    outcome = "met" if row.least <= figure.value <= row.most else "missed"
    return [
        row.what,
        with_interval(figure, digits=3 if figure.value < 1 else 2),
        ", ".join(bounds),
        outcome if bounds else "",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help=f"{', '.join(NAMES.values())} (default: all)")
    parser.add_argument("--scale", type=int, default=10, help="copies of the program (default: 10, as the targets are)")
    parser.add_argument("--runs", type=int, default=3, help="of each command; 6 give intervals (default: 3)")
    parser.add_argument("--dir", type=Path, default=corpus.USUAL_ROOT, help="where the corpus is kept")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES.values()):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    if min(options.scale, options.runs) < 1:
        parser.error("--scale and --runs must be at least 1")
    root = options.dir.resolve()
    corpus.build(root, (1, options.scale))
    print(as_markdown([", ".join(f"{key}: {value}" for key, value in describe_machine().items())]))
    complete = True
    for group in GROUPS:
        if chosen := [scenario for scenario in group.scenarios if NAMES[scenario] in (options.names or NAMES.values())]:
            with tempfile.TemporaryDirectory(prefix="typemerge-bench-") as scratch:
                lab = Lab(root, options.scale, Path(scratch))
                started = {NAMES[scenario]: scenario(lab) for scenario in chosen}
                blocks, measured = measure(lab, started, options.runs * group.more_runs)
            print(as_markdown(blocks), flush=True)
            complete &= measured
    return 0 if complete else 1


if __name__ == "__main__":
    sys.exit(main())
