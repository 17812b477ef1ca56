"""The passes of `typemerge pack`. Of the inputs' paths, only the base names reach the output."""

import codecs
import os
import re
from collections.abc import Callable, Iterable, Sequence

from typemerge._base.errors import UsageError
from typemerge._base.files import StrPath, path_list
from typemerge._base.outputs import Outputs, move_file, write_file
from typemerge._base.results import TimedResult
from typemerge._base.session import Session
from typemerge._base.text import encode
from typemerge._inputs.dependencies import resolve_dependencies
from typemerge._inputs.paths import expand_inputs
from typemerge._inputs.servers import ServerFinder
from typemerge._merge.digest_sources import DigestSources
from typemerge._merge.types import TypeMerge
from typemerge._response import quote_argument
from typemerge._tools.pack.copies import Copies, Unpacked
from typemerge._tools.pack.objects import Packer
from typemerge._tools.pack.server import AGE, add_filler, check_recordable, unique_name
from typemerge._tools.pack.staging import staging
from typemerge.ghash.hashers import AUTO
from typemerge.pdb.container.msf_output import MsfOutput
from typemerge.pdb.info import format_guid
from typemerge.pdb.writer import PdbWriter

LIST_NAME = "objs.rsp"


class PackResult(TimedResult):
    pdb: str
    guid: str
    response_file: str
    outputs: tuple[str, ...]  # The copies, as the response file lists them.
    bytes_before: int  # Of the inputs and their type servers.
    bytes_after: int  # Of the copies and the new server.
    packed_objects: int
    unpacked_objects: tuple[Unpacked, ...]
    tpi_records: int  # Without the filler.
    ipi_records: int
    filler_records: int

    _IN_JSON = (
        "pdb", "guid", "response_file", "bytes_before", "bytes_after", "packed_objects", "tpi_records", "ipi_records",
        "filler_records", "outputs", "unpacked_objects", "warnings", "phases",
    )  # fmt: skip


def pack(
    inputs: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    pdb: str | None = None,
    pdb_alt_path: str | None = None,
    search_paths: StrPath | Iterable[StrPath] = (),
    depfile: StrPath | None = None,
    json: StrPath | None = None,
    strict: bool = False,
    jobs: int | None = None,
    time_trace: StrPath | None = None,
    on_warning: Callable[[str], None] | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> PackResult:
    """Write a type server, and copies of `inputs` that use it, into the folder `output`.

    Args:
        inputs: Objects and libraries, with wildcards and `@file` as on the command line.
        output: The folder for the PDB, the copies and objs.rsp.
        pdb: The PDB's name in that folder; by default one that follows its content.
        pdb_alt_path: The path to record in the objects, in which %_PDB% stands for the PDB's name.
        search_paths, depfile, json, strict, jobs, time_trace, on_warning, on_progress: As for `link`.

    Raises `TypemergeError`, and then leaves the folder as it was.
    """
    folder = os.fspath(output)
    _check_names(folder, pdb, pdb_alt_path)
    session = Session(jobs, strict, on_warning, on_progress)
    with session.job("pack", time_trace), staging(folder) as stage:
        with session.phase("scan inputs"):
            given = expand_inputs(inputs)
            fixed_names = [LIST_NAME, *([pdb] if pdb else [])]
            copies = Copies(session, stage, given.paths, fixed_names)
            scan, names = copies.scan, copies.names
            session.will_write(*map(stage.final, names + fixed_names), depfile or None, json)
        with session.phase("find dependencies"):
            finder = ServerFinder(None, path_list(search_paths))
            dependencies = resolve_dependencies(scan.objects, scan.pdbs, scan.objects, finder, session.warn)
            read = dict.fromkeys([*scan.files, *(server.name for server in dependencies.servers)])
            session.has_read([*given.response_files, *read])
        unnamed_server = os.path.join(stage.scratch, "server")
        with open(os.path.join(stage.scratch, "maps"), "x+b") as spill:
            packer = Packer(dependencies, spill)
            with Outputs() as unnamed:
                file = MsfOutput(unnamed, unnamed_server)
                server = PdbWriter(file.container)
                with session.phase("merge types"):
                    merge = TypeMerge(session, (server.tpi, server.ipi), server.names, DigestSources(AUTO))
                    merge.merge(scan.objects, dependencies, packer.keep_map)
                    merge.leave_out_old_definitions()
                    del merge  # Its table is most of the memory.
                with session.phase("write PDB"):
                    filler = add_filler(server)
                    guid = server.finish(age=AGE)
                    file.close()
                    unnamed.commit()
            name = pdb or unique_name(format_guid(guid))
            packer.refer_to(guid, re.sub("(?i)%_PDB%", lambda _: name, pdb_alt_path or "%_PDB%"))
            copies.write(packer)
        with session.phase("move into place"):
            servers = [name, *copies.servers]
            session.will_write(*map(stage.final, servers[1:] if pdb else servers))
            move_file(unnamed_server, stage.new(name))
            bytes_after = sum(os.path.getsize(stage.new(file)) for file in servers + names)
            outputs = tuple(map(stage.final, names))
            write_file(stage.new(LIST_NAME), _response_file(outputs))
            session.stage_depfile(depfile or None, stage.final(LIST_NAME))
            result = PackResult(
                pdb=stage.final(name),
                guid=format_guid(guid),
                response_file=stage.final(LIST_NAME),
                outputs=outputs,
                bytes_before=sum(map(os.path.getsize, read)),
                bytes_after=bytes_after,
                packed_objects=copies.packed,
                unpacked_objects=tuple(copies.unpacked),
                tpi_records=server.tpi.count - filler,
                ipi_records=server.ipi.count,
                filler_records=filler,
                **session.outcome(),
                _timeline=session.timeline,
            )
            session.stage_json(json, result.as_json)
            session.commit(lambda: stage.commit([*servers, *names, LIST_NAME]))
    return result


def _check_names(folder: str, pdb: str | None, alt_path: str | None) -> None:
    if not folder or "\0" in folder:
        raise UsageError(f"{folder!r} is not a usable name for the output folder")
    if pdb is not None and (re.search(r"[/\\:]", pdb) or pdb.casefold() in ("", ".", "..", LIST_NAME)):
        raise UsageError(
            f"{pdb or repr('')}: --pdb takes a plain file name, as the PDB lies beside the objects;"
            " --pdb-alt-path records another path"
        )
    for path in (pdb, alt_path):
        if path is not None:
            check_recordable(path)


def _response_file(paths: Sequence[str]) -> bytes:
    """The paths start with the folder as it was given: linkers read them from where they run, not from the file."""
    # Slashes make the list the same on every system, but on Windows a leading one would start an option.
    plain = (path if path.startswith(os.sep) else path.replace(os.sep, "/") for path in paths)
    text = "".join(quote_argument(f"./{path}" if path[0] in "@-" else path) + "\n" for path in plain)
    # Without the mark, Microsoft's tools would read the system's code page. A name that is not UTF-8 would belie it.
    marked = not text.isascii() and not re.search("[\ud800-\udfff]", text)
    return (codecs.BOM_UTF8 if marked else b"") + encode(text)
