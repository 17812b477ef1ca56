"""`typemerge stats`."""

from collections.abc import Sequence
from typing import Any

import click

from typemerge._base.outputs import refuse_overwriting
from typemerge._base.text import base_name, printable
from typemerge._cli import options
from typemerge._cli.console import Console, print_table
from typemerge._cli.plots import Axes, check_plot, label, plotting
from typemerge._cli.reports import json_option, wrote_json
from typemerge._tools.explain.breakdown import Table
from typemerge._tools.explain.stats import DEFAULT_TOP, GROUPINGS, PdbRoom, StatsResult, stats

_TITLES = {
    "kind": "By record kind",
    "name": "By type name, with the members, methods and pointers of each",
    "template": "By template, all instantiations together: tame the first to shrink the PDB",
    "header": "By header, the most repeated first: precompile the first to shrink the objects",
    "object": "By object, where a merged record counts for the first that has it",
}
_MOST_BARS = 30
_MOST_PDBS = 4
_INCHES_PER_BAR = 0.21
_BARS_PER_HEADING = 4  # The room that a title and an axis take.
_INPUT_COLOUR, _MERGED_COLOUR = "#9aa5b1", "#1f6fb2"


@click.command("stats")
@options.inputs
@click.option("--by", multiple=True, type=click.Choice(GROUPINGS), help="Make only this table. [default: all]")
@click.option(
    "--top", type=click.IntRange(min=0), default=DEFAULT_TOP, metavar="N", show_default=True, help="Rows; 0 for all."
)
@click.option("--plot", metavar="FILE", help="Draw the tables as a .png, .svg or .pdf.")
@options.search_paths
@options.strict
@options.jobs
@json_option
def command(plot: str | None, json_path: str | None, **arguments: Any) -> None:
    """Show where the bytes of the types go, before and after merging.

    \b
    Examples:
      typemerge stats @objs.rsp --by header --by template
      typemerge stats app.pdb --top 20 --plot sizes.png
    """
    outputs = [path for path in (plot, json_path) if path and path != "-"]
    refuse_overwriting(outputs, ())
    if plot is not None:
        check_plot(plot)
    with Console() as console:
        result = stats(**arguments, on_warning=console.warn, on_progress=console.progress)
    refuse_overwriting(outputs, result.files_read)
    if plot is not None:
        plot_stats(plot, result)
    if not wrote_json(json_path, result):
        _print(result)


def _print(result: StatsResult) -> None:
    totals = [
        ("", "records", "bytes"),
        ("input", result.input_records, result.input_bytes),
        ("merged", result.merged_records, result.merged_bytes),
    ]
    print_table(totals, "<>>")
    for grouping, table in result.tables.items():
        print(f"\n{_TITLES[grouping]} ({len(table.rows):,} of {table.total_rows:,})")
        _print_rows(grouping, table, result.merged_bytes)
    for pdb in result.pdbs:
        _print_pdb(pdb)


def _print_rows(grouping: str, table: Table, total: int) -> None:
    rows = [*table.rows, *([table.other] if table.other and table.other.merged_bytes else [])]
    columns: dict[str, list[object]] = {
        "input bytes": [row.input_bytes for row in rows],
        "merged bytes": [row.merged_bytes for row in rows],
        "share": [_share(row.merged_bytes, total) for row in rows],
    }
    if grouping == "header":
        columns["repeated bytes"] = [row.input_bytes - row.merged_bytes for row in rows]
    if grouping in ("header", "template"):
        columns["types"] = ["" if row.types is None else row.types for row in rows]
    else:
        columns["input records"] = [row.input_records for row in rows]
    if grouping in ("kind", "name"):
        columns["merged records"] = [row.merged_records for row in rows]
    # Last, since one name can be wider than the screen.
    columns[grouping] = [row.name for row in rows]
    print_table([list(columns), *zip(*columns.values(), strict=True)], ">" * (len(columns) - 1) + "<")


def _print_pdb(pdb: PdbRoom) -> None:
    print(f"\nBy stream of {printable(pdb.path)}, {pdb.bytes:,} bytes ({len(pdb.streams):,} of {pdb.total_streams:,})")
    rows: list[tuple[object, ...]] = [(s.bytes, _share(s.bytes, pdb.bytes), s.number, s.name) for s in pdb.streams]
    if pdb.module_bytes:
        rows.append((pdb.module_bytes, _share(pdb.module_bytes, pdb.bytes), "", "(all modules together)"))
    print_table([("bytes", "share", "number", "stream"), *rows], ">>><")
    print(f"\nRoom below the limits of the format, with pages of {pdb.page_size:,} bytes")
    rows = [(limit.used, limit.limit, limit.left, _share(limit.used, limit.limit), limit.name) for limit in pdb.limits]
    print_table([("used", "limit", "left", "full", ""), *rows], ">>>><")


def _share(part: int, whole: int) -> str:
    return f"{part / (whole or 1):.1%}"


def plot_stats(path: str, result: StatsResult) -> None:
    """Input and merged bytes share a scale, so that the saving shows."""
    tables = {grouping: table.rows[:_MOST_BARS] for grouping, table in result.tables.items()}
    pdbs = [(pdb, pdb.streams[:_MOST_BARS]) for pdb in result.pdbs[:_MOST_PDBS]]
    bars = [*map(len, tables.values()), *(len(streams) for _, streams in pdbs)]
    with plotting(path, 12, _INCHES_PER_BAR * (sum(bars) + _BARS_PER_HEADING * len(bars)) + 0.3) as figure:
        grid = figure.add_gridspec(len(bars), 2, height_ratios=[count + 1 for count in bars])
        for line, (grouping, rows) in enumerate(tables.items()):
            names = [row.name for row in rows]
            names = _short_paths(names) if grouping in ("header", "object") else names
            before, after = figure.add_subplot(grid[line, 0]), figure.add_subplot(grid[line, 1])
            given, merged = [row.input_bytes for row in rows], [row.merged_bytes for row in rows]
            _draw(before, f"By {grouping}: in the inputs", given, names, _INPUT_COLOUR, beside=merged)
            _draw(after, "merged", merged, [""] * len(rows), _MERGED_COLOUR, beside=given)
        for line, (pdb, streams) in enumerate(pdbs, len(tables)):
            title, sizes = f"By stream of {label(pdb.path)}", [stream.bytes for stream in streams]
            _draw(figure.add_subplot(grid[line, :]), title, sizes, [s.name for s in streams], _MERGED_COLOUR)


def _short_paths(paths: Sequence[str]) -> list[str]:
    names = [base_name(path) for path in paths]
    return [name if names.count(name) == 1 else path for name, path in zip(names, paths, strict=True)]


def _draw(
    axes: Axes, title: str, sizes: Sequence[int], names: Sequence[str], colour: str, beside: Sequence[int] = ()
) -> None:
    """The scale also fits the sizes `beside`. A bar may then be too short to read, so each has its figure."""
    from matplotlib.ticker import EngFormatter, MaxNLocator

    bars = axes.barh(range(len(sizes)), sizes, color=colour)
    axes.bar_label(bars, [EngFormatter("B", places=int(size >= 1000))(size) for size in sizes], padding=3, fontsize=7)
    axes.set_yticks(range(len(sizes)), [label(name, 52) for name in names], fontsize=8)
    axes.set_ylim(max(len(sizes), 1) - 0.4, -0.6)
    axes.set_xlim(0, 1.15 * max((*sizes, *beside), default=0) or 1)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter("B"))
    axes.tick_params(axis="x", labelsize=8)
    axes.grid(axis="x")
    axes.set_title(title, fontsize=10)
