"""The plots of `bench`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typemerge._base.text import counted
from typemerge._cli.bench_tables import UNITS, named_series
from typemerge._cli.plots import label, plotting
from typemerge._tools.bench.hashers import BenchHashResult
from typemerge._tools.bench.links import BenchLinkResult
from typemerge._tools.bench.series import Series

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_hashers(path: str, result: BenchHashResult) -> None:
    hashers = result.hashers
    # The widest cut at which chance gives enough collisions to compare with.
    widths = hashers[0].collisions
    cut = next((at for at, collisions in enumerate(widths) if collisions.expected >= 10), len(widths) - 1)
    panels: tuple[tuple[str, str, list[float]], ...] = (
        ("Hashing, ns per record", "{:,.1f}", [hasher.ns_per_record for hasher in hashers]),
        (f"Merge on {counted(result.jobs, 'thread')}, ms", "{:,.1f}", [hasher.merge_ns / 1e6 for hasher in hashers]),
        (f"Collisions at {widths[cut].bits} bits", "{:,.0f}", [hasher.collisions[cut].found for hasher in hashers]),
    )
    with plotting(path, 10, 1.6 + 0.35 * len(hashers)) as figure:
        figure.suptitle(f"{counted(result.records, 'record')}, {result.distinct_records:,} distinct")
        columns = figure.subplots(1, len(panels), sharey=True)
        for axes, (title, form, values) in zip(columns, panels, strict=True):
            for python, kind in enumerate(("in the kernel", "with a Python call per record")):
                if rows := [row for row, hasher in enumerate(hashers) if hasher.python_call == python]:
                    bars = axes.barh(rows, [values[row] for row in rows], color=f"C{python}", label=kind)
                    axes.bar_label(bars, fmt=form, padding=3, bbox={"color": "w", "pad": 0})
            axes.set(title=title, xlim=(0, 1.3 * max(values) or 1))
            axes.locator_params("x", nbins=4)
        columns[-1].axvline(widths[cut].expected, color="0.3", linestyle=":", label="expected by chance")
        columns[-1].set_xlim(right=max(columns[-1].get_xlim()[1], 1.3 * widths[cut].expected))
        columns[0].set_yticks(range(len(hashers)), [f"{label(h.name, 24)} ({h.code_path})" for h in hashers])
        columns[0].invert_yaxis()
        figure.legend(*columns[-1].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def plot_runs(path: str, result: BenchLinkResult) -> None:
    """Every run in order, since a median hides drift, steps and outliers."""
    with plotting(path, 9, 7) as figure:
        figure.suptitle(f"Every run, in order{f': {result.verdict}' if result.verdict else ''}")
        rows = figure.subplots(len(UNITS), sharex=True)
        for axes, (measure, (heading, unit)) in zip(rows, UNITS.items(), strict=True):
            for number, (name, series) in enumerate(named_series(result).items()):
                _draw_series(axes, name, f"C{number}", series, measure, unit)
            axes.set(ylabel=heading, ylim=(0, 1.1 * axes.get_ylim()[1]))
            axes.grid(axis="y")
        rows[-1].set_xlabel("run (dashes and band: median and 95% interval)")
        rows[-1].locator_params("x", integer=True)
        entries = {name: handle for handle, name in zip(*rows[0].get_legend_handles_labels(), strict=True)}
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=5)


def _draw_series(axes: Axes, name: str, color: str, series: Series, measure: str, unit: float) -> None:
    rejected = dict(series.rejected)
    points = {n: getattr(run, measure) / unit for n, run in enumerate(series.runs, 1) if n not in rejected}
    axes.plot(list(points), list(points.values()), "o-", color=color, label=name)
    if warm := [number for number in points if series.runs[number - 1].warmup]:
        axes.plot(warm, [points[number] for number in warm], "o", color="0.4", markerfacecolor="w", label="warm-up")
    if rejected:
        # At the top edge: their own values would flatten all the others.
        edge = axes.get_xaxis_transform()
        axes.plot(list(rejected), [1] * len(rejected), "x", color="C3", transform=edge, clip_on=False, label="rejected")
    if middle := series.median(measure):
        axes.axhline(middle.value / unit, color=color, linestyle="--", linewidth=1)
        if middle.low is not None and middle.high is not None:
            axes.axhspan(middle.low / unit, middle.high / unit, color=color, alpha=0.15, linewidth=0)
