"""Compares a recording with a reference, and decides whether the link has regressed.

A limit is passed only if the whole confidence interval lies within it, and broken only if the whole lies beyond.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from typemerge._tools.bench.baseline import Recording
from typemerge._tools.bench.estimates import Estimate, unpaired_ratio
from typemerge._tools.bench.series import MEASURES, Series, parent_of

Verdict: TypeAlias = Literal["pass", "regression", "inconclusive"]

# CPU time is not judged: a link that finishes sooner by using more cores has not regressed.
_JUDGED = {"wall_ns": "wall time", "peak_bytes": "peak memory"}


class Comparison(NamedTuple):
    reference: str  # In words.
    ratios: Mapping[str, Estimate | None]  # For each measure, the link's over the reference's.
    phase: str | None  # The one that grew most, if the reference has phases.
    phase_growth_ns: int


def compare_with_other(link: Series, other: Series) -> Comparison:
    ratios = {measure: link.ratio(other, measure) for measure in MEASURES}
    return Comparison("the other command", ratios, *_grown_most(link, other))


def share_reference(now: Recording, baseline: Recording) -> bool:
    return bool(now.against and baseline.against and now.against.command == baseline.against.command)


def compare_with_baseline(now: Recording, baseline: Recording) -> Comparison:
    """If both ran against one command, their ratios to it are compared, and the machine's speed cancels."""
    relative = share_reference(now, baseline)

    def samples(recording: Recording, measure: str) -> list[float]:
        if relative and recording.against:
            return [ours / theirs for ours, theirs in recording.link.pairs(recording.against, measure)]
        return list(recording.link.values(measure))

    ratios = {}
    for measure in MEASURES:
        new, old = samples(now, measure), samples(baseline, measure)
        ratios[measure] = unpaired_ratio(new, old) if new and old else None
    pace = 1.0
    if relative and (wall := ratios["wall_ns"]):
        pace = unpaired_ratio(now.link.values("wall_ns"), baseline.link.values("wall_ns")).value / wall.value
    reference = "the baseline, each relative to the other command" if relative else "the baseline"
    return Comparison(reference, ratios, *_grown_most(now.link, baseline.link, pace))


def _grown_most(new: Series, old: Series, pace: float = 1.0) -> tuple[str | None, int]:
    """`pace` is how much longer any work takes now than it did for `old`."""

    def growth(now: Mapping[str, Estimate], then: Mapping[str, Estimate]) -> dict[str, float]:
        return {name: ns.value - (pace * then[name].value if name in then else 0) for name, ns in now.items()}

    phases = growth(new.own_times(), old.own_times())
    if not old.phases() or max(phases.values(), default=0) <= 0:
        return None, 0
    phase = max(phases, key=phases.__getitem__)
    steps = {name: ns for name, ns in growth(new.steps(), old.steps()).items() if parent_of(name) == phase}
    # A step is named only if it alone grew by as much as half of all of them and of its phase.
    enough = max(sum(ns for ns in steps.values() if ns > 0), phases[phase]) / 2
    return next((name for name, ns in steps.items() if ns > enough), phase), round(phases[phase])


def judge(comparison: Comparison, limit: float) -> tuple[Verdict, str]:
    """The verdict, and a sentence that gives its grounds. `limit` is 0.1 for 10%."""
    findings: dict[Verdict, list[str]] = {"regression": [], "inconclusive": [], "pass": []}
    for measure, name in _JUDGED.items():
        ratio = comparison.ratios[measure]
        if ratio is None or ratio.low is None or ratio.high is None:
            cause = "has too few usable runs" if ratio else "was not counted by the system in any usable run"
            findings["inconclusive"].append(f"{name} {cause}")
            continue
        finding = f"{name} {ratio.value - 1:+.1%} ({ratio.low - 1:+.1%} to {ratio.high - 1:+.1%})"
        if ratio.high <= 1 + limit:
            findings["pass"].append(finding)
        elif ratio.low <= 1 + limit:
            findings["inconclusive"].append(f"{finding} is too noisy to tell")
        elif measure == "wall_ns" and comparison.phase:
            growth = f"{comparison.phase_growth_ns / 1e6:+,.1f} ms"
            findings["regression"].append(f"{finding}, most of all in '{comparison.phase}' ({growth})")
        else:
            findings["regression"].append(finding)
    verdict = next(verdict for verdict, found in findings.items() if found)
    return verdict, f"{'; '.join(findings[verdict])}; the limit is {limit * 100:+g}% on {comparison.reference}"
