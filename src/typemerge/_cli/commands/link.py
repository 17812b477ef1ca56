"""`typemerge link`."""

from typing import Any

import click

from typemerge._base.outputs import refuse_overwriting
from typemerge._cli import options
from typemerge._cli.console import Console, print_phases, print_slowest, print_table
from typemerge._cli.process import report
from typemerge._cli.reports import json_file, json_option, printed_json
from typemerge._link.job import link
from typemerge._link.result import LinkResult
from typemerge.ghash.hashers import AUTO


def _streams(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    streams: dict[str, str] = {}
    for name, _, path in (value.partition("=") for value in values):
        if not path or name in streams:
            raise click.BadParameter(f"'{name}' {'is given twice' if path else 'is not NAME=FILE'}")
        streams[name] = path
    return streams


@click.command("link")
@options.inputs
@click.option("-o", "--output", required=True, metavar="FILE", help="The PDB to write.")
@click.option("--image", metavar="FILE", help="The EXE or DLL that was linked from the inputs.")
@click.option("--map", metavar="FILE", help="The map that the linker wrote with it (/map).")
@click.option("--stamp", is_flag=True, help="Give the image the debug record that names the PDB.")
@click.option("--pdb-alt-path", metavar="PATH", help="The name to stamp. [default: the PDB's full path]")
@click.option("--stripped", metavar="FILE", help="Also write a PDB with public symbols only.")
@click.option("--types-only", is_flag=True, help="Leave out typedefs, constants and compiler records.")
@click.option("--natvis", multiple=True, metavar="FILE", help="Embed a .natvis file.")
@click.option("--source-link", "source_links", multiple=True, metavar="FILE", help="Embed a Source Link file.")
@click.option(
    "--stream", "streams", multiple=True, metavar="NAME=FILE", callback=_streams, help="Embed a named stream."
)
@click.option("--source-path", metavar="DIR", help="Record relative source and object paths as being under DIR.")
@options.search_paths
@click.option(
    "--hash",
    "hasher",
    default=AUTO,
    metavar="NAME",
    help="xxh64, xxh3, sha1, sha1-20, blake3, or a plug-in such as blake2b. The PDB is the same with each."
    " [default: auto, which uses whatever hashes are stored and a fast one for the rest]",
)
@click.option("--exact", is_flag=True, help="Trust no hash: compare the records, and count collisions.")
@click.option("--cache", metavar="DIR", help="Keep hashes here, so that a relink hashes only what changed.")
@click.option("--page-size", type=int, metavar="BYTES", help="[default: 4096, or more if the PDB needs it]")
@click.option("--compress", is_flag=True, help="Write Microsoft's compressed container, MSFZ.")
@click.option("--incremental", is_flag=True, help="Redo only what has changed since the last such link.")
@options.depfile
@options.strict
@options.jobs
@click.option("--summary", is_flag=True, help="Print the records and bytes that went in and came out.")
@options.timing
@options.time_trace
@json_option
@options.verbose
def command(summary: bool, timing: bool, json_path: str | None, verbose: bool, **arguments: Any) -> None:
    """Merge the debug info of objects, libraries and PDBs into one PDB.

    With --image and --map the PDB is whole, and a debugger can step through the program. Without them it is a type
    library: types, typedefs and constants, and no addresses. An INPUT is a file, a wildcard, or @FILE for a list.

    \b
    Examples:
      typemerge link a.obj b.obj -o out.pdb
      typemerge link @objs.rsp --image app.exe --map app.map --stamp -o app.pdb
      typemerge link "build/*.obj" util.lib --search-path pdbs -o out.pdb
      typemerge link @objs.rsp -o out.pdb --summary --time
    """
    response_files = click.get_current_context().obj or ()  # Also those that held only options.
    outputs = [arguments[name] for name in ("output", "stripped", "depfile", "time_trace")]
    refuse_overwriting([path for path in (*outputs, json_path) if path not in (None, "-")], response_files)
    with Console() as console:
        result = link(**arguments, json=json_file(json_path), on_warning=console.warn, on_progress=console.progress)
    if verbose:
        _print_inputs(result)
    if printed_json(json_path, result):
        return
    if summary:
        _print_summary(result)
    if timing:
        print_phases(result.phases)
    if timing and verbose:
        inputs = {*result.files_read, *(merged.name for merged in result.inputs)}  # A table has steps too.
        print_slowest(span for span in result.spans if span.input in inputs)


def _print_inputs(result: LinkResult) -> None:
    if result.incremental and result.incremental.reason:
        report("note", f"linked in full, as {result.incremental.reason}")
    for merged in result.inputs:
        hashes = f"hashes computed, as {merged.reason}" if merged.reason else f"{merged.hashes} hashes"
        report("note", f"{merged.name}: {merged.records:,} records, {merged.new_bytes:,} new bytes; {hashes}")


def _print_summary(result: LinkResult) -> None:
    records = [
        ("", "records", "bytes"),
        ("input", result.input_records, result.input_bytes),
        ("types (TPI)", result.tpi_records, result.tpi_bytes),
        ("ids (IPI)", result.ipi_records, result.ipi_bytes),
        ("PDB", "", result.output_bytes),
    ]
    print_table(records, "<>>")
    hashes = result.hashes
    facts = [
        ("objects", result.objects),
        ("type servers", result.type_servers),
        ("hashes", f"{hashes['stored']:,} stored, {hashes['sidecar']:,} sidecar, {hashes['computed']:,} computed"),
        ("hasher", result.hasher),
        ("collisions found", result.collisions),
        ("page size", result.page_size),
        ("GUID", result.guid),
    ]
    if relink := result.incremental:
        modules = f"{relink.reused:,} modules reused, {relink.rebuilt:,} rebuilt"
        facts.append(("incremental", f"{modules}, as {relink.reason}" if relink.reason else modules))
    print()
    print_table(facts, "<<")
