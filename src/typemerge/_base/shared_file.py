"""An open file that several threads read and write, each at positions of its own."""

from __future__ import annotations

import os
import sys
import threading
from typing import BinaryIO

from typemerge._base.files import Buffer


class SharedFile:
    """Takes no lock where the system has calls that name a position."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._lock = threading.Lock()
        try:
            self._descriptor: int | None = file.fileno()
        except OSError:  # It is in memory.
            self._descriptor = None

    def write(self, position: int, data: Buffer) -> None:
        if sys.platform != "win32" and self._descriptor is not None:
            while data:
                written = os.pwrite(self._descriptor, data, position)
                position, data = position + written, data[written:]
            return
        with self._lock:
            self._file.seek(position)
            self._file.write(data)

    def read(self, position: int, size: int) -> bytes:
        if sys.platform != "win32" and self._descriptor is not None:
            return os.pread(self._descriptor, size, position)
        with self._lock:
            self._file.seek(position)
            return self._file.read(size)

    def truncate(self, size: int) -> None:
        self._file.truncate(size)
