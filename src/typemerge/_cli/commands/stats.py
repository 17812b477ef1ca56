"""`typemerge stats`."""

from typing import Any

import click

from typemerge._base.outputs import refuse_overwriting
from typemerge._base.text import printable
from typemerge._cli import options
from typemerge._cli.console import Console, print_table
from typemerge._cli.plots import check_plot
from typemerge._cli.reports import json_option, wrote_json
from typemerge._cli.stats_plot import plot_stats
from typemerge._tools.explain.breakdown import Table
from typemerge._tools.explain.room import PdbRoom
from typemerge._tools.explain.stats import DEFAULT_TOP, GROUPINGS, StatsResult, stats

_TITLES = {
    "kind": "By record kind",
    "name": "By type name, with the members, methods and pointers of each",
    "template": "By template, all instantiations together: tame the first to shrink the PDB",
    "header": "By header, the most repeated first: precompile the first to shrink the objects",
    "object": "By object, where a merged record counts for the first that has it",
}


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
