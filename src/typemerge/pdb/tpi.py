"""Streams 2 (TPI, the types) and 4 (IPI, the ids), which share one layout: a header, then the records.

Each has a hash stream with a hash value per record and, to find a record by its index, some (index, offset) pairs.
"""

import struct
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from typemerge._base.errors import LimitError, Malformed
from typemerge._base.files import Buffer
from typemerge.codeview._ids import blank_records
from typemerge.codeview._kinds import FIRST_INDEX
from typemerge.pdb import limits
from typemerge.pdb._hashes import index_records
from typemerge.pdb.container.msf import NO_STREAM
from typemerge.pdb.container.msf_writer import MsfWriter, StreamWriter
from typemerge.pdb.cursor import U32, Cursor
from typemerge.pdb.info import pack_map

TPI_STREAM = 2
IPI_STREAM = 4
HEADER = struct.Struct("<5I2H2I6I")
VERSION_V80 = 20040203
BUCKETS = 0x3FFFF

_VALUE_SIZE = 4
_PAIR = struct.Struct("<II")  # An index, and the offset of its record.
_LONGEST_TAIL = 256 * 1024


class TooManyTypes(LimitError):
    """TPI or IPI is full."""


class TpiHeader(NamedTuple):
    version: int
    header_size: int
    first_index: int
    end_index: int
    record_bytes: int
    hash_stream: int
    auxiliary_stream: int
    key_size: int
    buckets: int
    # The parts of the hash stream.
    values_offset: int
    values_size: int
    pairs_offset: int
    pairs_size: int
    adjusters_offset: int
    adjusters_size: int


def read_tpi(data: Buffer) -> tuple[TpiHeader, memoryview]:
    """The header and the records."""
    cursor = Cursor(data)
    header = TpiHeader._make(cursor.unpack(HEADER, "the header"))
    if header.header_size != HEADER.size or header.first_index != FIRST_INDEX:
        raise Malformed(0, f"the header (version {header.version}) is not that of Visual C++ 7 or later")
    return header, cursor.take(header.record_bytes, "the record data")


def pack_header(count: int, size: int, hash_stream: int, pairs_size: int, adjusters_size: int = 0) -> bytes:
    """For `count` records in `size` bytes. Their hash stream has the values, then the pairs, then the adjusters."""
    values_size = _VALUE_SIZE * count
    header = TpiHeader(
        version=VERSION_V80,
        header_size=HEADER.size,
        first_index=FIRST_INDEX,
        end_index=FIRST_INDEX + count,
        record_bytes=size,
        hash_stream=hash_stream,
        auxiliary_stream=NO_STREAM,
        key_size=_VALUE_SIZE,
        buckets=BUCKETS,
        values_offset=0,
        values_size=values_size,
        pairs_offset=values_size,
        pairs_size=pairs_size,
        adjusters_offset=values_size + pairs_size,
        adjusters_size=adjusters_size,
    )
    return HEADER.pack(*header)


class TpiWriter:
    """Takes records as the merger produces them; see its `RecordStream`."""

    def __init__(self, stream: StreamWriter) -> None:
        self._stream = stream
        self._values = bytearray()
        self._pairs: list[bytes] = []
        self._tail = bytearray()  # Appended records, gathered for one write.
        self._next_index = FIRST_INDEX  # Of the first record in the tail.
        self.count = 0
        self.size = 0
        self.adjusters: dict[int, int] = {}  # From a name's offset in /names to the index that a search finds first.
        stream.reserve(HEADER.size)

    def reserve(self, count: int, size: int) -> Callable[[Buffer], None]:
        self._write_tail()
        self._count(count, size)
        return self._room(size)

    def append(self, count: int, records: Buffer) -> None:
        self._count(count, len(records))
        self._tail += records
        if len(self._tail) >= _LONGEST_TAIL:
            self._write_tail()

    def adopt(self, count: int, size: int, values: Buffer, pairs: Buffer) -> Callable[[int, Buffer], None]:
        """Start with another PDB's records and hashes. Returns a function that puts a piece of them at its offset."""
        if (
            len(values) != _VALUE_SIZE * count
            or len(pairs) % _PAIR.size
            or (count and pairs[: _PAIR.size] != _PAIR.pack(FIRST_INDEX, 0))
        ):
            raise Malformed(0, "the hash stream does not fit the records")
        self._count(count, size)
        self._next_index, start = FIRST_INDEX + count, self._stream.reserve(size)
        self._values += values
        self._pairs.append(bytes(pairs))
        return lambda offset, piece: self._stream.write(start + offset, piece)

    def blank(self, dead: bytearray, items: bool) -> None:
        """Empty the records whose bytes in `dead` are set. Only the blocks that hold one are read and written again."""
        self._write_tail()
        blocks = [*_PAIR.iter_unpack(b"".join(self._pairs)), (FIRST_INDEX + self.count, self.size)]
        number = dead.find(1)
        while number >= 0:
            block = bisect_right(blocks, (FIRST_INDEX + number, self.size))
            (index, offset), (end_index, end) = blocks[block - 1], blocks[block]
            first, last = index - FIRST_INDEX, end_index - FIRST_INDEX
            records = self._stream.read(HEADER.size + offset, end - offset)
            blank_records(records, dead[first:last], items)
            self._values[_VALUE_SIZE * first : _VALUE_SIZE * last] = index_records(records, BUCKETS, index, offset)[0]
            self._stream.write(HEADER.size + offset, records)
            number = dead.find(1, last)

    def replace(self, records: Buffer) -> None:
        self._write_tail()
        self._values[:] = index_records(records, BUCKETS, FIRST_INDEX, 0)[0]
        self._stream.write(HEADER.size, records)

    def records(self, most: int = limits.STREAM_BYTES) -> bytearray:
        """The first `most` bytes of them."""
        records = self._stream.read(HEADER.size, min(self.size - len(self._tail), most))
        records += self._tail[: most - len(records)]
        return records

    def _count(self, count: int, size: int) -> None:
        self.count += count
        self.size += size
        if FIRST_INDEX + self.count - 1 > limits.LAST_INDEX:
            raise TooManyTypes(f"the {self._stream.name} stream would pass the last index, {limits.LAST_INDEX:#x}")
        if HEADER.size + self.size > limits.STREAM_BYTES:
            raise TooManyTypes(limits.too_long(self._stream.name))

    def _write_tail(self) -> None:
        if self._tail:
            self._room(len(self._tail))(self._tail)
            self._tail.clear()

    def _room(self, size: int) -> Callable[[Buffer], None]:
        """For the records that were counted last."""
        index, part, offset = self._next_index, len(self._pairs), self._stream.reserve(size)
        self._next_index = FIRST_INDEX + self.count
        self._pairs.append(b"")
        place = slice(len(self._values), _VALUE_SIZE * self.count)
        self._values += bytes(place.stop - place.start)

        def write(records: Buffer) -> None:
            self._values[place], self._pairs[part] = index_records(records, BUCKETS, index, offset - HEADER.size)
            self._stream.write(offset, records)

        return write

    def finish(self, container: MsfWriter) -> None:
        self._write_tail()
        hashes = container.add_stream(f"{self._stream.name} hash", self._values)
        hashes.append(pairs := b"".join(self._pairs))
        if self.adjusters:
            hashes.append(pack_map([(at & 0xFFFF, at, U32.pack(to)) for at, to in self.adjusters.items()]))
        adjusters_size = hashes.size - len(self._values) - len(pairs)
        self._stream.write(0, pack_header(self.count, self.size, hashes.number, len(pairs), adjusters_size))
