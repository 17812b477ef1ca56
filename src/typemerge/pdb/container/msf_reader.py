"""Reads the streams of an MSF file. Faults carry offsets in the file."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from itertools import accumulate

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge.pdb.container.msf import MAGIC, NIL_SIZE, READABLE_PAGE_SIZES, SUPERBLOCK, pages_for


class BadDirectory(Malformed):
    """The fault is in the stream directory, and not in the superblock."""


class MsfReader:
    def __init__(self, data: Buffer) -> None:
        self.data = memoryview(data)
        if len(data) < SUPERBLOCK.size or self.data[: len(MAGIC)] != MAGIC:
            raise Malformed(0, "not an MSF 7.00 file")
        fields: tuple[int, ...] = SUPERBLOCK.unpack_from(data)[1:]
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
        self.directory_pages = words(self._join(self.list_pages, 4 * directory_pages))
        self._directory = words(self._join(self.directory_pages, self.directory_size))
        count = self._directory[0]
        self.sizes = [0 if size == NIL_SIZE else size for size in self._directory[1 : 1 + count]]
        self._starts = list(accumulate((pages_for(size, self.page_size) for size in self.sizes), initial=1 + count))
        # The second test keeps a small file from claiming huge streams by naming one page many times.
        if self._starts[-1] > len(self._directory) or self._starts[-1] - self._starts[0] > self.page_count:
            raise BadDirectory(self.directory_pages[0] * self.page_size, "the stream sizes do not fit the directory")

    def pages(self, stream: int) -> Sequence[int]:
        return self._directory[self._starts[stream] : self._starts[stream + 1]]

    def stream(self, number: int) -> memoryview:
        """The stream's bytes; none if there is no such stream."""
        return self._join(self.pages(number), self.sizes[number]) if number < len(self.sizes) else self.data[:0]

    def _join(self, pages: Sequence[int], size: int) -> memoryview:
        if pages and max(pages) >= self.page_count:
            raise Malformed(max(pages) * self.page_size, f"page {max(pages):,} is past the last page")
        step = self.page_size
        joined = bytearray(len(pages) * step)
        for position, page in enumerate(pages):
            joined[position * step : (position + 1) * step] = self.data[page * step : (page + 1) * step]
        return memoryview(joined)[:size]


def words(data: Buffer) -> array[int]:
    """The little-endian u32 values in `data`."""
    values = array("I")
    values.frombytes(data)
    return values
