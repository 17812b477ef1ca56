"""The files that `link` and `edit` embed in the PDB as they are."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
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
        yield encode(name), [read_source_link(session, path)]
    for name, path in streams.items():
        file = open_attachment(session, path)
        yield encode(name), map(file.view, range(0, file.size, _PIECE), repeat(_PIECE))


def open_attachment(session: Session, path: str) -> InputFile:
    session.has_read([path])
    # The size comes first, since mapping a huge file may fail. If `getsize` fails, `open_input` reports why.
    with suppress(OSError, ValueError):
        if (size := os.path.getsize(path)) > limits.STREAM_BYTES:
            raise LimitError(f"{path}: its {size:,} bytes pass the limit of {limits.STREAM_BYTES:,} for a stream")
    return open_input(path)[0]


def read_source_link(session: Session, path: str) -> bytes:
    """The file in UTF-8 with no byte-order mark. It is checked, since a debugger ignores a bad one without a word."""
    content = bytes(open_attachment(session, path).view())
    try:
        text = content.decode(json.detect_encoding(content))
        parsed = json.loads(text)
    except UnicodeError:
        raise InputError(f"{path}: not a Source Link file: it is not UTF-8 or UTF-16") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a Source Link file: {error}") from None
    if not isinstance(parsed, dict) or not isinstance(documents := parsed.get("documents"), dict):
        raise InputError(f'{path}: not a Source Link file: it has no "documents" object')
    if rule := next(_broken_rules(documents), None):
        session.warn(f"{path}: the file breaks a rule of Source Link: {rule}")
    return text.encode()


def _broken_rules(documents: Mapping[str, object]) -> Iterator[str]:
    """A message for each rule of Source Link's schema, as dotnet/designs gives it, that the file breaks."""
    if not documents:
        yield '"documents" must have at least one entry'
    for path, url in documents.items():
        if not isinstance(url, str):
            yield f"the URL of {path} must be a string"
        elif "*" in path[:-1]:
            yield f"the path {path} may have only one *, as its last character"
        elif url.count("*") != path.count("*"):
            yield f"the URL of {path} must have {'exactly one * as' if '*' in path else 'no * unless'} the path has one"
