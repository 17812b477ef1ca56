"""The files that a link embeds in the PDB as they are."""

from __future__ import annotations

import json

from typemerge._base.errors import InputError, LimitError
from typemerge._base.files import InputFile, open_input
from typemerge._base.session import Session
from typemerge._base.text import encode
from typemerge._link.options import LinkOptions, source_link_names
from typemerge.pdb import limits
from typemerge.pdb.injected import injected_streams
from typemerge.pdb.writer import PdbWriter

_PIECE = 16 << 20  # Mapped pages count as memory, so a large file is copied a piece at a time.


def embed_files(session: Session, pdb: PdbWriter, options: LinkOptions) -> None:
    def opened(path: str) -> InputFile:
        session.has_read([path])
        file = open_input(path)[0]
        if file.size > limits.STREAM_BYTES:
            raise LimitError(f"{path}: its {file.size:,} bytes pass the limit of {limits.STREAM_BYTES:,} for a stream")
        return file

    natvis = [(path, opened(path).view()) for path in dict.fromkeys(options.natvis)]
    for name, content in injected_streams(natvis, pdb.names):
        pdb.add_named_stream(name, content)
    for stream_name, path in zip(source_link_names(len(options.source_links)), options.source_links, strict=True):
        content = bytes(opened(path).view())
        _check_source_link(path, content)
        pdb.add_named_stream(encode(stream_name), content)
    for stream_name, path in options.streams.items():
        file, stream = opened(path), pdb.add_named_stream(encode(stream_name))
        for offset in range(0, file.size, _PIECE):
            stream.append(file.view(offset, _PIECE))


def _check_source_link(path: str, content: bytes) -> None:
    """A debugger would ignore a bad one without a word."""
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a Source Link file: {error}") from None
    if not isinstance(parsed, dict) or not isinstance(parsed.get("documents"), dict):
        raise InputError(f'{path}: not a Source Link file: it has no "documents" object')
