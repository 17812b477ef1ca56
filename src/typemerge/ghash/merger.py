"""The deduplicator. Two records are one when their bytes are equal after remapping; digests are a short cut to that.

Each run of records takes three steps: `look_up` on any thread, `number` in input order, and `store` on any thread.
The merged records go straight to their streams and are not kept.

Digests can only be compared within a *family*: one algorithm, and one way of hashing vtable shapes. Each family's keys
get their own salt. While there is one family, a digest that is not in the table means a new record. When a second
arrives, the merged records are read back, and from then on a miss is settled by comparing bytes.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, cycle
from typing import NamedTuple, Protocol

from typemerge._base.files import Buffer
from typemerge.codeview._ids import blank_records
from typemerge.codeview.index_map import ENTRY_SIZE
from typemerge.ghash._table import DigestTable
from typemerge.ghash.hashed import HashedTypes
from typemerge.ghash.hashers import Hasher

_KEYS_AT_ONCE = 1 << 19
_LOCKS = 16  # Runs take them in turn, since making one is a system call on Windows.
_MIXED = 0  # No salt is 0, so the first miss after a restore has the records compared.
_LARGEST_APPENDED = 4096  # Bytes of new records that are quicker to copy in the ordered step than to hand on.


class RecordStream(Protocol):
    """Where merged records go: TPI or IPI."""

    count: int

    def reserve(self, count: int, size: int) -> Callable[[Buffer], None]:
        """Make room for the next records, and return a function that any thread may call to put them there."""

    def append(self, count: int, records: Buffer) -> None:
        """Add a few records at once."""

    def records(self) -> Buffer:
        """All that was stored."""

    def replace(self, records: Buffer) -> None:
        """Store them all again, changed but each at its old length."""


class MemoryStream:
    """A `RecordStream` for jobs that examine the merged records and write no PDB."""

    def __init__(self) -> None:
        self.count = 0
        self._data = bytearray()

    def reserve(self, count: int, size: int) -> Callable[[Buffer], None]:
        place = slice(len(self._data), len(self._data) + size)
        self._data += bytes(size)
        self.count += count
        return lambda records: self._data.__setitem__(place, records)

    def append(self, count: int, records: Buffer) -> None:
        self._data += records
        self.count += count

    def records(self) -> Buffer:
        return self._data

    def replace(self, records: Buffer) -> None:
        self._data[:] = records

    def blank(self, dead: bytearray, items: bool) -> None:
        blank_records(self._data, dead, items)


class Families(NamedTuple):
    """What the keys of a saved table mean, with hashers by name."""

    salts: list[tuple[str, bool, int]]
    usual_folding: dict[str, bool]
    first_salt: int | None  # That of all the keys, or _MIXED; None if there are no keys.


class PendingRun:
    """A run of records on its way through the merger."""

    __slots__ = ("misses", "new_bytes", "salt", "types", "unstored")

    def __init__(self, types: HashedTypes, salt: int, misses: Buffer) -> None:
        self.types = types
        self.salt = salt
        self.misses = misses
        self.new_bytes = 0
        self.unstored: list[tuple[Callable[[Buffer], None], Buffer, int]] = []


class Merger:
    """Keeps the first of equal records, and tells each run of records where its own went."""

    def __init__(self, tpi: RecordStream, ipi: RecordStream, exact: bool = False) -> None:
        """With `exact`, no digest is believed: each record is compared with the kept ones, and collisions counted."""
        self._streams = (tpi, ipi)
        self._table = DigestTable(_random64(), exact)
        self._usual_folding: dict[str, bool] = {}
        self._salts: dict[tuple[str, bool], int] = {}
        self._first_salt: int | None = None
        self._unstored: dict[PendingRun, threading.Lock] = {}
        self._locks = cycle([threading.Lock() for _ in range(_LOCKS)])
        self.collisions = 0  # The table's count, which is still asked for after `close`.

    def close(self) -> None:
        """Free the table. No more records can be merged."""
        del self._table

    def families(self) -> Families:
        salts = [(*family, salt) for family, salt in self._salts.items()]
        return Families(salts, self._usual_folding, _MIXED if self._table.by_content else self._first_salt)

    def live_keys(self, types: Buffer, items: Buffer) -> Iterator[bytearray]:
        """The table in pieces, without the records whose bytes in `types` or `items` are 0."""
        for start in range(0, self._table.key_count, _KEYS_AT_ONCE):
            yield self._table.live_keys(types, items, start, _KEYS_AT_ONCE)

    def restore(self, families: Families, keys: Iterable[Buffer], types: int, items: int) -> None:
        """Go on from an earlier link, whose records the streams already hold."""
        self._salts = {(name, odd): salt for name, odd, salt in families.salts}
        self._usual_folding, self._first_salt = dict(families.usual_folding), families.first_salt
        self._table.make_room(types + items)
        for piece in chain([b""], keys):
            self._table.restore(piece, types, items)

    def look_up(self, types: HashedTypes) -> PendingRun:
        salt, digests = self._salt(types), types.digests
        return PendingRun(types, salt, self._table.look_up(types.records, digests.values, digests.hasher.width, salt))

    def number(self, pending: PendingRun) -> None:
        """Give each new record its index. Afterwards the map of `pending.types` is complete."""
        if not pending.misses:
            return
        if self._first_salt is None:
            self._first_salt = pending.salt
        elif pending.salt != self._first_salt and not self._table.by_content:
            for earlier in self._unstored.copy():
                self.store(earlier)
            self._table.compare_contents(*(stream.records() for stream in self._streams))
        records, digests = pending.types.records, pending.types.digests
        new = self._table.number(records, digests.values, digests.hasher.width, pending.salt, pending.misses)
        self.collisions = self._table.collisions
        pending.new_bytes = new[0][1] + new[1][1]
        for stream, (numbers, size) in zip(self._streams, new, strict=True):
            if size > _LARGEST_APPENDED:
                pending.unstored.append((stream.reserve(len(numbers) // ENTRY_SIZE, size), numbers, size))
                self._unstored[pending] = next(self._locks)
            elif size:
                stream.append(len(numbers) // ENTRY_SIZE, records.remapped(numbers, size))

    def store(self, pending: PendingRun) -> None:
        if lock := self._unstored.get(pending):
            with lock:
                while pending.unstored:
                    write, numbers, size = pending.unstored.pop()
                    write(pending.types.records.remapped(numbers, size))
                self._unstored.pop(pending, None)

    def _salt(self, types: HashedTypes) -> int:
        # Records with no odd shape hash alike both ways, so they join whichever way was seen first.
        hasher, folded = _family_name(types.digests.hasher), types.digests.folded
        family = (hasher, types.has_odd_shapes and folded != self._usual_folding.setdefault(hasher, folded))
        return self._salts.get(family) or self._salts.setdefault(family, _random64())


def _family_name(hasher: Hasher) -> str:
    return hasher.name if hasher.registered else f"{hasher.name} at {id(hasher.function)}"


def _random64() -> int:
    return int.from_bytes(os.urandom(8), "little") | 1
