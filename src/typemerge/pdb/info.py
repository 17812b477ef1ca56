"""Stream 1: the PDB's identity, the map of its named streams, and its feature words."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from typemerge._base.files import Buffer
from typemerge.pdb._hashes import name_hash
from typemerge.pdb.container.msf import words
from typemerge.pdb.cursor import U32, Cursor
from typemerge.pdb.names import strings_by_offset

STREAM = 1
HEADER = struct.Struct("<III16s")  # Version, signature, age, GUID.
PAIR = struct.Struct("<II")
VERSION_VC70 = 20000404
FEATURE_VC110 = 20091201  # Either feature says that stream 4 is the IPI.
FEATURE_VC140 = 20140508
_FASTLINK_FEATURES = {int.from_bytes(word, "little") for word in (b"MINI", b"NOTM")}


class SerializedMap(NamedTuple):
    """Microsoft's serialized map from u32 to values of one size, which are mostly u32 too."""

    size: int
    capacity: int
    present: int  # Bit sets, by slot.
    deleted: int
    pairs: list[tuple[int, Any]]  # In slot order.


class Info(NamedTuple):
    version: int
    age: int
    guid: bytes
    named_streams: dict[bytes, int]
    features: list[int]
    signature: int = 0  # The time of the first link, in Microsoft's files.

    @property
    def has_ipi(self) -> bool:
        return FEATURE_VC140 in self.features or FEATURE_VC110 in self.features

    @property
    def by_typemerge(self) -> bool:
        """What typemerge writes starts its GUID with the signature, which in a compiler's PDB is a time."""
        return self.guid.startswith(U32.pack(self.signature))

    @property
    def is_fastlink(self) -> bool:
        return not _FASTLINK_FEATURES.isdisjoint(self.features)


def format_guid(guid: bytes) -> str:
    """The first three parts are little-endian numbers."""
    return "-".join(part.hex() for part in (guid[3::-1], guid[5:3:-1], guid[7:5:-1], guid[8:10], guid[10:])).upper()


def stream_name_hash(name: bytes) -> int:
    return name_hash(name) & 0xFFFF


def read_map(cursor: Cursor, what: str, entry: struct.Struct = PAIR) -> SerializedMap:
    size, capacity = cursor.unpack(PAIR, what)
    present, deleted = (int.from_bytes(cursor.take(4 * cursor.u32(what), what), "little") for _ in range(2))
    pairs = list(entry.iter_unpack(cursor.take(size * entry.size, what)))
    return SerializedMap(size, capacity, present, deleted, pairs)


def read_info(data: Buffer) -> Info:
    cursor = Cursor(data)
    version, signature, age, guid = cursor.unpack(HEADER, "the header")
    names = cursor.take(cursor.u32("the stream names"), "the stream names")
    table = read_map(cursor, "the map of named streams")
    whole = strings_by_offset(bytes(names))
    # Of a name that starts within another, little is read, or a crafted map could cost the square of its size.
    streams = {whole.get(at) or bytes(names[at : at + 1024]).partition(b"\0")[0]: stream for at, stream in table.pairs}
    cursor.u32("the map of named streams")
    return Info(version, age, guid, streams, list(words(cursor.take(cursor.left & ~3, "the features"))), signature)


def pack_map(entries: Sequence[tuple[int, int, bytes]]) -> bytes:
    """Each entry is the hash of its key, the key, and the value."""
    capacity = 2 * len(entries) + 1
    slots: dict[int, bytes] = {}
    for key_hash, key, value in entries:
        slot = key_hash % capacity
        while slot in slots:
            slot = (slot + 1) % capacity
        slots[slot] = U32.pack(key) + value
    present = sum(1 << slot for slot in slots).to_bytes(4 * -(-capacity // 32), "little")
    bit_sets = U32.pack(len(present) // 4) + present + U32.pack(0)  # No slot is deleted.
    return PAIR.pack(len(slots), capacity) + bit_sets + b"".join(slots[slot] for slot in sorted(slots))


def pack_info(guid: bytes, age: int, named_streams: Mapping[bytes, int]) -> bytes:
    return repack_info(Info(VERSION_VC70, age, guid, dict(named_streams), [FEATURE_VC140], U32.unpack_from(guid)[0]))


def repack_info(info: Info) -> bytes:
    names = bytearray()
    entries = []
    for name, stream in info.named_streams.items():
        entries.append((stream_name_hash(name), len(names), U32.pack(stream)))
        names += name + b"\0"
    header = HEADER.pack(info.version, info.signature, info.age, info.guid) + U32.pack(len(names))
    # The 0 is the highest name index handed out, which stream names do not use.
    return b"".join((header, names, pack_map(entries), *map(U32.pack, (0, *info.features))))
