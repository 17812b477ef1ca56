"""`typemerge verify`."""

from __future__ import annotations

import os
from typing import Any

import click

from typemerge._base.files import open_input, refuse_overwriting
from typemerge._base.text import counted
from typemerge._cli import options
from typemerge._cli.console import Console, write_json
from typemerge._jobs.verify.findings import VerifyResult
from typemerge._jobs.verify.job import verify
from typemerge.coff.identify import FileKind, identify


@click.command("verify")
@options.inputs
@click.option("--image", metavar="FILE", help="Also check that each PDB is the one that this EXE or DLL asks for.")
@click.option("--json", "json_path", metavar="FILE", help="Write the result as JSON; - prints it, and nothing else.")
@options.jobs
def command(json_path: str | None, **arguments: Any) -> int:
    """Check PDBs, and the debug sections of objects and libraries.

    Each finding names the stream or section, the offset and the rule. The exit status is 1 if there is an error;
    warnings do not count. An INPUT is a file, a wildcard, or @FILE for a list.

    \b
    Examples:
      typemerge verify out.pdb
      typemerge verify app.pdb --image app.exe
      typemerge verify "build/*.obj" util.lib --json report.json
    """
    reports = [json_path] if json_path and json_path != "-" else []
    # "verify --json a.pdb b.pdb" must not cost a.pdb.
    refuse_overwriting(reports, filter(_is_build_output, reports))
    with Console() as console:
        result = verify(**arguments, on_progress=console.progress)
    if json_path != "-":
        _print_findings(result)
    if json_path:
        refuse_overwriting(reports, result.files_read)
        write_json(json_path, result.as_json())
    return 0 if result.ok else 1


def _is_build_output(path: str) -> bool:
    return os.path.isfile(path) and identify(open_input(path)[1]) not in (FileKind.TEXT, FileKind.EMPTY)


def _print_findings(result: VerifyResult) -> None:
    for finding in result.findings:
        print(finding)
    totals = f"{counted(result.errors, 'error')}, {counted(result.warnings, 'warning')}"
    unlisted = result.errors + result.warnings - len(result.findings)
    print(f"{counted(len(result.files), 'file')}: {totals}{f' ({unlisted:,} not listed)' if unlisted else ''}")
