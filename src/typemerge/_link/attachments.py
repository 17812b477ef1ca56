"""The files that a link embeds in the PDB as they are."""

from __future__ import annotations

import json

from typemerge._base.errors import InputError
from typemerge._base.files import open_input
from typemerge._base.session import Session
from typemerge._base.text import encode
from typemerge._link.options import LinkOptions, source_link_names
from typemerge.pdb.injected import injected_streams
from typemerge.pdb.writer import PdbWriter


def attach_files(session: Session, pdb: PdbWriter, options: LinkOptions) -> None:
    def read(path: str) -> bytes:
        session.has_read([path])
        return bytes(open_input(path)[1])

    natvis = [(path, read(path)) for path in dict.fromkeys(options.natvis)]
    for name, content in injected_streams(natvis, pdb.names):
        pdb.add_named_stream(name, content)
    for stream, path in zip(source_link_names(len(options.source_links)), options.source_links, strict=True):
        content = read(path)
        _check_source_link(path, content)
        pdb.add_named_stream(encode(stream), content)
    for stream, path in options.streams.items():
        pdb.add_named_stream(encode(stream), read(path))


def _check_source_link(path: str, content: bytes) -> None:
    """A debugger would ignore a bad one without a word."""
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a Source Link file: {error}") from None
    if not isinstance(parsed, dict) or not isinstance(parsed.get("documents"), dict):
        raise InputError(f'{path}: not a Source Link file: it has no "documents" object')
