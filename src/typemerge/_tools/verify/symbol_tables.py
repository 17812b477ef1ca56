"""Checks the globals and publics streams."""

from itertools import pairwise

from typemerge._base.errors import Malformed
from typemerge._tools.verify._globals import GlobalRecords
from typemerge._tools.verify._types import Targets
from typemerge._tools.verify.dbi_stream import DbiStream
from typemerge._tools.verify.findings import Log, Place
from typemerge.pdb import gsi
from typemerge.pdb._gsi import BITMAP_SIZE, BUCKETS, ENTRY_IN_MEMORY, HASH_ENTRY_SIZE
from typemerge.pdb.container.msf import words
from typemerge.pdb.container.reader import ContainerReader
from typemerge.pdb.cursor import U32, Cursor

_THUNK_SECTION_SIZE = 8


def check_symbol_tables(msf: ContainerReader, dbi: DbiStream, targets: Targets, log: Log) -> GlobalRecords | None:
    """None if the stream of records cannot be cut into records."""
    header = dbi.header
    place = log.at(f"stream {header.records_stream} (symbol records)")
    with place.reading("symbol-entries"):
        records = GlobalRecords(msf.stream(header.records_stream), place, targets, len(dbi.modules))
        if data := msf.stream(header.globals_stream):
            _check_hash_table(data, records, log.at(f"stream {header.globals_stream} (globals)"))
        if data := msf.stream(header.publics_stream):
            _check_publics(data, records, log.at(f"stream {header.publics_stream} (publics)"))
        return records
    return None


def _check_publics(data: memoryview, records: GlobalRecords, place: Place) -> None:
    with place.reading("address-map"):
        cursor = Cursor(data)
        table_size, map_size, thunks, _, _, _, sections = cursor.unpack(gsi.PUBLICS_HEADER, "the header")
        table = cursor.take(table_size, "the hash table")
        count = _check_hash_table(table, records, place.shifted(gsi.PUBLICS_HEADER.size))
        at = cursor.offset
        records.check_address_map(cursor.take(map_size, "the address map"), place.shifted(at))
        if count is not None and map_size != U32.size * count:
            place.error("address-map", at, f"the address map has {map_size:,} bytes for {count:,} publics")
        if thunks:  # Without any, Microsoft's tools leave the count of sections uninitialised.
            cursor.take(U32.size * thunks + _THUNK_SECTION_SIZE * sections, "the table of thunks")


def _check_hash_table(data: memoryview, records: GlobalRecords, place: Place) -> int | None:
    """Return the number of entries, or None if they cannot be read."""
    with place.reading("symbol-bitmap"):
        cursor = Cursor(data)
        entries, buckets_size = gsi.read_entries(cursor)
        count, rest = divmod(len(entries), HASH_ENTRY_SIZE)
        if rest:
            raise Malformed(0, f"{len(entries):,} bytes are no whole number of entries")
        at = cursor.offset
        bucket_data = cursor.take(buckets_size, "the bucket data")
        bitmap = int.from_bytes(bucket_data[:BITMAP_SIZE], "little")
        if buckets_size not in (0, BITMAP_SIZE + U32.size * bitmap.bit_count()):
            raise Malformed(at, f"the bucket data has {buckets_size:,} bytes for {bitmap.bit_count():,} buckets")
        if bitmap >> BUCKETS:
            raise Malformed(at, f"a bucket past the first {BUCKETS:,} is marked")
        with place.shifted(at + BITMAP_SIZE if bitmap else at).reading("symbol-buckets"):
            buckets = _cut_into_buckets(bitmap, bucket_data[BITMAP_SIZE:], count)
            records.check_entries(entries, buckets, place.shifted(gsi.HASH_HEADER.size))
        return count
    return None


def _cut_into_buckets(bitmap: int, starts: memoryview, count: int) -> list[tuple[int, int, int]]:
    if count and not starts:
        raise Malformed(0, f"no bucket holds the {count:,} entries")
    firsts: list[int] = []
    for position, start in enumerate(words(starts)):
        first, rest = divmod(start, ENTRY_IN_MEMORY)
        if rest or first >= count:
            cause = f"bucket start {start:,} is not {ENTRY_IN_MEMORY} times an entry's place"
            raise Malformed(U32.size * position, cause)
        if first <= firsts[-1] if firsts else first:
            raise Malformed(U32.size * position, f"bucket start {start:,} is out of order: they rise from 0")
        firsts.append(first)
    numbers = (bucket for bucket in range(bitmap.bit_length()) if bitmap >> bucket & 1)
    return [(bucket, *span) for bucket, span in zip(numbers, pairwise([*firsts, count]), strict=True)]
