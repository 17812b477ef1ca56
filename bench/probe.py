"""Run `typemerge link` on one thread, and add to its trace what replay.py cannot learn from a plain one.

    python bench/probe.py SAMPLER TRACE ARGUMENT...

SAMPLER is gil_sampler.c as a shared library. Each step gets the share of the samples, in steps of its name and phase,
that found the GIL held. Each phase gets whether it would have used threads, and how many tasks it may run ahead.
"""

from __future__ import annotations

import ctypes
import inspect
import json
import os
import statistics
import sys
from bisect import bisect_left
from collections import defaultdict
from pathlib import Path
from time import perf_counter_ns

from typemerge._base import session, spans
from typemerge._cli.main import main

INTERVAL_US = 500


def run_probed(sampler: ctypes.CDLL, words: list[str]) -> tuple[int, list[dict]]:
    """Return the time from which the trace counts, and the plan of each run of tasks."""
    origins, plans = [], []
    start_timeline, run_tasks = spans.Timeline.__init__, session.run_tasks

    def noting_origin(timeline: spans.Timeline) -> None:
        start_timeline(timeline)
        origins.append(perf_counter_ns())

    def on_one_thread(*arguments: object, **keywords: object) -> None:
        call = inspect.signature(run_tasks).bind(*arguments, **keywords).arguments
        plans.append({"threaded": call["jobs"] > 1, "ahead": call.get("ahead", 0)})
        run_tasks(**call | {"jobs": 1})

    spans.Timeline.__init__, session.run_tasks = noting_origin, on_one_thread
    sampler.sample_every(INTERVAL_US)
    status = main(words)
    sampler.sample_every(0)
    if status:
        sys.exit(status)
    return origins[0], plans


def probe(library: str, trace: Path, arguments: list[str]) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The timer's signal must have no other thread to go to.
    sampler = ctypes.CDLL(library)
    origin, plans = run_probed(sampler, ["link", *arguments, "--jobs=2", f"--time-trace={trace}"])
    samples = (ctypes.c_int64 * (2 * ctypes.c_int.in_dll(sampler, "sample_count").value)).in_dll(sampler, "samples")
    times, held = [(ns - origin) / 1000 for ns in samples[::2]], samples[1::2]

    content = json.loads(trace.read_bytes())
    events = [event for event in content["traceEvents"] if event["ph"] == "X"]
    steps = [event for event in events if event["args"]["detail"]]
    found = defaultdict(list)
    for step in steps:
        within = slice(bisect_left(times, step["ts"]), bisect_left(times, step["ts"] + step["dur"]))
        found[step["args"]["parent"], step["name"]] += held[within]
    shares = {kind: statistics.fmean(each or [1]) for kind, each in found.items()}  # Too short to sample is Python.
    for step in steps:
        step["args"]["gil"] = shares[step["args"]["parent"], step["name"]]
    with_steps = {parent for parent, _ in found}
    phases = [event for event in events if event["args"]["id"] in with_steps]
    for phase, plan in zip(phases, plans, strict=True):
        phase["args"] |= plan
    trace.write_text(json.dumps(content))


if __name__ == "__main__":
    probe(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
