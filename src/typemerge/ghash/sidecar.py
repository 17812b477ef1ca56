"""The .ghash format, of sidecars and of cache entries alike. docs/pack.md describes it.

An entry is found by a hash of everything that its digests were computed from, so it cannot be stale; it can only be
absent. The index is sorted and is searched where it lies, so one look-up costs little however large the file is.
"""

import struct
from bisect import bisect_left
from collections.abc import Mapping
from functools import cache

from xxhash import xxh3_64, xxh3_128

from typemerge._base.errors import UsageError
from typemerge._base.files import Buffer
from typemerge._base.text import decode, encode
from typemerge.codeview._types import TypeRecords
from typemerge.coff.identify import SIDECAR_MAGIC
from typemerge.ghash._digests import hash_bytes
from typemerge.ghash.debug_h import UnusableHashes
from typemerge.ghash.hashed import Base, Digests
from typemerge.ghash.hashers import Hasher, find_hasher

SUFFIX = ".ghash"
MAGIC = SIDECAR_MAGIC
VERSION = 1  # Must also change whenever the digest of some regular record would.
HEADER = struct.Struct("<8sHHI")  # Magic, version, bytes in the hasher's name (which follows), entries.
ENTRY = struct.Struct("<16sQQ8s")  # Key, offset and size of the digests, checksum.
_KEY_SIZE = 16


def entry_key(records: TypeRecords, base: Base | None, hasher: Hasher) -> bytes:
    # The hash objects release the GIL, which the one-call functions of xxhash do not in every version.
    parts = (xxh3_128(records.data).digest(), base.fingerprint if base else b"", bytes([records.separate_items]))
    return xxh3_128(b"".join(parts) + _identity(hasher)).digest()


@cache
def _identity(hasher: Hasher) -> bytes:
    """A sample digest is part of it, in case a plug-in changes and keeps its name."""
    return hash_bytes(MAGIC, hasher.function, hasher.width) + encode(hasher.name)


def _checksum(key: bytes, values: Buffer) -> bytes:
    return xxh3_64(values, seed=int.from_bytes(key[:8], "little")).digest()


def pack_sidecar(hasher: Hasher, entries: Mapping[bytes, Buffer]) -> bytes:
    assert hasher.registered
    name, keys = encode(hasher.name), sorted(entries)
    parts: list[Buffer] = [HEADER.pack(MAGIC, VERSION, len(name), len(keys)), name]
    offset = HEADER.size + len(name) + ENTRY.size * len(keys)
    for key in keys:
        parts.append(ENTRY.pack(key, offset, len(entries[key]), _checksum(key, entries[key])))
        offset += len(entries[key])
    return b"".join(parts + [entries[key] for key in keys])


def could_be_sidecar(data: Buffer) -> bool:
    """True also for what a crash leaves of one."""
    return MAGIC.startswith(bytes(data[: len(MAGIC)]))


class Sidecar:
    """Raises `UnusableHashes`, with reasons that begin with `label`."""

    def __init__(self, label: str, data: memoryview) -> None:
        self._label = label
        self._data = data
        if not could_be_sidecar(data):
            raise UnusableHashes(f"{label} is not a file of hashes", damaged=True)
        self._need(HEADER.size)
        _, version, name_size, self._count = HEADER.unpack_from(data)
        if version != VERSION:
            raise UnusableHashes(f"{label} has the unknown version {version}")
        self._index = HEADER.size + name_size
        self._need(self._index + ENTRY.size * self._count)
        self.hasher_name = decode(bytes(data[HEADER.size : self._index]))

    def hasher(self) -> Hasher:
        try:
            return find_hasher(self.hasher_name)
        except UsageError:
            raise UnusableHashes(f"{self._label} holds {self.hasher_name[:40]}, which is no hasher here") from None

    def digests(self, key: bytes, hasher: Hasher, count: int) -> Digests:
        starts = range(self._index, self._index + ENTRY.size * self._count, ENTRY.size)
        position = bisect_left(starts, key, key=self._key_at)
        if position == self._count or self._key_at(starts[position]) != key:
            raise UnusableHashes(f"{self._label} is out of date")
        _, offset, size, checksum = ENTRY.unpack_from(self._data, starts[position])
        self._need(offset + size)
        values = self._data[offset : offset + size]
        if size != hasher.width * count or _checksum(key, values) != checksum:
            raise UnusableHashes(f"{self._label} is damaged", damaged=True)
        return Digests(hasher, values)

    def _key_at(self, start: int) -> bytes:
        return bytes(self._data[start : start + _KEY_SIZE])

    def _need(self, size: int) -> None:
        if size > len(self._data):
            raise UnusableHashes(f"{self._label} is cut short", damaged=True)
