"""The replay in bench/, on schedules that can be worked out by hand and on the trace of a real link."""

import json
import runpy
import sys
from pathlib import Path

import pytest

import typemerge

from support.tools import FIXTURES, ROOT, need, run

BENCH = ROOT / "bench"
replay = runpy.run_path(str(BENCH / "replay.py"))
Phase, Step, read_trace = (replay[name] for name in ("Phase", "Step", "read_trace"))
OBJECTS = sorted(FIXTURES.glob("*.obj"))


def phase(*tasks, ahead=0):
    return Phase("test", [[Step(length) for length in task] for task in tasks], ahead)


@pytest.mark.parametrize(
    ("tasks", "times", "critical_path"),
    [
        ([[10]] * 8, {1: 80, 2: 40, 8: 10, 64: 10}, 10),
        ([[0, 10]] * 8, {1: 80, 8: 80}, 80),
        ([[10, 1, 5]] * 4, {1: 64, 4: 19}, 19),
        # The second task's ordered step waits for the first task's, and the third has none.
        ([[30, 1], [1, 1, 20], [2]], {1: 55, 3: 52}, 52),
    ],
)
def test_free_steps_spread_and_ordered_ones_queue(tasks, times, critical_path):
    assert {workers: phase(*tasks).replay(workers) for workers in times} == times
    assert phase(*tasks).critical_path() == critical_path


def test_time_under_the_gil_is_serial():
    assert Phase("test", [[Step(10, under_gil=4)]] * 8).replay(8) == 8 * 4 + 6


def test_only_so_many_tasks_run_ahead_of_a_slow_one():
    tasks = [[100, 0], *[[5, 0]] * 17]
    assert (phase(*tasks).replay(2), phase(*tasks, ahead=20).replay(2)) == (125, 100)


def test_one_worker_takes_as_long_as_the_traced_link():
    typemerge.link(OBJECTS, "out.pdb", jobs=1, time_trace="trace.json")
    link = read_trace(Path("trace.json"), outside_us=1000)
    assert link.time(1) == 1000 + json.loads(Path("trace.json").read_text())["traceEvents"][0]["dur"]
    assert len(next(phase for phase in link.phases if phase.name == "objects").tasks) == len(OBJECTS)
    assert link.serial < link.time(64) < link.time(1)


@pytest.mark.skipif(sys.platform != "linux", reason="the scripts in bench/ are for Linux")
def test_the_probe_marks_steps_and_phases():
    run(need("cc"), "-shared", "-fPIC", BENCH / "gil_sampler.c", "-o", "sampler.so")
    run(sys.executable, BENCH / "probe.py", "./sampler.so", "trace.json", *OBJECTS, "-o", "out.pdb")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert all(0 <= event["args"]["gil"] <= 1 for event in events if event["args"].get("detail"))
    # Inputs this small stay on one thread.
    assert [event["args"]["threaded"] for event in events if event["name"] == "objects"] == [False]
    assert read_trace(Path("trace.json")).figures()["predicted speed-up with 64 workers"] == 1
