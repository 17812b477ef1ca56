"""MSFZ, the compressed container, as docs/pdb/msfz.md of microsoft/pdb-rs specifies it.

Chunks are compressed one by one, and a table lists them. The directory gives each stream as a list of fragments, each
a range of the file or of the decompressed chunks, which count as one array in the order of the table.
The reader checks every size when it opens a file, and expands chunks on demand.
"""

import struct
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import zstandard

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge.pdb import limits
from typemerge.pdb.container.msf import NIL_SIZE, USUAL_PAGE_SIZE, pages_for
from typemerge.pdb.container.reader import BadDirectory, ContainerReader, FileBytes

MAGIC = b"Microsoft MSFZ Container\r\n\x1aALD\0\0"
HEADER = struct.Struct("<32s3Q6I")
CHUNK = struct.Struct("<QIII")
# Size and location. A size of 0 ends a stream's list and NIL_SIZE stands for it; neither has a location.
FRAGMENT = struct.Struct("<IQ")
IN_CHUNK = 1 << 63  # Such a location has the chunk's number in its upper half, and an offset in it in its lower.
VERSION = 0
STORED, ZSTD, DEFLATE = range(3)
LARGEST_CHUNK = 256 << 20  # Writers use 4 MiB.
_LARGEST_DIRECTORY = 16 << 20
# The most that each method can make of one byte.
_BEST_RATIOS = {STORED: 1, ZSTD: 32768, DEFLATE: 1032}
_RECENT_CHUNKS = 2
_MOST_EXPANSIONS = 4


class Header(NamedTuple):
    magic: bytes
    version: int
    directory_offset: int
    table_offset: int
    stream_count: int
    directory_compression: int
    directory_stored_size: int
    directory_size: int
    chunk_count: int
    table_size: int


class Chunk(NamedTuple):
    offset: int
    compression: int
    stored_size: int
    size: int


class _Fragment(NamedTuple):
    start: int  # In its stream.
    size: int
    in_chunks: bool
    position: int  # In the file, or in all the decompressed chunks.


class MsfzReader(ContainerReader):
    """`page_size` and `page_count` say what the streams would take in an MSF file."""

    format = "MSFZ"

    def __init__(self, data: FileBytes) -> None:
        super().__init__(data)
        if len(data) < HEADER.size or self.data[: len(MAGIC)] != MAGIC:
            raise Malformed(0, "the MSFZ header is damaged or cut short")
        header = Header._make(HEADER.unpack(self.data[: HEADER.size]))
        if header.version != VERSION:
            raise Malformed(len(MAGIC), f"MSFZ version {header.version} is unknown; only {VERSION} is read")
        self._chunks = self._read_table(header)
        self._chunk_starts = list(accumulate((chunk.size for chunk in self._chunks), initial=0))
        self._recent: dict[int, bytes] = {}
        self._pinned: dict[int, bytes] = {}
        self._expansions: Counter[int] = Counter()

        directory = Chunk(
            header.directory_offset, header.directory_compression, header.directory_stored_size, header.directory_size
        )
        self._check_chunk(directory, "the stream directory", 0, _LARGEST_DIRECTORY)
        self.nil = set()
        self._fragments = self._read_directory(self._expand(directory), header)
        self.sizes = [sum(fragment.size for fragment in stream) for stream in self._fragments]
        if max(self.sizes) > limits.STREAM_BYTES:
            raise BadDirectory(directory.offset, f"a stream passes the limit of {limits.STREAM_BYTES:,} bytes")
        self._check_overlaps(header, directory)
        self.page_size = USUAL_PAGE_SIZE
        self.page_count = sum(pages_for(size, self.page_size) for size in self.sizes)

    def _read_table(self, header: Header) -> list[Chunk]:
        start, end = header.table_offset, header.table_offset + header.table_size
        if header.table_size != header.chunk_count * CHUNK.size:
            raise Malformed(0, f"{header.chunk_count:,} chunks do not make a table of {header.table_size:,} bytes")
        if end > len(self.data):
            raise Malformed(len(self.data), "the file is cut short: the chunk table ends after it")
        chunks = list(map(Chunk._make, CHUNK.iter_unpack(self.data[start:end])))
        for number, chunk in enumerate(chunks):
            self._check_chunk(chunk, f"chunk {number}", start + number * CHUNK.size, LARGEST_CHUNK)
        return chunks

    def _check_chunk(self, chunk: Chunk, name: str, at: int, largest: int) -> None:
        if chunk.compression not in _BEST_RATIOS:
            raise Malformed(at, f"{name} has the unknown compression {chunk.compression}")
        if chunk.offset + chunk.stored_size > len(self.data):
            raise Malformed(at, f"the file is cut short: {name} ends after it")
        if chunk.size > largest:
            raise Malformed(at, f"{name} claims {chunk.size:,} bytes, and the limit is {largest:,}")
        if not 0 < chunk.size <= chunk.stored_size * _BEST_RATIOS[chunk.compression]:
            raise Malformed(at, f"{name} claims {chunk.size:,} bytes, which its {chunk.stored_size:,} cannot hold")

    def _read_directory(self, data: bytes, header: Header) -> list[list[_Fragment]]:
        if not 0 < header.stream_count <= limits.STREAMS:
            raise BadDirectory(0, f"{header.stream_count:,} is not a possible number of streams")
        streams: list[list[_Fragment]] = [[] for _ in range(header.stream_count)]
        padded, at = data + bytes(FRAGMENT.size), 0
        for number, fragments in enumerate(streams):
            start = 0
            while at + 4 <= len(data):
                size, location = FRAGMENT.unpack_from(padded, at)
                if size == NIL_SIZE and not fragments:
                    self.nil.add(number)
                if size == 0 or number in self.nil:
                    break
                in_chunks = location >= IN_CHUNK
                if in_chunks:
                    chunk, offset = divmod(location - IN_CHUNK, 1 << 32)
                    location = self._chunk_starts[min(chunk, len(self._chunks))] + offset
                if location + size > (self._chunk_starts[-1] if in_chunks else len(self.data)):
                    whole = "last chunk" if in_chunks else "file"
                    raise BadDirectory(header.directory_offset, f"stream {number} ends after the {whole}")
                fragments.append(_Fragment(start, size, in_chunks, location))
                start, at = start + size, at + FRAGMENT.size
            else:
                raise BadDirectory(header.directory_offset, f"the stream directory ends within stream {number}")
            at += 4
        return streams

    def _check_overlaps(self, header: Header, directory: Chunk) -> None:
        """By sharing bytes, a small file could claim streams of any size."""
        in_file = [(0, HEADER.size), (header.table_offset, header.table_size)]
        in_file += [(chunk.offset, chunk.stored_size) for chunk in (directory, *self._chunks)]
        in_chunks: list[tuple[int, int]] = []
        for stream in self._fragments:
            for fragment in stream:
                (in_chunks if fragment.in_chunks else in_file).append((fragment.position, fragment.size))
        for ranges, whole in ((in_file, "the file"), (in_chunks, "the decompressed chunks")):
            for (start, size), (following, _) in pairwise(sorted(part for part in ranges if part[1])):
                if start + size > following:
                    raise BadDirectory(directory.offset, f"offset {following:#x} of {whole} has two owners")

    def _parts(self, number: int, start: int, end: int) -> Iterator[Buffer]:
        fragments = self._fragments[number]
        which = bisect_right(fragments, start, key=lambda fragment: fragment.start) - 1
        while start < end:
            fragment = fragments[which]
            position = fragment.position + start - fragment.start
            size = min(end, fragment.start + fragment.size) - start
            if fragment.in_chunks:
                chunk = bisect_right(self._chunk_starts, position) - 1
                part: Buffer = memoryview(self._chunk(chunk))[position - self._chunk_starts[chunk] :][:size]
            else:
                part = self.data[position : position + size]
            yield part
            start += len(part)
            which += start == fragment.start + fragment.size

    def check(self) -> None:
        for chunk in self._chunks:
            self._expand(chunk)

    def _chunk(self, number: int) -> bytes:
        """The last few are kept. So is one that is needed again and again, lest time grow with the square."""
        data = self._pinned.get(number) or self._recent.pop(number, None)
        if data is None:
            data = self._expand(self._chunks[number])
            self._expansions[number] += 1
            if self._expansions[number] >= _MOST_EXPANSIONS:
                self._pinned[number] = data
        self._recent = dict([*self._recent.items(), (number, data)][-_RECENT_CHUNKS:])
        return data

    def _expand(self, chunk: Chunk) -> bytes:
        """One byte more than the claimed size is asked for, and no more, whatever the data itself claims."""
        stored = self.data[chunk.offset : chunk.offset + chunk.stored_size]
        try:
            if chunk.compression == ZSTD:
                data = zstandard.ZstdDecompressor().stream_reader(stored, read_across_frames=True).read(chunk.size + 1)
            elif chunk.compression == DEFLATE:
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(stored, chunk.size + 1)
            else:
                data = bytes(stored)
        except (zstandard.ZstdError, zlib.error) as error:
            raise Malformed(chunk.offset, f"the compressed data is damaged: {error}") from None
        if len(data) != chunk.size:
            raise Malformed(chunk.offset, f"the compressed data does not hold the {chunk.size:,} bytes that it claims")
        return data
