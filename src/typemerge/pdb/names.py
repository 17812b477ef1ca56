"""The string table of the /names stream, whose layout the DBI's table of edit-and-continue names shares.

A header, the strings, a hash table of their offsets with its size before it, and the number of strings.
"""

import struct
from array import array
from itertools import accumulate

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge.pdb._hashes import name_hash
from typemerge.pdb.cursor import U32, Cursor

STREAM_NAME = b"/names"
HEADER = struct.Struct("<III")  # Magic, version of the hash function, bytes of strings.
MAGIC = 0xEFFEEFFE


class StringTable:
    """A table that is being written. Each string is stored once."""

    def __init__(self) -> None:
        self.restore(b"")

    def restore(self, strings: bytes) -> None:
        """Start again with the `strings` of another table. Records hold offsets in it, so none may move."""
        self._old = strings.removesuffix(b"\0") + b"\0"
        self._offsets, self._size = {b"": 0}, len(self._old)
        for offset, name in strings_by_offset(self._old).items():
            self._offsets.setdefault(name, offset)

    def add(self, name: bytes) -> int:
        """The string's offset, which is a new one if the table did not hold it."""
        offset = self._offsets.setdefault(name, self._size)
        if offset == self._size:
            self._size += len(name) + 1
        return offset

    def find(self, name: bytes) -> int:
        """The string's offset, or 0."""
        return self._offsets.get(name, 0)

    def by_offset(self) -> dict[int, bytes]:
        return {offset: name for name, offset in self._offsets.items()}

    def strings(self) -> bytes:
        return self._old + b"".join(name + b"\0" for name, at in self._offsets.items() if at >= len(self._old))

    def pack(self) -> bytes:
        count, capacity = len(self._offsets) - 1, 1
        # Microsoft's own growth. It always leaves a free slot, without which their search would not end.
        while count > capacity * 3 // 4:
            capacity = capacity * 3 // 2 + 1
        slots = array("I", bytes(4 * capacity))
        for name, offset in self._offsets.items():
            slot = name_hash(name) % capacity
            while slots[slot]:
                slot = (slot + 1) % capacity
            slots[slot] = offset
        parts = (HEADER.pack(MAGIC, 1, self._size), self.strings(), U32.pack(capacity), slots, U32.pack(count))
        return b"".join(parts)


def read_strings(data: Buffer) -> bytes:
    """The strings of a table; offsets count from their start."""
    cursor = Cursor(data)
    magic, _, size = cursor.unpack(HEADER, "the header")
    if magic != MAGIC:
        raise Malformed(0, "not a string table")
    return bytes(cursor.take(size, "the string data"))


def strings_by_offset(strings: bytes) -> dict[int, bytes]:
    """Those that are terminated."""
    whole = strings.split(b"\0")[:-1]
    return dict(zip(accumulate((len(name) + 1 for name in whole), initial=0), whole, strict=False))


def erase(strings: bytes, unwanted: set[bytes]) -> bytes:
    """Zeros take their place, so that no offset changes."""
    return b"\0".join(bytes(len(string)) if string in unwanted else string for string in strings.split(b"\0"))
