"""The scenarios about threads: what is measured on this machine's cores, and what is predicted for more."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from figures import CPU, MEMORY, Row, Rows, ratio
from lab import Lab, listing, objects, once
from replay import read_trace

from typemerge._base.pipeline import worker_count
from typemerge._tools.bench.series import OUTSIDE

HERE = Path(__file__).parent


def jobs(count: int) -> list[str]:
    """No flag where it is the default, so that the runs are shared with other scenarios."""
    return [] if count == worker_count(None) else [f"-j{count}"]


def many_threads(lab: Lab) -> Rows:
    pairs = {
        "with --image": [lab.link_image(lab.full, *jobs(count)) for count in (64, 2)],
        "types only": [lab.link(lab.types, *jobs(count)) for count in (64, 2)],
    }
    yield None
    for name, (many, two) in pairs.items():
        yield Row(f"{name}: -j 64 takes times the CPU time of -j 2", ratio(many, two, CPU))
        yield Row(f"{name}: -j 64 takes times the peak memory of -j 2", ratio(many, two, MEMORY))
        yield Row(f"{name}: MB at the peak with -j 64, at most", max(many.series.values(MEMORY)) / 1e6)


def replay_types(lab: Lab) -> Rows:
    yield from _replay(lab, lab.types, [], lambda: None)


def replay_image(lab: Lab) -> Rows:
    yield from _replay(lab, lab.full, *lab.image_of(lab.full))


def _replay(lab: Lab, inputs: Path, flags: Sequence[object], before: Callable[[], object]) -> Rows:
    one, two = (lab.link(inputs, *flags, *jobs(count), before=before) for count in (1, 2))
    traces = _probe(lab, inputs, flags, before)
    yield None
    figures = [read_trace(path, one.series.own_times()[OUTSIDE].value / 1000).figures() for path in traces()]
    yield from (Row(name, statistics.median(each[name] for each in figures)) for name in figures[0])
    yield Row("measured speed-up with -j 2", ratio(one, two))
    yield Row("CPU time of -j 2 over that of -j 1, which the replay takes to be 1", ratio(two, one, CPU))


def _probe(lab: Lab, inputs: Path, flags: Sequence[object], before: Callable[[], object]) -> Callable[[], list[Path]]:
    """Enter the command that takes the traces. The result lists them, and the last stays in `lab.kept`."""
    sampler, trace = lab.scratch / "gil_sampler.so", lab.kept / f"{inputs.name}-trace.json"
    once("cc", "-O2", "-shared", "-fPIC", HERE / "gil_sampler.c", "-o", sampler)
    earlier: list[Path] = []

    def prepare() -> None:
        if probe.series.runs:
            earlier.append(lab.scratch / f"trace-{len(earlier)}.json")
            earlier[-1].write_bytes(trace.read_bytes())
        before()

    words = [sys.executable, HERE / "probe.py", sampler, trace, listing(inputs), "-o", lab.out / "a.pdb", *flags]
    probe = lab.command(f"typemerge link on one thread, sampled, {inputs.name}", words, objects(inputs), prepare)
    return lambda: [*earlier, trace]
