"""The reports of `bench`: blocks that can be printed or written as Markdown, and plots."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from typemerge._base.text import counted, printable
from typemerge._cli.console import print_table
from typemerge._cli.plots import Axes, label, plotting
from typemerge._tools.bench.estimates import Estimate
from typemerge._tools.bench.hashers import BenchHashResult
from typemerge._tools.bench.links import BenchLinkResult
from typemerge._tools.bench.series import OUTSIDE, Series

# Each measure's heading, and how many of its units make one of the heading's.
UNITS = {"wall_ns": ("wall ms", 1e6), "cpu_ns": ("CPU ms", 1e6), "peak_bytes": ("peak MB", 1e6)}

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#@!]|(?<=:)/|(?<=www)\.")


class Table(NamedTuple):
    rows: Sequence[Sequence[str]]  # The first has the headings.
    align: str


Block: TypeAlias = Table | str


def print_blocks(blocks: Iterable[Block]) -> None:
    for number, block in enumerate(blocks):
        if number:
            print()
        if isinstance(block, Table):
            print_table(*block)
        else:
            print(*map(printable, block.split("\n")), sep="\n")


def as_markdown(blocks: Iterable[Block]) -> str:
    def escaped(text: str) -> str:
        plain = _MARKUP.sub(r"\\\g<0>", printable(text))
        return re.sub("^ +", lambda indent: "&nbsp;" * 2 * len(indent[0]), plain)

    parts = []
    for block in blocks:
        if isinstance(block, Table):
            rows = [list(map(escaped, row)) for row in block.rows]
            rows.insert(1, ["---" if side == "<" else "--:" for side in block.align])
            parts.append("".join(f"| {' | '.join(row)} |\n" for row in rows))
        else:
            parts.append("  \n".join(map(escaped, block.split("\n"))) + "\n")
    return "\n".join(parts)


def with_interval(estimate: Estimate | None, unit: float = 1, digits: int = 1) -> str:
    if estimate is None:
        return "-"
    value, *ends = (f"{figure / unit:,.{digits}f}" for figure in estimate if figure is not None)
    return f"{value} ({' to '.join(ends)})" if ends else value


def medians_table(named: Mapping[str, Series]) -> Table:
    rows = [["", "runs", *(heading for heading, _ in UNITS.values())]]
    for name, series in named.items():
        figures = (with_interval(series.median(measure), unit) for measure, (_, unit) in UNITS.items())
        rows.append([name, str(len(series.kept)), *figures])
    return Table(rows, "<>>>>")


def named_series(result: BenchLinkResult) -> dict[str, Series]:
    now, baseline = result.recording, result.baseline
    named = {"link": now.link, "other command": now.against, "baseline": baseline.link if baseline else None}
    return {name: series for name, series in named.items() if series}


def link_blocks(result: BenchLinkResult) -> list[Block]:
    named = named_series(result)
    commands = (f"{name}: {printable(series.command)}" for name, series in named.items() if name != "baseline")
    before = (f"prepare: {printable(line)}" for line in result.recording.prepare)
    blocks: list[Block] = [
        "\n".join([*commands, *before, "Medians, with 95% confidence intervals:"]),
        medians_table(named),
    ]
    if comparisons := result.comparisons:
        rows = [[c.reference, *(with_interval(c.ratios[m], digits=3) for m in UNITS)] for c in comparisons]
        blocks.append(Table([["ratio to", "wall", "CPU", "peak memory"], *rows], "<>>>"))
    if any(series.phases() for series in named.values()):
        blocks.append(phase_table(named))
    if result.verdict:
        blocks.append(f"{result.verdict}: {printable(result.reason)}")
    return blocks


def phase_table(named: Mapping[str, Series]) -> Table:
    columns = {
        name: {OUTSIDE: series.own_times()[OUTSIDE], **phases}
        for name, series in named.items()
        if (phases := series.phases())
    }
    rows = [["phase, wall ms", *columns]]
    for path in dict.fromkeys(path for column in columns.values() for path in column):
        *parents, name = path.split("/")
        rows.append(["  " * len(parents) + name, *(with_interval(c.get(path), 1e6) for c in columns.values())])
    return Table(rows, "<" + ">" * len(columns))


def hash_blocks(result: BenchHashResult) -> list[Block]:
    chance = result.hashers[0].collisions
    widths = (f"{c.bits} bits" for c in chance)
    rows = [["hasher", "code", "bytes", "ns/record", "GB/s", "merge ms", "unevenness", *widths]]
    for hasher in result.hashers:
        speed = (f"{hasher.ns_per_record:,.1f}", f"{hasher.gb_per_second:.2f}", f"{hasher.merge_ns / 1e6:,.1f}")
        quality = (f"{hasher.unevenness:,.3f}", *(f"{c.found:,}" for c in hasher.collisions))
        rows.append([hasher.name + " *" * hasher.python_call, hasher.code_path, str(hasher.width), *speed, *quality])
    expected = (f"{c.expected:,.1f}" if c.expected >= 0.1 else f"{c.expected:.1e}" for c in chance)
    rows.append(["by chance", "", "", "", "", "", "1.000", *expected])
    notes = [
        f"{counted(result.records, 'record')} in {result.bytes:,} bytes; the columns of bits count collisions among"
        f" the {result.distinct_records:,} distinct ones.",
        f"Medians of {counted(result.runs, 'run')}: hashing on one thread, the merge on {result.jobs}.",
        "Every record is hashed: stored hashes are not used.",
    ]
    if any(hasher.python_call for hasher in result.hashers):
        notes.append("* Its times include a Python call for each record.")
    return [Table(rows, "<<" + ">" * (len(rows[0]) - 2)), "\n".join(notes)]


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
