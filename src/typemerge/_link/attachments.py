"""The files that `link` and `edit` embed in the PDB as they are."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat

from typemerge._base.errors import InputError, LimitError
from typemerge._base.files import Buffer, InputFile, open_input
from typemerge._base.session import Session
from typemerge._base.text import encode
from typemerge._link.options import LinkOptions, source_link_names
from typemerge.pdb import injected, limits
from typemerge.pdb.writer import PdbWriter

_PIECE = 16 << 20  # Mapped pages count as memory, so a large file is copied a piece at a time.


def embed_files(session: Session, pdb: PdbWriter, options: LinkOptions) -> None:
    files = []
    for path in dict.fromkeys(options.natvis):
        content = open_attachment(session, path).view()
        files.append(injected.describe_file(path, content, pdb.names))
        pdb.add_named_stream(injected.stream_name(path), content)
    if files:
        pdb.add_named_stream(injected.TABLE_STREAM, injected.pack_table(files))
    for name, pieces in named_streams(session, options.source_links, options.streams):
        stream = pdb.add_named_stream(name)
        for piece in pieces:
            stream.append(piece)


def named_streams(
    session: Session, source_links: Sequence[str], streams: Mapping[str, str]
) -> Iterator[tuple[bytes, Iterable[Buffer]]]:
    """The name and content of each."""
    for name, path in zip(source_link_names(len(source_links)), source_links, strict=True):
        content = bytes(open_attachment(session, path).view())
        _check_source_link(path, content)
        yield encode(name), [content]
    for name, path in streams.items():
        file = open_attachment(session, path)
        yield encode(name), map(file.view, range(0, file.size, _PIECE), repeat(_PIECE))


def open_attachment(session: Session, path: str) -> InputFile:
    session.has_read([path])
    file = open_input(path)[0]
    if file.size > limits.STREAM_BYTES:
        raise LimitError(f"{path}: its {file.size:,} bytes pass the limit of {limits.STREAM_BYTES:,} for a stream")
    return file


def _check_source_link(path: str, content: bytes) -> None:
    """A debugger would ignore a bad one without a word."""
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a Source Link file: {error}") from None
    if not isinstance(parsed, dict) or not isinstance(parsed.get("documents"), dict):
        raise InputError(f'{path}: not a Source Link file: it has no "documents" object')
