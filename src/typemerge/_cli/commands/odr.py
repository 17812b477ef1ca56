"""`typemerge odr`."""

from typing import Any

import click

from typemerge._base.text import counted, printable, some
from typemerge._cli import options
from typemerge._cli.console import Console
from typemerge._cli.reports import json_option, wrote_json
from typemerge._tools.explain.odr import Conflict, OdrResult, odr


@click.command("odr")
@options.inputs
@click.option("--ignore", multiple=True, metavar="PATTERN", help="Leave out types with such a name; * and ? are wild.")
@options.search_paths
@options.strict
@options.jobs
@json_option
def command(json_path: str | None, **arguments: Any) -> int:
    """Find types that have one name and different layouts.

    The exit status is 1 if C++ code has any. C allows them, so those of C are only listed.

    \b
    Examples:
      typemerge odr @objs.rsp
      typemerge odr app.pdb --ignore "third_party::*" --json odr.json
    """
    with Console() as console:
        result = odr(**arguments, on_warning=console.warn, on_progress=console.progress)
    if not wrote_json(json_path, result):
        _print(result)
    return 1 if result.conflicts else 0


def _print(result: OdrResult) -> None:
    for conflict in result.conflicts:
        _print_conflict("conflict", conflict)
    for conflict in result.c_namesakes:
        _print_conflict("allowed in C", conflict)
    totals = [f"{counted(len(result.conflicts), 'conflict')} among {counted(result.definitions, 'definition')}"]
    totals += [f"{len(result.c_namesakes):,} allowed in C"] if result.c_namesakes else []
    totals += [f"{len(result.ignored):,} ignored"] if result.ignored else []
    totals += [f"{result.old_definitions:,} from before an edit"] if result.old_definitions else []
    print("; ".join(totals))


def _print_conflict(verdict: str, conflict: Conflict) -> None:
    lines = [f"{verdict}: {conflict.name} has {len(conflict.sides)} layouts"]
    for side in conflict.sides:
        size = "unknown size" if side.size is None else counted(side.size, "byte")
        sources = some([f"{file}:{line}" for file, line in side.sources])
        lines.append(f"  {side.keyword} of {size}" + (f" at {sources}" if sources else ""))
        lines += (f"    {'has ' + text if text else 'lacks ' + name}" for name, text in side.members.items())
        lines.append(f"    in {some(side.objects)}")
    print(*map(printable, lines), "", sep="\n")
