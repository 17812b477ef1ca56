"""`typemerge edit`."""

import os
from typing import Any

import click

from typemerge._base.outputs import refuse_overwriting
from typemerge._cli import options
from typemerge._cli.commands.link import command as link
from typemerge._cli.console import Console
from typemerge._cli.reports import json_file, json_option, printed_json
from typemerge._tools.edit.job import edit

_SHARED_WITH_LINK = [option for option in link.params if option.name in ("natvis", "source_links", "streams")]


def _roots(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """A folder may have "=" in its own name."""
    pairs = (value.split("=", 1) if "=" in value and not os.path.isdir(value) else [value, value] for value in values)
    return {pair[0]: pair[1] for pair in pairs}


@click.command("edit", params=_SHARED_WITH_LINK)
@click.argument("input", metavar="PDB")
@click.option(
    "--remove-stream", "remove_streams", multiple=True, metavar="NAME", help="Drop a stream or embedded file."
)
@click.option(
    "--embed-sources",
    multiple=True,
    metavar="PREFIX[=DIR]",
    callback=_roots,
    help="Embed the source files recorded under PREFIX, which are now in DIR.",
)
@click.option(
    "--keep", type=click.Choice(["publics", "lines"]), help="Keep only public symbols, or functions and lines."
)
@click.option("--compress/--decompress", default=None, help="Write MSFZ (experimental) or MSF. [default: as the input]")
@click.option("--page-size", type=int, metavar="BYTES", help="[default: as the input, and at least 4096]")
@click.option("-o", "--output", required=True, metavar="FILE", help="The PDB to write, which may be the input.")
@options.strict
@options.jobs
@json_option
def command(json_path: str | None, **arguments: Any) -> None:
    """Add to a PDB, strip it or compress it.

    Any linker's PDB will do. The result still matches the image, and whatever was not asked for is kept.

    \b
    Examples:
      typemerge edit app.pdb -o app.pdb --source-link sources.json --embed-sources src
      typemerge edit app.pdb -o public/app.pdb --keep publics
      typemerge edit app.pdb -o crashes/app.pdb --keep lines --compress
    """
    outputs = [path for path in (arguments["output"], json_file(json_path)) if path is not None]
    refuse_overwriting(outputs, click.get_current_context().obj or ())  # The response files.
    with Console() as console:
        result = edit(**arguments, json=json_file(json_path), on_warning=console.warn)
    printed_json(json_path, result)
