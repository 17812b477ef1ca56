"""`typemerge pack`."""

from typing import Any

import click

from typemerge._base.text import counted, printable
from typemerge._cli import options
from typemerge._cli.console import Console, print_phases
from typemerge._cli.process import report
from typemerge._cli.reports import json_file, json_option, printed_json
from typemerge._tools.pack.job import pack


@click.command("pack")
@options.inputs
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder for the PDB, the copies and objs.rsp.")
@click.option("--pdb", metavar="NAME", help="The PDB's name in that folder. [default: types-<GUID prefix>.pdb]")
@click.option(
    "--pdb-alt-path", metavar="PATH", help="Record this path in the objects; %_PDB% stands for the PDB's name."
)
@options.search_paths
@options.depfile
@options.strict
@options.jobs
@click.option("-q", "--quiet", is_flag=True, help="Do not print the bytes before and after.")
@options.timing
@options.time_trace
@json_option
@options.verbose
def command(quiet: bool, timing: bool, json_path: str | None, verbose: bool, **arguments: Any) -> None:
    """Merge a library's types once, so that linkers have less to do.

    Writes one type-server PDB, and a copy of each object or archive that refers to it, as if compiled with /Zi.

    \b
    Examples:
      typemerge pack util.lib -o packed
      typemerge pack "build/*.obj" -o packed --pdb game-types.pdb --depfile packed.d
      lld-link /debug @packed/objs.rsp main.obj
    """
    with Console() as console:
        result = pack(**arguments, json=json_file(json_path), on_warning=console.warn, on_progress=console.progress)
    for name, reason in result.unpacked_objects if verbose else ():
        report("note", f"{name}: not packed: {reason}")
    if printed_json(json_path, result):
        return
    if not quiet:
        left = f", {len(result.unpacked_objects):,} not packed" if result.unpacked_objects else ""
        print(
            f"{printable(result.pdb)}: {counted(result.packed_objects, 'object')} packed{left};"
            f" {result.bytes_before:,} bytes before, {result.bytes_after:,} after"
        )
    if timing:
        print_phases(result.phases)
