"""The globals and publics streams: hash tables over the stream of symbol records that they share."""

import struct

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge.pdb.cursor import Cursor

HASH_HEADER = struct.Struct("<4I")  # Signature, version, bytes of entries, bytes of bucket data.
HASH_SIGNATURE = 0xFFFFFFFF
HASH_VERSION = 0xF12F091A
# Bytes of hash table and of address map; then the table of incremental-link thunks, which we never write.
PUBLICS_HEADER = struct.Struct("<4IH2xII")
_COUNTS = struct.Struct("<II")  # Of thunks and of sections.
_THUNK_SIZE, _SECTION_SIZE = 4, 8


def read_entries(cursor: Cursor) -> tuple[memoryview, int]:
    """The entries of a hash table, and the size of the bucket data that follows them."""
    signature, version, entries_size, buckets_size = cursor.unpack(HASH_HEADER, "the hash table's header")
    if (signature, version) != (HASH_SIGNATURE, HASH_VERSION):
        raise Malformed(0, "the hash table is not that of Visual C++ 7 or later")
    return cursor.take(entries_size, "the list of entries"), buckets_size


def pack_hash_table(entries: Buffer = b"", buckets: Buffer = b"") -> bytes:
    """An empty table has no bucket data either: LLVM's reader takes it for trailing garbage."""
    return b"".join((HASH_HEADER.pack(HASH_SIGNATURE, HASH_VERSION, len(entries), len(buckets)), entries, buckets))


def pack_publics(hash_table: bytes, address_map: Buffer = b"") -> bytes:
    return b"".join((PUBLICS_HEADER.pack(len(hash_table), len(address_map), 0, 0, 0, 0, 0), hash_table, address_map))


def fit_thunks(publics: memoryview, compressed: bool) -> list[Buffer]:
    """The pieces of the publics stream, as it must be in a compressed file or in a plain one.

    link.exe /INCREMENTAL ends the stream with a table of thunks. If an MSFZ file has one, DIA 14.51 finds no public
    symbol by its address. So there the table's two counts move from the header to the stream's end, where readers see
    none. Decompressing moves them back.
    """
    if len(publics) < PUBLICS_HEADER.size:
        return [publics]
    table_size, map_size, thunks, *place, sections = PUBLICS_HEADER.unpack_from(publics)
    body = publics[PUBLICS_HEADER.size :]
    if compressed and thunks:
        return [PUBLICS_HEADER.pack(table_size, map_size, 0, *place, 0), body, _COUNTS.pack(thunks, sections)]
    hidden = len(body) - table_size - map_size - _COUNTS.size
    if not compressed and not thunks and hidden > 0:
        thunks, sections = _COUNTS.unpack(body[-_COUNTS.size :])
        if hidden == _THUNK_SIZE * thunks + _SECTION_SIZE * sections:
            return [PUBLICS_HEADER.pack(table_size, map_size, thunks, *place, sections), body[: -_COUNTS.size]]
    return [publics]
