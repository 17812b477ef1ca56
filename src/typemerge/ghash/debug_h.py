"""The .debug$H section: a header, then one digest for each record of .debug$T."""

import struct

from typemerge._base.files import Buffer
from typemerge.codeview._types import TypeRecords
from typemerge.ghash._digests import hash_bytes
from typemerge.ghash.hashed import Digests
from typemerge.ghash.hashers import BLAKE3, SHA1, SHA1_20

SECTION_NAME = b".debug$H"
HEADER = struct.Struct("<IHH")  # Magic, version, algorithm.
MAGIC = 0x0133C9C5
VERSION = 0
ALGORITHMS = (SHA1_20, SHA1, BLAKE3)


class UnusableHashes(Exception):
    """Stored digests cannot be used. `damaged` tells a fault from a format that is merely unknown."""

    def __init__(self, reason: str, damaged: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.damaged = damaged


def pack_debug_h(digests: Digests) -> bytes:
    return HEADER.pack(MAGIC, VERSION, ALGORITHMS.index(digests.hasher)) + digests.values


def read_debug_h(section: Buffer, records: TypeRecords) -> Digests:
    if len(section) < HEADER.size:
        raise UnusableHashes(".debug$H is cut short", damaged=True)
    magic, version, algorithm = HEADER.unpack_from(section)
    if magic != MAGIC:
        raise UnusableHashes(f".debug$H starts with {magic:#x}, which is not its magic number", damaged=True)
    if version != VERSION:
        raise UnusableHashes(f".debug$H has the unknown version {version}")
    if algorithm >= len(ALGORITHMS):
        raise UnusableHashes(f".debug$H has the unknown algorithm {algorithm}")
    hasher, values = ALGORITHMS[algorithm], memoryview(section)[HEADER.size :]
    if len(values) != hasher.width * records.count:
        found = f"{len(values) / hasher.width:,.10g}"
        raise UnusableHashes(f".debug$H has {found} digests for {records.count:,} records", damaged=True)
    # A shape names no other record, so its own digest shows which form the producer hashed.
    shape = records.clang_shape
    stored = values[shape * hasher.width :][: hasher.width]
    folded = shape >= 0 and stored != hash_bytes(records.record(shape), hasher.function, hasher.width)
    if folded and records.msvc_shape:
        raise UnusableHashes(".debug$H cannot tell this object's two forms of vtable shape apart")
    return Digests(hasher, values, folded)
