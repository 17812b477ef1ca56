"""What the readers of both containers offer. Their faults carry offsets in the file."""

import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from typemerge._base.errors import InputError, Malformed, describe
from typemerge._base.files import Buffer

PIECE = 4 << 20  # How much of a stream is held at once while it is copied.


class BadDirectory(Malformed):
    """The fault is in the stream directory, and not in the file's header."""


class FileSlices:
    """An open file that is sliced like a buffer. Unlike a mapping, what was read does not go on counting as memory."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        self._file = file
        self._path = path
        self._size = file.seek(0, 2)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice) -> bytes:
        start, end, _ = part.indices(self._size)
        try:
            data = self._read(start, max(end - start, 0))
        except OSError as error:
            raise InputError(f"{self._path}: {describe(error)}") from error
        if len(data) < end - start:
            raise InputError(f"{self._path}: the file changed while it was being read")
        return data

    def _read(self, start: int, size: int) -> bytes:
        """Any thread may read. `pread` needs no lock, but stops short of 2 GiB."""
        if sys.platform != "win32" and size < 1 << 30:
            return os.pread(self._file.fileno(), size, start)
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


FileBytes: TypeAlias = Buffer | FileSlices


class ContainerReader(ABC):
    """The numbered streams of a file."""

    format: str
    sizes: list[int]
    nil: set[int]  # The numbers that are not in use. They read as empty streams.
    page_size: int
    page_count: int

    def __init__(self, data: FileBytes) -> None:
        self.data = data if isinstance(data, FileSlices) else memoryview(data)

    def size(self, number: int) -> int:
        return self.sizes[number] if number < len(self.sizes) else 0

    def stream(self, number: int, offset: int = 0, size: int | None = None) -> memoryview:
        """A writable copy of the stream, or of as much of the given range as it has; empty if there is no stream."""
        end = self.size(number) if size is None else min(offset + size, self.size(number))
        data = bytearray()
        for part in self._parts(number, offset, end) if 0 <= offset < end else ():
            data += part  # `join` would hold all the parts at once.
        return memoryview(data)

    def check(self) -> None:  # noqa: B027
        """Raise the faults that only decompressing would show."""

    @abstractmethod
    def _parts(self, number: int, start: int, end: int) -> Iterator[Buffer]:
        """The bytes of a range that lies within the stream."""
