"""Writes an MSF file while its streams are still growing.

A stream takes pages from the allocator as room is reserved in it. Reserving decides the layout, so it must happen in a
fixed order; any thread may then fill the room. Nothing is buffered.
"""

import threading
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise

from xxhash import xxh3_128_intdigest

from typemerge._base.errors import LimitError
from typemerge._base.files import Buffer
from typemerge._base.shared_file import SharedFile
from typemerge.pdb import limits
from typemerge.pdb.container.msf import MAGIC, SUPERBLOCK, pages_for

_ACTIVE_MAP = 1
_COPY_SIZE = 16 << 20
_SMALL_STREAMS_AT_ONCE = 256


class StreamWriter:
    """A stream that is being written, in runs of pages. Its name is only for messages."""

    __slots__ = ("_firsts", "_msf", "_runs", "name", "number", "size")

    def __init__(self, msf: "MsfWriter", number: int, name: str) -> None:
        self._msf = msf
        self.number = number
        self.name = name
        self.size = 0
        self._runs: list[range] = []  # Of consecutive pages.
        self._firsts = [0]  # How many pages precede each run, and how many there are in all.

    def reserve(self, size: int) -> int:
        """Lengthen the stream, and return the offset of the new room."""
        offset = self.size
        if offset + size > limits.STREAM_BYTES:
            raise LimitError(limits.too_long(self.name))
        self.size += size
        if missing := pages_for(self.size, self._msf.page_size) - self._firsts[-1]:
            for run in self._msf.allocate(missing):
                self._runs.append(run)
                self._firsts.append(self._firsts[-1] + len(run))
        return offset

    def write(self, offset: int, data: Buffer) -> None:
        view = memoryview(data)
        digest = xxh3_128_intdigest(view, self.number << 32 | offset)
        msf = self._msf
        with msf.lock:
            msf.content_digest += digest
        for position, start, end in self._extents(offset, len(view)):
            msf.file.write(position, view[start:end])

    def append(self, data: Buffer) -> None:
        self.write(self.reserve(len(data)), data)

    def read(self, offset: int, size: int) -> bytearray:
        data = bytearray(size)
        for position, start, end in self._extents(offset, size):
            data[start:end] = self._msf.file.read(position, end - start)
        return data

    def adopt(self, pages: Sequence[int], size: int) -> None:
        """Take over pages that already hold the stream's content."""
        for page in pages:
            self._runs.append(range(page, page + 1))
            self._firsts.append(len(self._runs))
        self.size = size

    def pages(self) -> Iterator[int]:
        return chain.from_iterable(self._runs)

    def _extents(self, offset: int, size: int) -> Iterator[tuple[int, int, int]]:
        """Cut a part of the stream into pieces: the position in the file, and the start and end within the part."""
        # Another thread may be reserving. It only appends to the lists, behind what is read here.
        page_size = self._msf.page_size
        run = bisect_right(self._firsts, offset // page_size) - 1
        start = 0
        while start < size:
            within = offset + start - self._firsts[run] * page_size
            end = min(size, start + len(self._runs[run]) * page_size - within)
            yield self._runs[run].start * page_size + within, start, end
            run, start = run + 1, end


class MsfWriter:
    """Hands out pages in rising order."""

    def __init__(self, file: SharedFile, page_size: int) -> None:
        self.file = file
        self.page_size = page_size
        self.page_count = 3
        self.streams: list[StreamWriter] = []
        self.lock = threading.Lock()
        # A sum over the writes, so that the order in which threads make them does not matter.
        self.content_digest = 0

    def add_stream(self, name: str, data: Buffer = b"") -> StreamWriter:
        if len(self.streams) >= limits.STREAMS:
            raise LimitError(f"the PDB would pass the limit of {limits.STREAMS:,} streams, of which a module takes one")
        stream = StreamWriter(self, len(self.streams), name)
        self.streams.append(stream)
        if data:
            stream.append(data)
        return stream

    def add_small_streams(self, name: str, contents: Sequence[bytes]) -> range:
        """Add a stream for each content with few writes, and return their numbers."""
        first = len(self.streams)
        for start in range(0, len(contents), _SMALL_STREAMS_AT_ONCE):
            batch = contents[start : start + _SMALL_STREAMS_AT_ONCE]
            starts = list(accumulate((pages_for(len(data), self.page_size) for data in batch), initial=0))
            padded = bytearray(starts[-1] * self.page_size)
            for data, page in zip(batch, starts, strict=False):
                padded[page * self.page_size : page * self.page_size + len(data)] = data
            whole = StreamWriter(self, len(self.streams), name)
            whole.append(padded)
            pages = list(whole.pages())
            for data, (page, end) in zip(batch, pairwise(starts), strict=True):
                self.add_stream(name).adopt(pages[page:end], len(data))
        return range(first, len(self.streams))

    def allocate(self, count: int) -> list[range]:
        runs = []
        while count:
            if self.page_count % self.page_size == 1:
                self.page_count += 2
            taken = min(count, (1 - self.page_count) % self.page_size)
            runs.append(range(self.page_count, self.page_count + taken))
            self.page_count += taken
            count -= taken
        return runs

    def fits(self, page_size: int) -> bool:
        """Whether the streams fit a file with such pages, with a directory that one page lists, as LLVM needs."""
        pages = sum(pages_for(stream.size, page_size) for stream in self.streams)
        directory_pages = pages_for(4 * (1 + len(self.streams) + pages), page_size)
        pages += 2 + directory_pages  # With the superblock and the list of the directory's pages.
        reserved = 2 * pages_for(pages - 1, page_size - 2)
        return pages + reserved <= limits.PAGES and 4 * directory_pages <= page_size

    def copy_to(self, other: "MsfWriter") -> None:
        for stream in self.streams:
            copy = other.add_stream(stream.name)
            for offset in range(0, stream.size, _COPY_SIZE):
                copy.append(stream.read(offset, min(_COPY_SIZE, stream.size - offset)))

    def finish(self) -> None:
        """Write the directory, the free page maps and the superblock. The streams must fit."""
        entries = array("I", [len(self.streams), *(stream.size for stream in self.streams)])
        for stream in self.streams:
            entries.extend(stream.pages())
        directory, page_list = (StreamWriter(self, 0, "directory") for _ in range(2))
        directory.append(entries.tobytes())
        page_list.append(array("I", directory.pages()).tobytes())
        self._write_free_page_maps()
        superblock = SUPERBLOCK.pack(MAGIC, self.page_size, _ACTIVE_MAP, self.page_count, directory.size, 0)
        self.file.write(0, superblock + array("I", page_list.pages()).tobytes())
        self.file.truncate(self.page_count * self.page_size)

    def _write_free_page_maps(self) -> None:
        """Every page of the file is in use. A set bit means free, and the bits past the last page are set."""
        whole, rest = divmod(self.page_count, 8)
        bitmap = bytes(whole) + bytes([0xFF << rest & 0xFF])
        for interval, page in enumerate(range(1, self.page_count, self.page_size)):
            part = bitmap[interval * self.page_size :][: self.page_size]
            self.file.write(page * self.page_size, 2 * part.ljust(self.page_size, b"\xff"))
