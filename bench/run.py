"""Measure typemerge side by side with lld, and print the figures as Markdown.

    python bench/run.py [SCENARIO...] [--corpus NAME]... [--runs N] [--keep DIR [--prepare-only]]

A corpus is built first if it is missing. "lld" is the faster of /debug:ghash and /debug:noghash in the same run, and
"lld's PDB time" is that less its time with no debug info. Scenarios that are named together share their runs.
The exit status is 1 if a scenario could not be measured.
"""

from __future__ import annotations

import argparse
import compileall
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import corpus
from figures import Row, Rows
from lab import Lab
from scenarios import GROUPS

import typemerge
from typemerge import TypemergeError
from typemerge._cli.bench_report import Block, Table, as_markdown, medians_table, phase_table, with_interval
from typemerge._tools.bench.baseline import describe_machine
from typemerge._tools.bench.estimates import Estimate
from typemerge._tools.bench.measure import alternate

NAMES = {scenario: scenario.__name__.replace("_", "-") for group in GROUPS for scenario in group.scenarios}
USUAL = [name for name in NAMES.values() if name not in ("link-exe", "chart")]  # Those two need Microsoft's tools.


def measure(
    lab: Lab, scenarios: Mapping[str, Rows], each_corpus: bool, options: argparse.Namespace
) -> tuple[list[Block], bool]:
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
    if options.prepare_only:
        return [f"{name} could not be prepared: {why}" for name, why in failures.items()], not failures
    commands = list(dict.fromkeys(command for needed in needs.values() for command in needed))
    if commands:
        alternate(commands, lab.runs, on_progress=lambda _, done, total: print(f"round {done + 1}", file=sys.stderr))
    rows = []
    for name, needed in needs.items():
        try:
            for command in needed:
                command.raise_failure()
            rows += ([name, *cells(row)] for row in scenarios[name] if row)
        except TypemergeError as error:
            failures[name] = str(error)
    blocks: list[Block] = [Table([["scenario", lab.full.name * each_corpus, "measured"], *rows], "<<>")] if rows else []
    if ran := {command.series.command: command.series for command in commands if not command.failure}:
        blocks.append(medians_table(ran))
    if options.phases:
        blocks += (phase_table({name: series}) for name, series in ran.items() if series.phases())
    blocks += (f"{name}: run {n} is rejected: {why}" for name, series in ran.items() for n, why in series.rejected)
    # Such as a type server that lld did not find, or a drop-in that fell back: the time would be of other work.
    speakers = defaultdict(list)
    for command in commands:
        if said := [line for line in command.output.splitlines() if "warning: " in line or "note: " in line]:
            speakers[said[0][:300]].append(command.series.command)
    blocks += (f"{'; '.join(names)} said: {line}" for line, names in speakers.items())
    return [*blocks, *(f"{name} could not be measured: {why}" for name, why in failures.items())], not failures


def cells(row: Row) -> list[str]:
    figure = row.figure if isinstance(row.figure, Estimate) else Estimate(row.figure, None, None)
    return [
        row.what,
        with_interval(figure, digits=0 if isinstance(figure.value, int) else 3 if figure.value < 1 else 2),
    ]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("names", nargs="*", metavar="SCENARIO", help=f"{', '.join(NAMES.values())} (default: those with lld)")
    add(
        "--corpus",
        type=corpus.corpus_name,
        action="append",
        metavar="NAME",
        help="z3, z3-msvc or xN (default: z3, x10)",
    )
    add("--runs", type=int, default=3, help="of each command; 6 give intervals (default: 3)")
    add("--edits", type=int, default=100, help="before many-edits is measured (default: 100)")
    add("--phases", action="store_true", help="also print the phases of each of our commands")
    add("--keep", type=Path, metavar="DIR", help="keep the images and the edits here, and use them again")
    add("--prepare-only", action="store_true", help="fill that folder, which needs no quiet machine, and stop")
    add("--dir", type=Path, default=corpus.USUAL_ROOT, help="where the corpora are kept")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES.values()):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    if min(options.edits, options.runs) < 1:
        parser.error("--edits and --runs must be at least 1")
    if options.prepare_only and not options.keep:
        parser.error("--prepare-only needs --keep")
    return options


def main() -> int:
    options = parse_options()
    root, corpora = options.dir.resolve(), options.corpus or ["z3", "x10"]
    corpus.build(root, ["x1", *corpora])
    # pip does this for any install but an editable one, which under PYTHONDONTWRITEBYTECODE would compile in every run.
    compileall.compile_dir(typemerge.__path__[0], quiet=2)
    print(as_markdown([", ".join(f"{key}: {value}" for key, value in describe_machine().items())]))
    complete = True
    for group in GROUPS:
        chosen = [scenario for scenario in group.scenarios if NAMES[scenario] in (options.names or USUAL)]
        for name in (corpora if group.each_corpus else ["x1"]) if chosen else ():
            with tempfile.TemporaryDirectory(prefix="typemerge-bench-") as scratch:
                kept = (options.keep or Path(scratch, "kept")).resolve()
                lab = Lab(root, name, Path(scratch), kept, options.runs * group.more_runs, options.edits)
                started = {NAMES[scenario]: scenario(lab) for scenario in chosen}
                blocks, measured = measure(lab, started, group.each_corpus, options)
            print(as_markdown(blocks), flush=True)
            complete &= measured
    return 0 if complete else 1


if __name__ == "__main__":
    sys.exit(main())
