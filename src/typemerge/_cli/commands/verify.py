"""`typemerge verify`."""

from typing import Any

import click

from typemerge._base.text import counted
from typemerge._cli import options
from typemerge._cli.console import Console
from typemerge._cli.reports import json_option, wrote_json
from typemerge._tools.verify.findings import VerifyResult
from typemerge._tools.verify.job import verify


@click.command("verify")
@options.inputs
@click.option("--image", metavar="FILE", help="Also check that each PDB is the one that this EXE or DLL asks for.")
@click.option("--dia", is_flag=True, help="Also read each PDB through DIA, the reader behind Visual Studio.")
@options.strict
@options.jobs
@json_option
def command(json_path: str | None, **arguments: Any) -> int:
    """Check PDBs, and the debug sections of objects and libraries.

    Each finding names the stream or section, the offset and the rule. The exit status is 1 if there is an error;
    warnings count only with --strict. An INPUT is a file, a wildcard, or @FILE for a list.

    \b
    Examples:
      typemerge verify out.pdb
      typemerge verify app.pdb --image app.exe
      typemerge verify "build/*.obj" util.lib --json report.json
    """
    with Console() as console:
        result = verify(**arguments, on_progress=console.progress)
    if not wrote_json(json_path, result):
        _print_findings(result)
    return 0 if result.ok else 1


def _print_findings(result: VerifyResult) -> None:
    for finding in result.findings:
        print(finding)
    totals = f"{counted(result.errors, 'error')}, {counted(result.warnings, 'warning')}"
    unlisted = result.errors + result.warnings - len(result.findings)
    print(f"{counted(len(result.files), 'file')}: {totals}{f' ({unlisted:,} not listed)' if unlisted else ''}")
