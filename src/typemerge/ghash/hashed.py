"""One run of type records with a digest for each, ready to be merged."""

from typing import NamedTuple

from xxhash import xxh3_128

from typemerge._base.errors import Malformed, faults_in
from typemerge._base.files import Buffer
from typemerge.codeview._normalize import Normalized
from typemerge.codeview._types import TypeRecords
from typemerge.codeview.index_map import DROPPED_ENTRY, ENTRY_SIZE
from typemerge.ghash._digests import hash_records
from typemerge.ghash._scanning import HashingRecords
from typemerge.ghash.hashers import WHILE_SCANNING, Hasher


class Digests(NamedTuple):
    hasher: Hasher
    values: Buffer
    folded: bool = False  # Some vtable shape was hashed not as clang wrote it but as MSVC would have.


class Base(NamedTuple):
    """The records that a run continues: a /Yc object's for its users, or a PDB's TPI for its IPI."""

    entries: Buffer
    digests: Digests
    has_odd_shapes: bool
    fingerprint: bytes  # A hash of the digests, which are all that the digests of a continuation depend on.


def read_records(
    data: Buffer, base: Base | None = None, separate_items: bool = False, hasher: Hasher | None = None
) -> TypeRecords:
    """`hasher` is the one that `HashedTypes.compute` is likely to be given, whose work may be done in the same pass."""
    entries, borrowed, hasher = (base.entries, base.digests.values, base.digests.hasher) if base else (b"", b"", hasher)
    if hasher is WHILE_SCANNING:
        return HashingRecords(data, entries, separate_items, borrowed)
    return TypeRecords(data, entries, separate_items)


class HashedTypes:
    """`records` and `digests` belong together. They are those of a regular copy if the source needed one."""

    __slots__ = ("_normalized", "digests", "has_odd_shapes", "records", "source")

    def __init__(
        self, source: TypeRecords, digests: Digests, base: Base | None, normalized: Normalized | None = None
    ) -> None:
        self.source = source
        self.records = normalized.records if normalized else source
        self.digests = digests
        self.has_odd_shapes = source.clang_shape >= 0 or source.msvc_shape or bool(base and base.has_odd_shapes)
        self._normalized = normalized

    @classmethod
    def compute(
        cls, source: TypeRecords, hasher: Hasher, base: Base | None = None, fold_shapes: bool = False
    ) -> "HashedTypes":
        """Hash the records. Those that continue a base are hashed as the base was."""
        hasher, borrowed = (base.digests.hasher, base.digests.values) if base else (hasher, b"")

        def digests_of(records: TypeRecords) -> Buffer | None:
            if hasher is not WHILE_SCANNING:
                return hash_records(records, hasher.function, hasher.width, borrowed, fold_shapes)
            if not isinstance(records, HashingRecords):
                records = HashingRecords(records.data, records.borrowed, records.separate_items, borrowed)
            return records.digests

        normalized, values = None, digests_of(source)
        if values is None:
            normalized = Normalized(source)
            values = digests_of(normalized.records)
            if values is None:
                raise Malformed(0, "the records changed while they were being read")
        return cls(source, Digests(hasher, values, fold_shapes and source.clang_shape >= 0), base, normalized)

    @property
    def is_regular(self) -> bool:
        return self._normalized is None

    def losses(self) -> list[tuple[int, str]]:
        """What could not be kept, each with the offset of the first record that it concerns."""
        if (copy := self._normalized) is None:
            return []
        found = (
            (copy.first_unknown, f"kind {copy.unknown_kind:#06x} is unknown, so such records are left out"),
            (copy.first_cycle, "the records refer to each other in a cycle, which is cut"),
            (copy.first_wrong_stream, "an index names an id where a type belongs, or the reverse"),
        )
        return [(offset, f"{cause}; references read 'not translated'") for offset, cause in found if offset >= 0]

    def source_digests(self) -> Digests:
        if self._normalized is None:
            return self.digests
        missing = bytes(self.digests.hasher.width)
        return self.digests._replace(values=self._normalized.in_source_order(self.digests.values, missing))

    def entries(self) -> bytearray:
        """The map for the source's own records. Each call brings what earlier calls returned up to date."""
        if self._normalized:
            memoryview(self.source.entries)[:] = self._normalized.in_source_order(self.records.entries, DROPPED_ENTRY)
        return self.source.entries

    def as_base(self, count: int) -> Base:
        """The first `count` records, for other records to continue."""
        digests = self.source_digests()
        # A copy, or each base would hold a sidecar's mapping and its descriptor for the whole link.
        values = bytes(memoryview(digests.values)[: count * digests.hasher.width])
        entries = memoryview(self.entries())[: count * ENTRY_SIZE]
        return Base(entries, digests._replace(values=values), self.has_odd_shapes, xxh3_128(values).digest())


def hash_streams(
    file: str, start: int, types: Buffer, items: Buffer | None, hasher: Hasher
) -> list[tuple[HashedTypes, Base | None]]:
    """Hash a TPI, and its IPI if it has one. Each comes with its base. Their records are at `start` of the stream."""
    with faults_in(file, "TPI", start):
        hashed = HashedTypes.compute(read_records(types), hasher)
    if items is None:
        return [(hashed, None)]
    base = hashed.as_base(hashed.source.count)
    with faults_in(file, "IPI", start):
        return [(hashed, None), (HashedTypes.compute(read_records(items, base, True), hasher, base), base)]
