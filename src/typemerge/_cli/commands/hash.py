"""`typemerge hash`."""

from collections import Counter
from typing import Any

import click

from typemerge._cli import options
from typemerge._cli.console import Console, print_phases
from typemerge._cli.process import report
from typemerge._cli.reports import json_option, wrote_json
from typemerge._tools.hash.job import HashResult, add_hashes
from typemerge.ghash.hashers import AUTO


@click.command("hash")
@options.inputs
@click.option("-o", "--output", metavar="DIR", help="Write copies here. [default: change the inputs in place]")
@click.option("--sidecar", is_flag=True, help="Leave each input as it is, and keep its hashes in INPUT.ghash.")
@click.option("--check", is_flag=True, help="Write nothing; recompute the stored hashes and name the stale ones.")
@click.option("--strip", is_flag=True, help="Remove the stored hashes.")
@click.option(
    "--hash",
    "hasher",
    default=AUTO,
    metavar="NAME",
    help="blake3, sha1 or sha1-20; for a sidecar, any hasher. [default: blake3, which lld-link uses;"
    " xxh64 for a sidecar]",
)
@options.strict
@options.jobs
@click.option("-q", "--quiet", is_flag=True, help="Do not print the counts.")
@options.timing
@options.time_trace
@json_option
@options.verbose
def command(quiet: bool, timing: bool, json_path: str | None, verbose: bool, **arguments: Any) -> int:
    """Store type hashes in objects and libraries, so that links need not compute them.

    Adds the .debug$H section, which lld-link reads too. Files keep their permissions and modification times.
    An INPUT is a file, a wildcard, or @FILE for a list.

    \b
    Examples:
      typemerge hash "build/*.obj" util.lib
      typemerge hash --sidecar vendor.lib vc140.pdb
      typemerge hash --check @objs.rsp
    """
    with Console() as console:
        result = add_hashes(**arguments, on_warning=console.warn, on_progress=console.progress)
    for name, status, reason in result.inputs:
        if status == "stale":
            report("error", f"{name}: {reason}")
        elif verbose:
            report("note", f"{name}: {status}, as it has {reason}" if reason else f"{name}: {status}")
    for error in result.errors:
        report("error", error)
    if not wrote_json(json_path, result, *result.files_changed, arguments["time_trace"]):
        if not quiet:
            _print_counts(result)
        if timing:
            print_phases(result.phases)
    return 0 if result.ok else 1


def _print_counts(result: HashResult) -> None:
    counts = result.counts | {"failed": len(result.errors)}
    print(", ".join(f"{count:,} {status}" for status, count in counts.items() if count) or "no objects")
    for reason, count in Counter(hashed.reason for hashed in result.inputs if hashed.status == "skipped").most_common():
        print(f"  {count:,} with {reason}")
