"""An open file that several threads read and write, each at positions of its own."""

from __future__ import annotations

import os
import sys
import threading
from typing import BinaryIO

from typemerge._base.files import Buffer
from typemerge._base.outputs import writing_to


class SharedFile:
    """Takes no lock where the system has calls that name a position. Errors name the output `path`."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        self._file = file
        self._path = path
        self._lock = threading.Lock()
        try:
            self._descriptor: int | None = file.fileno()
        except OSError:  # It is in memory.
            self._descriptor = None

    def write(self, position: int, data: Buffer) -> None:
        with writing_to(self._path):
            if sys.platform != "win32" and self._descriptor is not None:
                while data:
                    written = os.pwrite(self._descriptor, data, position)
                    position, data = position + written, data[written:]
                return
            with self._lock:
                self._file.seek(position)
                self._file.write(data)

    def read(self, position: int, size: int) -> bytes:
        with writing_to(self._path):
            if sys.platform != "win32" and self._descriptor is not None:
                return os.pread(self._descriptor, size, position)
            with self._lock:
                self._file.seek(position)
                return self._file.read(size)

    def truncate(self, size: int) -> None:
        with writing_to(self._path):
            self._file.truncate(size)
