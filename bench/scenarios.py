"""What is compared with what, and the targets.

A scenario asks the lab for its commands and yields once. When they have run, it goes on to yield its rows.
"""

from __future__ import annotations

import itertools
import math
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import corpus
from lab import LLD, MODES, PROJECT, Entrant, Lab, like, objects, once

from typemerge import TypemergeError
from typemerge._tools.bench.estimates import Estimate
from typemerge._tools.bench.measure import Command
from typemerge._tools.bench.series import parent_of

WALL, MEMORY = "wall_ns", "peak_bytes"


class Row(NamedTuple):
    what: str
    figure: Estimate | float
    least: float = -math.inf
    most: float = math.inf


Rows = Iterator[Row | None]


def median(command: Command, measure: str = WALL) -> float:
    if estimate := command.series.median(measure):
        return estimate.value
    raise TypemergeError(f"{command.series.command}: no usable run")


def ratio(one: Command, other: Command, measure: str = WALL) -> Estimate | float:
    return one.series.ratio(other.series, measure) or median(one, measure) / median(other, measure)


def faster(commands: Sequence[Command]) -> Command:
    return min(commands, key=median)


def printed(command: Command, pattern: str) -> float:
    """A figure that the command's last run printed."""
    if match := re.search(pattern, command.output):
        return float(match[1].replace(",", ""))
    raise TypemergeError(f"{command.series.command}: printed nothing like {pattern}")


def types(lab: Lab) -> Rows:
    ours, lld = lab.link(lab.types), lab.lld_modes(lab.types)
    yield None
    yield Row("times as fast as lld", ratio(faster(lld), ours), least=5)
    yield Row("share of lld's peak memory", ratio(ours, faster(lld), MEMORY), most=1 / 6)


def hashed(lab: Lab) -> Rows:
    inputs = lab.hashed(lab.types)
    # /debug:noghash does not read .debug$H, so its runs on the plain objects serve here too.
    ours, lld = lab.link(inputs), [lab.lld(inputs, "/debug:ghash"), lab.lld(lab.types, "/debug:noghash")]
    yield None
    yield Row("times as fast as lld, with .debug$H", ratio(faster(lld), ours), least=3)


def lld_hashing(lab: Lab) -> Rows:
    runs = [lab.lld(inputs, "/debug:ghash", "/time") for inputs in (lab.x1, lab.hashed(lab.x1))]
    yield None
    before, after = (printed(run, r"Global Type Hashing: +(\d+) ms") for run in runs)
    yield Row("fall in lld's Global Type Hashing, by its own timer", before / max(after, 1), least=4)


def cache(lab: Lab) -> Rows:
    paths = objects(lab.types)
    typical = sorted(objects(lab.x1_types), key=os.path.getsize)[len(objects(lab.x1_types)) // 2]
    edited, edits = lab.scratch / "edited.obj", itertools.count(999, -1)
    inputs = like(lab.types, lab.scratch / "one-edited", [edited if Path(p).name in typical else p for p in paths])

    def edit() -> None:
        edited.write_bytes(corpus.renamed(Path(typical).read_bytes(), next(edits)))

    cached = lab.link(inputs, "--summary", "--cache", lab.scratch / "cache", before=edit)
    cached.run()  # Fills the cache.
    cached.series.runs.clear()
    plain = lab.link(inputs, before=edit)
    yield None
    yield Row("times as fast with a warm --cache", ratio(plain, cached), least=1.3)
    yield Row("inputs hashed", printed(cached, r"([\d,]+) computed"), least=1, most=1)


def threads(lab: Lab) -> Rows:
    one, two = lab.link(lab.types, "-j1"), lab.link(lab.types, "-j2")
    yield None
    yield Row("times as fast with -j 2 as with -j 1", ratio(one, two), least=1.7)
    # The steps of a phase are by turns free and ordered, and only the free ones spread over threads.
    phases = itertools.groupby(one.series.steps().items(), lambda step: parent_of(step[0]))
    steps = [[ns.value for _, ns in phase] for _, phase in phases]
    free, ordered = (sum(sum(phase[first::2]) for phase in steps) / median(one) for first in (0, 1))
    yield Row("serial share of -j 1, %", 100 * (1 - free))
    yield Row("of the whole, in ordered steps, %", 100 * ordered)
    for cores in (2, 16, 64):
        yield Row(f"speed-up on {cores} cores by Amdahl's law", 1 / (1 - free + free / cores))


def scaling_types(lab: Lab) -> Rows:
    large, small = lab.link(lab.types), lab.link(lab.x1_types)
    yield None
    yield Row("times the time of x1-types", ratio(large, small), most=1.1 * lab.scale)


def image(lab: Lab) -> Rows:
    ours, bare, lld = lab.link_image(lab.full), lab.lld(lab.full), lab.lld_modes(lab.full)
    yield None
    added = median(faster(lld)) - median(bare)
    yield Row("share of the time that debug info adds to lld", median(ours) / max(added, 1), most=1 / 2)
    yield Row("share of lld's peak memory", ratio(ours, faster(lld), MEMORY), most=1 / 4)


def stand_in(lab: Lab, inputs: Path, *flags: str) -> Entrant:
    os.environ["TYPEMERGE_LINKER"] = str(LLD)
    script = [sys.executable, "-P", "-c", "from typemerge._cli.linker import run; run()"]
    return lab.linker("typemerge-link", script, inputs, "/debug", *flags)


def drop_in(lab: Lab) -> Rows:
    ours, lld = stand_in(lab, lab.full), lab.lld_modes(lab.full)
    yield None
    yield Row("times as fast as lld, image and PDB", ratio(faster(lld), ours), least=1.3)


def drop_in_small(lab: Lab) -> Rows:
    """Parts of x1, to show the size from which the drop-in pays."""
    parts = [like(lab.x1, lab.scratch / f"x1-first-{count}", objects(lab.x1)[:count]) for count in (2, 10, 20, 40, 81)]
    pairs = [(stand_in(lab, part, "/force"), [lab.lld(part, f"/debug:{m}", "/force") for m in MODES]) for part in parts]
    yield None
    for part, (ours, lld) in zip(parts, pairs, strict=True):
        megabytes = sum(map(os.path.getsize, objects(part))) / 1e6
        yield Row(f"{megabytes:.0f} MB of objects: times as fast as lld", ratio(faster(lld), ours))


def scaling_full(lab: Lab) -> Rows:
    large, small = lab.link_image(lab.full), lab.link_image(lab.x1)
    yield None
    yield Row("times the time of x1, with --image", ratio(large, small), most=1.1 * lab.scale)


def pack(lab: Lab) -> Rows:
    packs = {"ten packs": lab.packed(lab.full, 10), "one pack": lab.packed(lab.full, 1)}
    plain, packed = lab.lld_modes(lab.full), {name: lab.lld_modes(inputs) for name, (inputs, _) in packs.items()}
    yield None
    original = sum(map(os.path.getsize, objects(lab.full)))
    for name, (inputs, packing) in packs.items():
        yield Row(f"{name}: times as fast for lld", ratio(faster(plain), faster(packed[name])), least=1.3)
        for mode, before, after in zip(MODES, plain, packed[name], strict=True):
            yield Row(f"{name}: times as fast for /debug:{mode}", ratio(before, after), least=1)
        yield Row(f"{name}: share of lld's peak memory", ratio(faster(packed[name]), faster(plain), MEMORY))
        size = sum(map(os.path.getsize, [*objects(inputs), *inputs.rglob("*.pdb")]))
        yield Row(f"{name}: share of the bytes on disk", size / original)
        yield Row(f"{name}: seconds to pack, in one run", sum(map(median, packing)) / 1e9)


def explain(lab: Lab) -> Rows:
    link = lab.link(lab.full)
    reports = {"stats": lab.report("stats", lab.full), "odr": lab.report("odr", lab.full, statuses=(0, 1))}
    yield None
    for name, report in reports.items():
        yield Row(f"{name}: times the time of link", ratio(report, link), most=3)


def tiny(lab: Lab) -> Rows:
    sets = (lab.scratch / "tiny-loose", lab.scratch / "tiny-archive")
    corpus.build_tiny(*sets, 20_000)
    pairs = [(lab.link(inputs), lab.lld_modes(inputs)) for inputs in sets]
    yield None
    for inputs, (ours, lld) in zip(sets, pairs, strict=True):
        yield Row(f"{inputs.name}: times the time of lld", ratio(ours, faster(lld)), most=2)


def start_up(lab: Lab) -> Rows:
    inputs = like(lab.types, lab.scratch / "fixtures", sorted((PROJECT / "fixtures" / "objs").glob("*.obj")))
    ours, click = lab.link(inputs), lab.command('python -c "import click"', [sys.executable, "-c", "import click"])
    yield None
    yield Row("times the time of importing click", ratio(ours, click), most=2)


def trace(lab: Lab) -> Rows:
    traced, plain = lab.link(lab.x1_types, "--time-trace", lab.out / "trace.json"), lab.link(lab.x1_types)
    yield None
    yield Row("times the time with --time-trace", ratio(traced, plain), most=1.02)


def install(lab: Lab) -> Rows:
    source, venv = lab.scratch / "source", lab.scratch / "venv"
    shutil.copytree(PROJECT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "*.so", "*.pyd"))
    once(sys.executable, "-m", "venv", venv)
    pip = once(venv / "bin" / "python", "-I", "-m", "pip", "install", source)
    yield None
    yield Row("seconds for pip install, in one run", median(pip) / 1e9, most=120)


class Group(NamedTuple):
    """Scenarios whose commands all run in one alternation, so that they can share those of lld."""

    scenarios: Sequence[Callable[[Lab], Rows]]
    more_runs: int = 1  # A factor, for commands that are quick and differ by little.


GROUPS = (
    Group([start_up, trace], more_runs=10),
    Group([tiny]),
    Group([drop_in_small], more_runs=2),
    Group([types, hashed, lld_hashing, cache, threads, scaling_types]),
    Group([image, drop_in, scaling_full, pack, explain]),
    Group([install]),
)
