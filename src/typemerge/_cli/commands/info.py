"""`typemerge info`."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from typemerge._base.errors import UsageError
from typemerge._base.outputs import refuse_overwriting
from typemerge._base.text import decode, printable
from typemerge._cli.console import print_table
from typemerge._cli.reports import json_file, json_option, spare_build_outputs, wrote_json
from typemerge._tools.info.contents import PdbInfo
from typemerge._tools.info.identity import ImageInfo
from typemerge._tools.info.job import info


@click.command("info")
@click.argument("files", nargs=-1, required=True, type=click.UNPROCESSED, metavar="FILE...")
@click.option("--sources", is_flag=True, help="List the source files, with their checksums.")
@click.option("--modules", is_flag=True, help="List the modules.")
@click.option("--streams", is_flag=True, help="List the streams.")
@click.option("--extract", metavar="NAME", help="Write out a named stream or an embedded file, and nothing else.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    callback=spare_build_outputs,
    help="Where to extract to. [default: standard output]",
)
@json_option
def command(json_path: str | None, **arguments: Any) -> int:
    """Say what PDBs and images are, and whether they match.

    Given both, the exit status is 1 unless every image has its PDB among them.

    \b
    Examples:
      typemerge info app.pdb
      typemerge info app.exe app.pdb
      typemerge info app.pdb --extract sourcelink -o sources.json
    """
    if json_path == "-" and arguments["extract"] is not None and arguments["output"] is None:
        raise UsageError("--json - and --extract both need standard output; give --extract a file with -o")
    outputs = [path for path in (arguments["output"], json_file(json_path)) if path is not None]
    refuse_overwriting(outputs, click.get_current_context().obj or ())  # The response files.
    result = info(**arguments)
    if not wrote_json(json_path, result) and arguments["extract"] is None:
        files: list[PdbInfo | ImageInfo] = [*result.pdbs, *result.images]
        for number, found in enumerate(files):
            print("\n" * bool(number) + printable(found.path))
            if isinstance(found, PdbInfo):
                _print_pdb(found)
            else:
                _print_image(found, bool(result.pdbs))
    if result.extracted is not None and sys.stdout.isatty():
        print("\n".join(printable(line.expandtabs()) for line in decode(result.extracted).splitlines()))
    elif result.extracted is not None:
        sys.stdout.buffer.write(result.extracted)
    return int(result.match is False)


def _print_facts(*facts: tuple[str, object]) -> None:
    print_table([("", name, str(value)) for name, value in facts if value != ""], "<<<")


def _print_list(heading: Sequence[str], rows: Sequence[Sequence[object]], align: str) -> None:
    if rows:
        print()
        print_table([("", *row) for row in (heading, *rows)], "<" + align)


def _print_pdb(pdb: PdbInfo) -> None:
    _print_facts(
        ("GUID", pdb.guid),
        ("age", pdb.age),
        ("key", pdb.key),
        ("container", f"MSF, pages of {pdb.page_size:,} bytes" if pdb.page_size else "MSFZ, compressed"),
        ("size", f"{pdb.bytes:,} bytes"),
        ("machine", pdb.machine),
        ("written by", pdb.writer or "unknown"),
        ("stripped", "yes" if pdb.stripped else "no"),
        ("FASTLINK", "yes: its types and private symbols are in the objects" if pdb.fastlink else ""),
    )
    parts = [(name, "" if items is None else items, size) for name, items, size in pdb.contents]
    _print_list(("holds", "count", "bytes"), parts, "<>>")
    if pdb.streams is None:
        _print_list(("bytes", "named stream"), [(stream.bytes, stream.name) for stream in pdb.named_streams], "><")
    _print_list(("stream", "bytes", "name"), [(str(s.number), s.bytes, s.name) for s in pdb.streams or ()], ">><")
    modules = [
        (m.symbol_bytes, m.line_bytes, m.files, m.name if m.library in ("", m.name) else f"{m.library}({m.name})")
        for m in pdb.modules or ()
    ]
    _print_list(("symbol bytes", "line bytes", "files", "module"), modules, ">>><")
    sources = [(f"{file.algorithm} {file.checksum}", file.path) for file in pdb.sources or ()]
    _print_list(("checksum", "source file"), sources, "<<")


def _print_image(image: ImageInfo, compared: bool) -> None:
    wanted = image.pdb
    _print_facts(
        ("key", image.key),
        ("size", f"{image.bytes:,} bytes"),
        ("machine", image.machine),
        ("wants PDB", wanted.path if wanted else "none; it was linked without /DEBUG"),
        *([("PDB GUID", wanted.guid), ("PDB age", wanted.age), ("PDB key", wanted.key)] if wanted else []),
        ("match", "" if not compared else f"yes: {', '.join(image.matches)}" if image.matches else "no"),
    )
