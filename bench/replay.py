"""Predict a link's time on many cores, from the `--time-trace` of a run with `-j 1`.

    python bench/replay.py TRACE [--outside MS]

The steps keep their measured lengths, and are handed to workers by the rules of _base/pipeline.py. Whatever lies
outside a step is serial. So is the part of a step that holds the GIL, if the trace is from probe.py and says which
that is. Left out, and all to the link's favour: cores that share memory bandwidth or the kernel's locks, the cost of
the scheduler and of passing the GIL on, and that each thread's memo sees only a part of the inputs.
"""

from __future__ import annotations

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from typemerge._base.pipeline import _MOST_UNDER_WAY

WORKERS = (2, 8, 16, 64)


class Step(NamedTuple):
    """Times are microseconds, as in the trace."""

    length: float
    under_gil: float = 0


class Phase(NamedTuple):
    """One run of tasks. A task's steps are by turns free and ordered."""

    name: str
    tasks: Sequence[Sequence[Step]]
    ahead: int = 0

    def steps(self, first: int = 0, stride: int = 1) -> Iterator[Step]:
        return (step for task in self.tasks for step in task[first::stride])

    def critical_path(self) -> float:
        """The longest chain of steps that wait for each other: the time with any number of workers and no GIL."""
        passed = [0.0] * max(map(len, self.tasks))  # When all earlier tasks had taken this step, or had ended.
        for task in self.tasks:
            now = 0.0
            for number in range(len(passed)):
                if number < len(task):
                    now = max(now, passed[number] if number % 2 else 0) + task[number].length
                passed[number] = max(passed[number], now)
        return passed[-1]

    def replay(self, workers: int) -> float:
        workers = min(workers, len(self.tasks), _MOST_UNDER_WAY)
        window = min(max(4 * workers, self.ahead), _MOST_UNDER_WAY)
        under_way: dict[int, int] = {}  # Each task's next step, oldest task first.
        running: dict[int, float] = {}  # When each task's step ends.
        now = gil_free = 0.0
        unstarted = iter(range(len(self.tasks)))
        while True:
            while len(running) < workers:
                task = _oldest_ready(under_way, running)
                if task is None and (len(under_way) >= window or (task := next(unstarted, None)) is None):
                    break
                step = self.tasks[task][under_way.setdefault(task, 0)]
                if step.under_gil:  # It takes that part first, and in one piece.
                    gil_free = max(gil_free, now) + step.under_gil
                running[task] = (gil_free if step.under_gil else now) + step.length - step.under_gil
            if not running:
                return now
            task = min(running, key=running.__getitem__)
            now = running.pop(task)
            under_way[task] += 1
            if under_way[task] == len(self.tasks[task]):
                del under_way[task]


def _oldest_ready(under_way: dict[int, int], running: dict[int, float]) -> int | None:
    """An ordered step whose turn has come, or else a free one."""
    free, slowest = None, float("inf")
    for task, step in under_way.items():
        if task not in running:
            if step % 2 and step < slowest:
                return task
            if step % 2 == 0 and free is None:
                free = task
        slowest = min(slowest, step)
    return free


class Link(NamedTuple):
    serial: float  # All that lies outside the steps of the threaded phases.
    phases: Sequence[Phase]

    def time(self, workers: int) -> float:
        return self.serial + sum(phase.replay(workers) for phase in self.phases)

    def figures(self) -> dict[str, float]:
        whole = self.time(1)
        ordered = sum(step.length for phase in self.phases for step in phase.steps(1, 2))
        locked = sum(step.under_gil for phase in self.phases for step in phase.steps(0, 2))
        shares = {
            "serial": self.serial,
            "in ordered steps": ordered,
            "serial and ordered together": self.serial + ordered,
            "in free steps but under the GIL": locked,
            "on the critical path": self.serial + sum(phase.critical_path() for phase in self.phases),
        }
        return {f"% of one thread's time {name}": 100 * time / whole for name, time in shares.items()} | {
            f"predicted speed-up with {workers} workers": whole / self.time(workers) for workers in WORKERS
        }


def read_trace(path: Path, outside_us: float = 0) -> Link:
    """`outside_us` is the time for the process to start and to exit, which no trace holds."""
    events = {e["args"]["id"]: e for e in json.loads(path.read_bytes())["traceEvents"] if e["ph"] == "X"}
    if any(event["tid"] for event in events.values()):
        raise SystemExit(f"{path}: the trace is of several threads; take it with -j 1")
    steps = defaultdict(list)
    for event in events.values():
        if event["args"]["detail"]:
            steps[event["args"]["parent"]].append(event)
    phases = []
    for parent, in_order in steps.items():
        tasks: list[list[Step]] = []
        for event in in_order:  # On one thread, a task ends before the next begins.
            if event["name"] == in_order[0]["name"]:
                tasks.append([])
            tasks[-1].append(Step(event["dur"], event["dur"] * event["args"].get("gil", 0)))
        plan = events[parent]["args"]
        if plan.get("threaded", True):
            phases.append(Phase(events[parent]["name"], tasks, plan.get("ahead", 0)))
    whole = sum(event["dur"] for event in events.values() if event["args"]["parent"] is None)
    return Link(outside_us + whole - sum(step.length for phase in phases for step in phase.steps()), phases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--outside", type=float, default=0, metavar="MS", help="the time to start and to exit")
    options = parser.parse_args()
    link = read_trace(options.trace, 1000 * options.outside)
    for name, figure in link.figures().items():
        print(f"{figure:6.2f}  {name}")
    print(f"\n{'ms with workers:':24}", *(f"{workers:8}" for workers in (1, *WORKERS)))
    print(f"{'serial':24}", *[f"{link.serial / 1000:8.1f}"] * (1 + len(WORKERS)))
    for phase in link.phases:
        print(f"{phase.name:24}", *(f"{phase.replay(workers) / 1000:8.1f}" for workers in (1, *WORKERS)))


if __name__ == "__main__":
    main()
