"""An open file that several threads read and write, each at positions of its own."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from typemerge._base.files import Buffer
from typemerge._base.outputs import StagedFile, writing_to


class SharedFile:
    """Takes no lock. Errors name the output `path`."""

    def __init__(self, file: StagedFile, path: str) -> None:
        self._file = file
        self._path = path

    def write(self, position: int, data: Buffer) -> None:
        with writing_to(self._path):
            while data:
                if sys.platform == "win32":
                    with self._handle_at(position) as handle:
                        written = handle.write(data)
                else:
                    written = os.pwrite(self._file.fileno(), data, position)
                position, data = position + written, data[written:]

    def read(self, position: int, size: int) -> bytes:
        with writing_to(self._path):
            if sys.platform == "win32":
                with self._handle_at(position) as handle:
                    return handle.read(size)
            return os.pread(self._file.fileno(), size, position)

    def truncate(self, size: int) -> None:
        with writing_to(self._path):
            self._file.truncate(size)

    @contextmanager
    def _handle_at(self, position: int) -> Iterator[io.FileIO]:
        """Windows makes the calls on one handle take turns, even those that name a position. So each thread that is
        at work borrows a handle of its own."""
        try:
            handle = self._file.idle_handles.pop()
        except IndexError:
            handle = io.FileIO(self._file.name, "r+")
        try:
            handle.seek(position)
            yield handle
        finally:
            self._file.idle_handles.append(handle)
