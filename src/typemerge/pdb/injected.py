"""Files embedded in a PDB, such as .natvis: a stream for each, and the table /src/headerblock that lists them."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator, Sequence

from typemerge._base.files import Buffer
from typemerge._base.text import encode
from typemerge.pdb.info import pack_hash_table
from typemerge.pdb.names import StringTable

_HEADER = struct.Struct("<II56x")  # Version and the stream's size.
# Own size, version, CRC, file size, and the offsets in /names of its name, its object's and its normalized name.
_ENTRY = struct.Struct("<7I12x")
_VERSION = 19980827


def injected_streams(files: Sequence[tuple[str, Buffer]], names: StringTable) -> Iterator[tuple[bytes, Buffer]]:
    """The name and content of each stream."""
    entries = []
    for path, content in files:
        normalized = encode(path).lower().replace(b"/", b"\\")
        crc = zlib.crc32(content, 0xFFFFFFFF) ^ 0xFFFFFFFF
        offsets = (names.add(encode(path)), names.add(b"* Linker *"), names.add(normalized))
        entry = _ENTRY.pack(_ENTRY.size, _VERSION, crc, len(content), *offsets)
        entries.append((offsets[2] & 0xFFFF, offsets[2], entry))  # The hash is the key cut to 16 bits.
        yield b"/src/files/" + normalized, content
    if entries:
        table = pack_hash_table(entries)
        yield b"/src/headerblock", _HEADER.pack(_VERSION, _HEADER.size + len(table)) + table
