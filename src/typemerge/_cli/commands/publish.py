"""`typemerge publish`."""

import click

from typemerge._cli.console import print_table
from typemerge._cli.reports import json_option, wrote_json
from typemerge._tools.publish.job import publish


@click.command("publish")
@click.argument("files", nargs=-1, required=True, type=click.UNPROCESSED, metavar="FILE...")
@click.option("--store", required=True, metavar="DIR", help="The symbol store's folder.")
@json_option
def command(files: tuple[str, ...], store: str, json_path: str | None) -> None:
    """Copy PDBs and images into a symbol store.

    Parallel builds may share a store. Publishing a file again does nothing, and another file under the same key is an
    error. A PDB gets the name by which an image among the files asks for it, or else keeps its own.

    \b
    Examples:
      typemerge publish app.exe app.pdb --store symbols
      typemerge publish "bin/*.dll" "bin/*.pdb" --store symbols --json published.json
    """
    result = publish(files, store)
    if not wrote_json(json_path, result):
        print_table([(file.status, file.stored) for file in result.files], "<<")
