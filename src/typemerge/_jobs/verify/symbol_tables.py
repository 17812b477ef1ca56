"""Checks the globals and publics streams."""

from __future__ import annotations

from itertools import pairwise

from typemerge._base.errors import Malformed
from typemerge._jobs.verify._globals import GlobalRecords
from typemerge._jobs.verify._log import Log, Place, Rule
from typemerge._jobs.verify._symbols import ModuleChecker
from typemerge._jobs.verify.findings import reading
from typemerge.pdb import gsi
from typemerge.pdb.cursor import U32, Cursor
from typemerge.pdb.dbi_reader import DbiStream
from typemerge.pdb.msf_reader import MsfReader, words

_BUCKETS = 4096
_BITMAP_SIZE = 516  # A bit for each bucket and one more, in whole words.
_ENTRY_SIZE = 8
_START_UNIT = 12  # The size of an entry in the memory of a 32-bit reader.
_THUNK_SECTION_SIZE = 8


def check_symbol_tables(msf: MsfReader, dbi: DbiStream, checker: ModuleChecker, log: Log) -> GlobalRecords | None:
    """None if the stream of records cannot be cut into records."""
    header = dbi.header
    place = log.at(f"stream {header.records_stream} (symbol records)")
    with reading(place, Rule.SYMBOL_ENTRIES):
        records = GlobalRecords(msf.stream(header.records_stream), place, checker, len(dbi.modules))
        if data := msf.stream(header.globals_stream):
            _check_hash_table(data, records, log.at(f"stream {header.globals_stream} (globals)"))
        if data := msf.stream(header.publics_stream):
            _check_publics(data, records, log.at(f"stream {header.publics_stream} (publics)"))
        return records
    return None


def _check_publics(data: memoryview, records: GlobalRecords, place: Place) -> None:
    with reading(place, Rule.ADDRESS_MAP):
        cursor = Cursor(data)
        table_size, map_size, thunks, _, _, _, sections = cursor.unpack(gsi.PUBLICS_HEADER, "the header")
        table = cursor.take(table_size, "the hash table")
        count = _check_hash_table(table, records, place.shifted(gsi.PUBLICS_HEADER.size))
        at = cursor.offset
        records.check_address_map(cursor.take(map_size, "the address map"), place.shifted(at))
        if count is not None and map_size != U32.size * count:
            place.error(Rule.ADDRESS_MAP, at, f"the address map has {map_size:,} bytes for {count:,} publics")
        cursor.take(U32.size * thunks + _THUNK_SECTION_SIZE * sections, "the table of thunks")


def _check_hash_table(data: memoryview, records: GlobalRecords, place: Place) -> int | None:
    """Return the number of entries, or None if they cannot be read."""
    with reading(place, Rule.SYMBOL_BITMAP):
        cursor = Cursor(data)
        signature, version, entries_size, buckets_size = cursor.unpack(gsi.HASH_HEADER, "the hash table's header")
        if (signature, version) != (gsi.HASH_SIGNATURE, gsi.HASH_VERSION):
            raise Malformed(0, "the hash table is not that of Visual C++ 7 or later")
        entries = cursor.take(entries_size, "the list of entries")
        count, rest = divmod(len(entries), _ENTRY_SIZE)
        if rest:
            raise Malformed(0, f"{entries_size:,} bytes are no whole number of entries")
        at = cursor.offset
        bucket_data = cursor.take(buckets_size, "the bucket data")
        bitmap = int.from_bytes(bucket_data[:_BITMAP_SIZE], "little")
        if buckets_size not in (0, _BITMAP_SIZE + U32.size * bitmap.bit_count()):
            raise Malformed(at, f"the bucket data has {buckets_size:,} bytes for {bitmap.bit_count():,} buckets")
        if bitmap >> _BUCKETS:
            raise Malformed(at, f"a bucket past the first {_BUCKETS:,} is marked")
        with reading(place.shifted(at + _BITMAP_SIZE if bitmap else at), Rule.SYMBOL_BUCKETS):
            buckets = _cut_into_buckets(bitmap, bucket_data[_BITMAP_SIZE:], count)
            records.check_entries(entries, buckets, place.shifted(gsi.HASH_HEADER.size))
        return count
    return None


def _cut_into_buckets(bitmap: int, starts: memoryview, count: int) -> list[tuple[int, int, int]]:
    if count and not starts:
        raise Malformed(0, f"no bucket holds the {count:,} entries")
    firsts: list[int] = []
    for position, start in enumerate(words(starts)):
        first, rest = divmod(start, _START_UNIT)
        if rest or first >= count:
            raise Malformed(U32.size * position, f"bucket start {start:,} is not {_START_UNIT} times an entry's place")
        if first <= firsts[-1] if firsts else first:
            raise Malformed(U32.size * position, f"bucket start {start:,} is out of order: they rise from 0")
        firsts.append(first)
    numbers = (bucket for bucket in range(bitmap.bit_length()) if bitmap >> bucket & 1)
    return [(bucket, *span) for bucket, span in zip(numbers, pairwise([*firsts, count]), strict=True)]
