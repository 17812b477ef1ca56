"""`typemerge info`: says what PDBs and images are, and whether they belong together."""

import os
from collections.abc import Iterable
from dataclasses import field

from typemerge._base.errors import InputError, UsageError
from typemerge._base.files import StrPath
from typemerge._base.outputs import refuse_overwriting, replacing
from typemerge._base.results import Result
from typemerge._inputs.paths import expand_inputs
from typemerge._tools.info.contents import PdbInfo, describe_pdb
from typemerge._tools.info.identity import ImageInfo, describe_image, is_pdb
from typemerge.pdb.reader import PdbReader, open_pdb


class InfoResult(Result):
    pdbs: tuple[PdbInfo, ...]
    images: tuple[ImageInfo, ...]
    extracted: bytes | None = field(repr=False)  # What `extract` named, unless it went to `output`.

    _IN_JSON = ("pdbs", "images", "match")

    @property
    def match(self) -> bool | None:
        """Whether every image has its PDB among those given. None unless there are both."""
        return all(image.matches for image in self.images) if self.images and self.pdbs else None


def info(
    files: StrPath | Iterable[StrPath],
    *,
    sources: bool = False,
    modules: bool = False,
    streams: bool = False,
    extract: str | None = None,
    output: StrPath | None = None,
) -> InfoResult:
    """Describe PDBs and images. Only headers and the list of modules are read, unless more is asked for.

    Args:
        files: PDBs, EXEs and DLLs, with wildcards and `@file` as on the command line.
        sources: Also list each PDB's source files, with their checksums.
        modules: Also list its modules.
        streams: Also list its streams.
        extract: The name of a stream, or the path of an embedded file, to take from the one PDB among `files`.
        output: The file to write that to. Without it, the bytes are the result's `extracted`.

    Raises `TypemergeError` if a file cannot be read. Files that do not match are no error.
    """
    given = expand_inputs(files)
    paths = {path: is_pdb(path) for path in given.paths}
    files_read = (*given.response_files, *paths)
    if output is not None and extract is None:
        raise UsageError("--output needs --extract")
    if extract is not None and sum(paths.values()) != 1:
        raise UsageError("--extract needs exactly one PDB among the files")
    target = None if output is None else os.fspath(output)
    refuse_overwriting([] if target is None else [target], files_read)
    pdbs, extracted = [], None
    images = [describe_image(path) for path in paths if not paths[path]]
    for path in filter(paths.get, paths):
        with open_pdb(path) as pdb:
            pdbs.append(describe_pdb(pdb, sources, modules, streams))
            if extract is not None:
                extracted = _extract(pdb, extract, target)
    by_key: dict[str, list[str]] = {}
    for found in pdbs:
        by_key.setdefault(found.key, []).append(found.path)
    images = [image._replace(matches=tuple(by_key.get(image.pdb.key, ()))) if image.pdb else image for image in images]
    return InfoResult(pdbs=tuple(pdbs), images=tuple(images), extracted=extracted, files_read=files_read)


def _extract(pdb: PdbReader, name: str, output: str | None) -> bytes | None:
    found = pdb.find_stream(name)
    if (embedded := pdb.embedded_files().get(found)) and embedded.compression:
        raise InputError(f"{pdb.path}: {name} is stored with compression {embedded.compression}, which is not read")
    pieces = pdb.pieces(pdb.info.named_streams[found])
    if output is None:
        return b"".join(pieces)
    with replacing(output) as file:
        file.writelines(pieces)
    return None
