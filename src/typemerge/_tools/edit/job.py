"""`typemerge edit`: one PDB in, a changed copy out."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from typemerge._base.errors import InputError, UsageError
from typemerge._base.files import StrPath, file_identity, open_input, path_list
from typemerge._base.results import JobResult
from typemerge._base.session import Session
from typemerge._base.text import decode, encode
from typemerge._link.attachments import named_streams, open_attachment
from typemerge._tools.edit.sources import embed_sources_under, source_roots
from typemerge.coff.identify import FileKind, identify
from typemerge.pdb import injected, names
from typemerge.pdb.container.msf import USUAL_PAGE_SIZE, WRITABLE_PAGE_SIZES
from typemerge.pdb.container.msf_output import MsfOutput
from typemerge.pdb.container.msfz_output import MsfzOutput
from typemerge.pdb.editor import PdbEditor
from typemerge.pdb.reader import PdbReader, open_pdb
from typemerge.pdb.strip import reduce_to_lines, reduce_to_publics

_REDUCTIONS = {"publics": reduce_to_publics, "lines": reduce_to_lines}
_SOURCE_LINK = re.compile(rb"sourcelink(\$\d+)?")


class EditResult(JobResult):
    output: str
    container: str  # "MSF" or "MSFZ".
    input_bytes: int
    output_bytes: int
    embedded_sources: tuple[str, ...]  # By the paths that the PDB records.

    _IN_JSON = ("output", "container", "input_bytes", "output_bytes", "embedded_sources", "warnings")


def edit(
    input: StrPath,
    output: StrPath,
    *,
    keep: Literal["publics", "lines"] | None = None,
    remove_streams: str | Iterable[str] = (),
    streams: Mapping[str, StrPath] | None = None,
    source_links: StrPath | Iterable[StrPath] = (),
    natvis: StrPath | Iterable[StrPath] = (),
    embed_sources: StrPath | Iterable[StrPath] | Mapping[str, StrPath] = (),
    compress: bool | None = None,
    page_size: int | None = None,
    json: StrPath | None = None,
    strict: bool = False,
    jobs: int | None = None,
    on_warning: Callable[[str], None] | None = None,
) -> EditResult:
    """Write a changed copy of the PDB `input` that still matches its image. What is not asked for stays as it is.

    Args:
        input: Any linker's PDB, compressed or not.
        output: The PDB to write, which may be `input`.
        keep: Reduce it to public symbols, or to functions and lines. The other changes come after this one.
        remove_streams: Named streams or embedded files to leave out.
        streams: Files to embed, by the name of their stream. A stream of that name is replaced.
        source_links: Source Link files, which replace all that the PDB has.
        natvis: Visualizer files to embed.
        embed_sources: Embed the source files recorded under these folders. A mapping also says where each is now.
        compress: True writes MSFZ and False writes MSF; by default the container stays.
        page_size: The page size of MSF; by default the input's, and at least 4096.
        json, strict, jobs, on_warning: As for `link`.

    Raises `TypemergeError`, and then leaves every output as it was.
    """
    source, target = os.fspath(input), os.fspath(output)
    removed = list(dict.fromkeys(path_list(remove_streams)))
    added = {name: os.fspath(path) for name, path in (streams or {}).items()}
    roots = source_roots(embed_sources)
    _check_options(keep, removed, added, bool(roots))
    session = Session(jobs, strict, on_warning)
    session.will_write(target, json)
    if file_identity(source) != file_identity(target):
        session.has_read([source])
    if (kind := identify(open_input(source)[1])) is not FileKind.PDB:
        raise InputError(f"{source}: not a PDB that can be edited: the file is {kind.value.partition(';')[0]}")
    with session.job("edit"):
        with open_pdb(source) as pdb:  # Windows cannot replace a file that is open.
            compress = pdb.msf.format == "MSFZ" if compress is None else compress
            file = _open_output(session, pdb, target, compress, page_size)
            editor = PdbEditor(pdb, file)
            if keep:
                _REDUCTIONS[keep](editor)
            _remove_streams(editor, removed)
            _attach(session, editor, path_list(natvis), path_list(source_links), added)
            embedded = embed_sources_under(session, editor, roots)
            editor.finish()
            file.close()
        result = EditResult(
            output=target,
            container="MSFZ" if compress else "MSF",
            input_bytes=len(pdb.msf.data),
            output_bytes=file.size,
            embedded_sources=tuple(embedded),
            warnings=tuple(session.warnings),
            files_read=tuple(dict.fromkeys((source, *session.files_read))),
        )
        session.stage_json(json, result.as_json)
        session.commit()
    return result


def _check_options(keep: str | None, removed: Sequence[str], added: Mapping[str, str], embeds: bool) -> None:
    if keep is not None and keep not in _REDUCTIONS:
        raise UsageError(f"--keep takes {' or '.join(_REDUCTIONS)}, not '{keep}'")
    if keep == "publics" and embeds:
        raise UsageError("--keep publics leaves no lines that would lead to the files of --embed-sources")
    for name in (*removed, *added):
        if not name or "\0" in name:
            raise UsageError(f"a stream cannot be called '{name}'")
        if encode(name) in (names.STREAM_NAME, injected.TABLE_STREAM):
            raise UsageError(f"the stream {name} cannot be replaced or removed: other streams depend on it")


def _open_output(
    session: Session, pdb: PdbReader, path: str, compress: bool, page_size: int | None
) -> MsfOutput | MsfzOutput:
    if compress:
        if page_size is not None:
            raise UsageError("a compressed PDB has no pages; with --page-size, pass --decompress")
        return MsfzOutput(session.outputs, path, session.jobs)
    if page_size is None and USUAL_PAGE_SIZE < pdb.msf.page_size <= max(WRITABLE_PAGE_SIZES):
        page_size = pdb.msf.page_size
    return MsfOutput(session.outputs, path, page_size)


def _remove_streams(editor: PdbEditor, removed: Sequence[str]) -> None:
    """A name that is not there is most likely misspelt, and what was meant would be shipped."""
    for name in [editor.pdb.find_stream(name) for name in removed]:
        editor.remove_named(name)
    if "sourcelink" in removed:
        _remove_source_links(editor)


def _remove_source_links(editor: PdbEditor) -> None:
    for name in list(filter(_SOURCE_LINK.fullmatch, editor.info.named_streams)):
        editor.remove_named(name)


def _attach(
    session: Session, editor: PdbEditor, natvis: Sequence[str], source_links: Sequence[str], streams: Mapping[str, str]
) -> None:
    for path in dict.fromkeys(natvis):
        editor.embed(path, open_attachment(session, path).view())
    if source_links:
        _remove_source_links(editor)
    seen = set()
    for name, pieces in named_streams(session, source_links, streams):
        if name in seen:
            raise UsageError(f"the stream {decode(name)} is given twice")
        seen.add(name)
        editor.set_named(name, pieces)
