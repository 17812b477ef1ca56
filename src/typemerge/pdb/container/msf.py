"""The MSF container and its reader: numbered streams, each stored in any pages of a file.

Page 0 is the superblock. With pages of S bytes, pages k*S + 1 and k*S + 2 are reserved, for every k, for the two free
page maps. The superblock lists the pages that list the pages of the directory, and the directory holds the number of
streams, their sizes, and their pages.
"""

import struct
from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, count, pairwise
from operator import ne, sub

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge.pdb.container.reader import BadDirectory, ContainerReader, FileBytes

MAGIC = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0"
# Magic, page size, active free page map, page count, directory size, unused. Page numbers follow.
SUPERBLOCK = struct.Struct("<32sIIIII")
NIL_SIZE = 0xFFFFFFFF
NO_STREAM = 0xFFFF
READABLE_PAGE_SIZES = tuple(1 << bits for bits in range(9, 17))
WRITABLE_PAGE_SIZES = READABLE_PAGE_SIZES[:-1]  # LLVM's readers stop at 32,768.
USUAL_PAGE_SIZE = 4096  # All that older debuggers read.


def pages_for(size: int, page_size: int) -> int:
    return -(-size // page_size)


def is_reserved(page: int, page_size: int) -> bool:
    return page % page_size in (1, 2)


class MsfReader(ContainerReader):
    format = "MSF"

    def __init__(self, data: FileBytes) -> None:
        super().__init__(data)
        if len(data) < SUPERBLOCK.size or self.data[: len(MAGIC)] != MAGIC:
            raise Malformed(0, "not an MSF 7.00 file")
        fields: tuple[int, ...] = SUPERBLOCK.unpack(self.data[: SUPERBLOCK.size])[1:]
        self.page_size, self.active_map, self.page_count, self.directory_size, _ = fields
        if self.page_size not in READABLE_PAGE_SIZES:
            raise Malformed(len(MAGIC), f"{self.page_size} is not a legal page size")
        if self.page_count * self.page_size > len(data):
            raise Malformed(len(data), f"the file is cut short: its header counts {self.page_count:,} pages")
        directory_pages = pages_for(self.directory_size, self.page_size)
        list_end = SUPERBLOCK.size + 4 * pages_for(4 * directory_pages, self.page_size)
        if not 0 < directory_pages <= self.page_count or self.directory_size % 4 or list_end > self.page_size:
            raise BadDirectory(0, f"{self.directory_size:,} is not a possible size for the stream directory")
        self.list_pages = words(self.data[SUPERBLOCK.size : list_end])
        self.directory_pages = words(b"".join(self._runs(self.list_pages, 0, 4 * directory_pages)))
        self._directory = words(b"".join(self._runs(self.directory_pages, 0, self.directory_size)))
        listed = self._directory[1 : 1 + self._directory[0]]
        self.nil = {number for number, size in enumerate(listed) if size == NIL_SIZE}
        self.sizes = [0 if size == NIL_SIZE else size for size in listed]
        page_counts = (pages_for(size, self.page_size) for size in self.sizes)
        self._starts = list(accumulate(page_counts, initial=1 + self._directory[0]))
        # The second test keeps a small file from claiming huge streams by naming one page many times.
        if self._starts[-1] > len(self._directory) or self._starts[-1] - self._starts[0] > self.page_count:
            raise BadDirectory(self.directory_pages[0] * self.page_size, "the stream sizes do not fit the directory")

    def pages(self, stream: int) -> Sequence[int]:
        return self._directory[self._starts[stream] : self._starts[stream + 1]]

    def _parts(self, number: int, start: int, end: int) -> Iterator[Buffer]:
        first, skipped = divmod(start, self.page_size)
        pages = self._directory[self._starts[number] + first : self._starts[number] + pages_for(end, self.page_size)]
        return self._runs(pages, skipped, skipped + end - start)

    def _runs(self, pages: Sequence[int], start: int, end: int) -> Iterator[Buffer]:
        """Bytes `start` to `end` of the pages, with one slice of the file for each run of consecutive ones."""
        if max(pages) >= self.page_count:
            raise Malformed(max(pages) * self.page_size, f"page {max(pages):,} is past the last page")
        shifts = list(map(sub, pages, count()))  # It stays the same within a run.
        breaks = compress(count(1), map(ne, shifts, shifts[1:]))
        step = self.page_size
        for first, last in pairwise((0, *breaks, len(pages))):
            shift = shifts[first] * step
            yield self.data[shift + max(first * step, start) : shift + min(last * step, end)]


def words(data: Buffer) -> "array[int]":
    """The little-endian u32 values in `data`."""
    values = array("I")
    values.frombytes(data)
    return values
