"""Timing. Phases and the steps taken for each input are recorded as spans; every report is computed from them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias, TypedDict

from typemerge._base.text import printable

TRACE_OPENING = '{"traceEvents":['
_TRACE_VERSION = 1
# Input number, step number, start, end, worker. Workers record nothing else, so that timing can always be on.
StepTime: TypeAlias = tuple[int, int, int, int, int]


class Span(NamedTuple):
    """A stretch of work. Times are nanoseconds since the job began."""

    name: str
    start_ns: int
    end_ns: int
    thread: int  # 0 is the caller's.
    parent: int | None  # A position in the same list of spans.
    input: str | None  # The input that the step worked on; None for a phase.

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns


class Total(TypedDict):
    """A row of the phase table."""

    name: str  # With the names of the phases that it is part of: "link/merge types/objects".
    wall_ns: int | None  # None for a step, which runs on several threads at once.
    thread_ns: int | None  # The sum over all inputs; None for a phase.


class Timeline:
    """Collects the spans of one job. Phases open and close on the job's own thread."""

    def __init__(self) -> None:
        self._origin = time.perf_counter_ns()
        self._stopped_at = 0
        self._phases: list[Span] = []
        self._open: list[int] = []
        self._steps: list[tuple[int | None, Sequence[str], Sequence[str], list[StepTime]]] = []

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        start = self._now()
        self._phases.append(Span(name, start, start, 0, self._parent(), None))
        self._open.append(len(self._phases) - 1)
        try:
            yield
        finally:
            position = self._open.pop()
            self._phases[position] = self._phases[position]._replace(end_ns=self._now())

    def stop(self) -> None:
        """End the open phases now, so that a trace that is written now is the whole of it."""
        self._stopped_at = self._now()

    def step_log(self, inputs: Sequence[str], steps: Sequence[str]) -> list[StepTime]:
        """A list for workers to append to, whose entries become children of the open phase."""
        log: list[StepTime] = []
        self._steps.append((self._parent(), inputs, steps, log))
        return log

    def totals(self) -> list[Total]:
        """Each phase, followed by the sums of its steps."""
        rows: list[Total] = []
        paths: dict[int | None, str] = {None: ""}
        for position, phase in enumerate(self._phases_so_far()):
            path = paths[position] = f"{paths[phase.parent]}/{phase.name}".lstrip("/")
            rows.append(Total(name=path, wall_ns=phase.duration_ns, thread_ns=None))
            for parent, _, steps, log in self._steps:
                if parent == position:
                    sums = dict.fromkeys(steps, 0)
                    for _, step, start, end, _ in log:
                        sums[steps[step]] += end - start
                    rows += (Total(name=f"{path}/{key}", wall_ns=None, thread_ns=ns) for key, ns in sums.items() if ns)
        return rows

    def spans(self) -> list[Span]:
        """The phases, then the steps with their names joined on."""
        origin = self._origin
        return self._phases_so_far() + [
            Span(steps[step], start - origin, end - origin, worker, parent, inputs[number])
            for parent, inputs, steps, log in self._steps
            for number, step, start, end, worker in log
        ]

    def _phases_so_far(self) -> list[Span]:
        """A report that is itself an output is made while the job's phases are open. They end now."""
        now = self._now()
        return [span._replace(end_ns=now) if at in self._open else span for at, span in enumerate(self._phases)]

    def _now(self) -> int:
        return self._stopped_at or time.perf_counter_ns() - self._origin

    def _parent(self) -> int | None:
        return self._open[-1] if self._open else None


def chrome_trace(spans: Sequence[Span]) -> bytes:
    """Chrome trace JSON, which Perfetto and speedscope open.

    Each span is a complete event. `args` holds its position, its parent's, and its input.
    Both ends are cut to whole microseconds: with fractions, rounding would let a span overlap the next.
    """
    import json  # Only a link that writes a trace pays for it.

    events = [
        {"name": printable(name), "ph": "X", "pid": 1, "tid": thread, "ts": start // 1000}
        | {"dur": end // 1000 - start // 1000, "args": {"id": at, "parent": parent, "detail": printable(source or "")}}
        for at, (name, start, end, thread, parent, source) in enumerate(spans)
    ]
    names = [("process_name", 0, "typemerge")]
    names += (("thread_name", n, f"worker {n}" if n else "main") for n in sorted({span.thread for span in spans}))
    events += ({"name": kind, "ph": "M", "pid": 1, "tid": n, "args": {"name": name}} for kind, n, name in names)
    return json.dumps({"traceEvents": events, "version": _TRACE_VERSION}, separators=(",", ":")).encode() + b"\n"
