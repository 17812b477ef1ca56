"""Reads PDBs, and builds the smallest type servers that a linker accepts."""

import struct
from pathlib import Path

from support.records import FIRST, split, words

MAGIC = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0"


def msf(streams, page_size=4096):
    pages = [b""] * 3

    def store(data):
        numbers = []
        for at in range(0, len(data), page_size):
            while len(pages) % page_size in (1, 2):
                pages.append(b"")
            numbers.append(len(pages))
            pages.append(data[at : at + page_size])
        return words(*numbers)

    directory = words(len(streams), *map(len, streams)) + b"".join(map(store, streams))
    lists = store(store(directory))
    pages[0] = MAGIC + words(page_size, 1, len(pages), len(directory), 0) + lists
    return b"".join(page.ljust(page_size, b"\0") for page in pages)


def type_stream(records):
    data = b"".join(records)
    return words(20040203, 56, FIRST, FIRST + len(records), len(data), 0xFFFFFFFF, 4, 0x3FFFF, *[0] * 6) + data


def server_pdb(guid, types, items=(), page_size=4096, strings=None, age=1):
    """With `items=None` there is no IPI, and stream 4 is something else, as in Visual Studio 2010."""
    names = words(7) + b"/names\0" + words(1, 1, 1, 1, 0, 0, 5) if strings else words(0, 0, 1, 0, 0)
    features = b"" if items is None else words(20140508)
    info = words(20000404, 0, age) + guid + names + words(0) + features
    streams = [b"", info, type_stream(types), b"", b"\xfe\xef\xfe\xef" if items is None else type_stream(items)]
    if strings:
        streams.append(words(0xEFFEEFFE, 1, len(strings)) + strings + words(1, 0, 0))
    return msf(streams, page_size)


class Pdb:
    def __init__(self, source):
        self.data = source if isinstance(source, bytes) else Path(source).read_bytes()
        self.page_size, _, self.page_count, size = struct.unpack_from("<4I", self.data, 32)
        count = self._pages_for(size)
        self.list_pages = struct.unpack_from(f"<{self._pages_for(4 * count)}I", self.data, 52)
        self.directory_pages = struct.unpack_from(f"<{count}I", self._join(self.list_pages))
        directory = iter(struct.unpack_from(f"<{size // 4}I", self._join(self.directory_pages)))
        self.sizes = [next(directory) % 0xFFFFFFFF for _ in range(next(directory))]
        self.pages = [[next(directory) for _ in range(self._pages_for(size))] for size in self.sizes]

    def _pages_for(self, size):
        return -(-size // self.page_size)

    def _join(self, pages):
        return b"".join(self.data[page * self.page_size : (page + 1) * self.page_size] for page in pages)

    def stream(self, number):
        return self._join(self.pages[number])[: self.sizes[number]]

    @property
    def guid(self):
        return self.stream(1)[12:28]

    @property
    def types(self):
        return split(self.stream(2)[56:])

    @property
    def items(self):
        return split(self.stream(4)[56:])

    @property
    def records(self):
        return self.types, self.items

    def named_stream(self, name):
        info = self.stream(1)
        (size,) = struct.unpack_from("<I", info, 28)
        names, rest = info[32 : 32 + size], info[32 + size :]
        count, _, present = struct.unpack_from("<3I", rest)
        (deleted,) = struct.unpack_from("<I", rest, 12 + 4 * present)
        pairs = struct.iter_unpack("<II", rest[16 + 4 * (present + deleted) :][: 8 * count])
        return self.stream({names[at:].split(b"\0")[0].decode(): stream for at, stream in pairs}[name])

    @property
    def modules(self):
        """The (name, library) of each module."""
        dbi = self.stream(3)
        at, end, found = 64, 64 + struct.unpack_from("<I", dbi, 24)[0], []
        while at < end:
            name, library, _ = dbi[at + 64 : at + 64 + 8192].split(b"\0", 2)
            found.append((name.decode(), library.decode()))
            at += 64 + len(name) + len(library) + 2 + 3 & ~3
        return found
