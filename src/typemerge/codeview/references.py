"""The records by which an object says that its types are elsewhere: in a PDB (/Zi) or another object (/Yu)."""

import struct
from typing import NamedTuple

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge._base.text import decode
from typemerge.codeview._kinds import CV_SIGNATURE_C13, FIRST_INDEX, Leaf
from typemerge.codeview._types import TypeRecords

C13_SIGNATURE = struct.pack("<I", CV_SIGNATURE_C13)
OLD_SIGNATURES = (b"\1\0\0\0", b"\2\0\0\0")  # Old libraries still hold such members, and linkers pass over them.
RECORD_PREFIX = struct.Struct("<HH")  # The length, which does not count itself, and the kind.
TYPESERVER2 = struct.Struct("<HH16sI")  # The prefix, GUID and age; the path follows.
PRECOMP = struct.Struct("<HHIII")  # The prefix, first index, count and signature; the path follows.
ENDPRECOMP = struct.Struct("<HHI")  # The prefix and the signature.

_REFERENCES = frozenset((Leaf.LF_TYPESERVER2, Leaf.LF_PRECOMP, Leaf.LF_TYPESERVER, Leaf.LF_TYPESERVER_ST))


class ServerReference(NamedTuple):
    guid: bytes
    age: int  # The server's, when the object was compiled. Each later compile into it raises it.
    path: str


class PrecompReference(NamedTuple):
    signature: int
    records: int  # How many of the /Yc object's records come before this object's own.
    path: str


def read_reference(records: Buffer) -> tuple[ServerReference | PrecompReference | None, int]:
    """Return the reference that `records` start with, if any, and the offset of the object's own records."""
    if len(records) < RECORD_PREFIX.size:
        return None, 0
    length, kind = RECORD_PREFIX.unpack_from(records)
    if kind not in _REFERENCES:
        return None, 0
    if kind not in (Leaf.LF_TYPESERVER2, Leaf.LF_PRECOMP):
        raise Malformed(0, "refers to a type server of Visual C++ 6 or earlier; rebuild it with a later compiler")
    layout = TYPESERVER2 if kind == Leaf.LF_TYPESERVER2 else PRECOMP
    end = length + 2
    if not layout.size <= end <= len(records):
        raise Malformed(0, f"{Leaf(kind).name} is cut short")
    path = decode(bytes(records[layout.size : end]).partition(b"\0")[0])
    if kind == Leaf.LF_TYPESERVER2:
        _, _, guid, age = layout.unpack_from(records)
        return ServerReference(guid, age, path), len(records)
    _, _, first, count, signature = layout.unpack_from(records)
    if first != FIRST_INDEX:
        raise Malformed(0, f"the precompiled types start at index {first:#x}, not at {FIRST_INDEX:#x}")
    return PrecompReference(signature, count, path), end


def read_end_precomp(data: Buffer) -> tuple[int, int] | None:
    """The signature of a /Yc object's records and how many of them its users share, or None if they have no end mark.

    S_OBJNAME repeats the signature, but some compilers leave 0 there.
    """
    records = TypeRecords(data)
    if records.end_precomp < 0:
        return None
    record = records.record(records.end_precomp)
    if len(record) < ENDPRECOMP.size:
        raise Malformed(records.offset(records.end_precomp), "LF_ENDPRECOMP is cut short")
    return ENDPRECOMP.unpack_from(record)[2], records.end_precomp
