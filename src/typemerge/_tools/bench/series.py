"""The runs of one command, and which of them can be believed."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from typemerge._base.results import plain
from typemerge._tools.bench.estimates import Estimate, median, paired_ratio

MEASURES = ("wall_ns", "cpu_ns", "peak_bytes")
OUTSIDE = "start-up and exit"

# Windows charges CPU time in whole ticks of the scheduler, so a short run may be charged a little too much.
_TICK_NS = 15_625_000


class Run(NamedTuple):
    """What one process cost. Phases and steps are named by their paths, as in `link --json`."""

    wall_ns: int
    cpu_ns: int
    peak_bytes: int
    phases: Mapping[str, int] = {}  # Time on the clock.
    steps: Mapping[str, int] = {}  # Time of all threads together.
    threads: int = 1
    warmup: bool = False

    def impossibility(self, cores: int) -> str | None:
        """Why no real process can have given these figures."""
        if self.wall_ns <= 0 or min(self.cpu_ns, self.peak_bytes, *self.phases.values(), *self.steps.values()) < 0:
            return "a figure is negative, or no time passed"
        if self.cpu_ns > (self.wall_ns + _TICK_NS) * cores:
            return "CPU time is above wall time times cores"
        if min(self.own_times().values(), default=0) < 0:
            return "phases are longer than the whole"
        if any(ns > self.phases.get(phase, 0) * self.threads for phase, ns in _sums_by_parent(self.steps).items()):
            return "steps are longer than their phase on all threads"
        return None

    def own_times(self) -> dict[str, int]:
        """Each phase less the phases within it, and the time outside them all. These add up to the wall time."""
        if not self.phases:
            return {}
        within = _sums_by_parent(self.phases)
        return {OUTSIDE: self.wall_ns - within[""]} | {name: ns - within[name] for name, ns in self.phases.items()}


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def _sums_by_parent(times: Mapping[str, int]) -> Counter[str]:
    sums: Counter[str] = Counter()
    for path, ns in times.items():
        sums[parent_of(path)] += ns
    return sums


class Series(NamedTuple):
    command: str
    cores: int
    runs: list[Run]  # All of them, in order. Those of commands that ran in alternation pair up by position.

    def counts(self, run: Run) -> bool:
        return not run.warmup and run.impossibility(self.cores) is None

    @property
    def kept(self) -> list[Run]:
        return list(filter(self.counts, self.runs))

    @property
    def rejected(self) -> list[tuple[int, str]]:
        """The number of each impossible run, counted from 1, and the reason."""
        return [(number, why) for number, run in enumerate(self.runs, 1) if (why := run.impossibility(self.cores))]

    def values(self, measure: str) -> list[int]:
        """A figure of 0 means that the system did not count it, and is left out."""
        return [value for run in self.kept if (value := getattr(run, measure))]

    def median(self, measure: str) -> Estimate | None:
        return median(values) if (values := self.values(measure)) else None

    def pairs(self, other: "Series", measure: str) -> list[tuple[int, int]]:
        both = [(a, b) for a, b in zip(self.runs, other.runs, strict=True) if self.counts(a) and other.counts(b)]
        return list(filter(all, ((getattr(a, measure), getattr(b, measure)) for a, b in both)))

    def ratio(self, other: "Series", measure: str) -> Estimate | None:
        """This command's figure over that of one that ran in alternation with it."""
        pairs = self.pairs(other, measure)
        return paired_ratio([a for a, _ in pairs], [b for _, b in pairs]) if pairs else None

    def phases(self) -> dict[str, Estimate]:
        return _medians([run.phases for run in self.kept])

    def own_times(self) -> dict[str, Estimate]:
        return _medians([run.own_times() for run in self.kept])

    def steps(self) -> dict[str, Estimate]:
        return _medians([run.steps for run in self.kept])

    def as_json(self) -> dict[str, Any]:
        return {
            "command": self.command,
            "cores": self.cores,
            "medians": plain({measure: self.median(measure) for measure in MEASURES}),
            "phases": plain(self.phases()),
            "runs": [plain(run) | {"rejected": run.impossibility(self.cores)} for run in self.runs],
        }


def _medians(runs: list[Mapping[str, int]]) -> dict[str, Estimate]:
    names = dict.fromkeys(name for run in runs for name in run)
    return {name: median([run.get(name, 0) for run in runs]) for name in names}
