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
