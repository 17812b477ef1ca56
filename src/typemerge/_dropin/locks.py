"""Locks between links that run at once. The system frees one when its process ends, however that happens."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_FAR_BYTE = 0x7FFFFFFE  # Windows keeps readers from a locked range, so this one is past the end of the file.


def lock(descriptor: int) -> None:
    """Wait for the file. Closing it frees it."""
    if sys.platform == "win32":
        import msvcrt

        os.lseek(descriptor, _FAR_BYTE, os.SEEK_SET)
        while True:
            with suppress(PermissionError):
                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
                break
            time.sleep(0.01)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX)


@contextmanager
def lock_file(path: str) -> Iterator[None]:
    """Hold a lock by way of a file that exists only meanwhile."""
    while True:
        with open(path, "ab") as file:
            lock(file.fileno())
            if not _is_at(file.fileno(), path):  # The link that we waited for has removed it.
                continue
            try:
                yield
            finally:
                if sys.platform == "win32":
                    file.close()  # There an open file cannot be removed, so it stays if another link waits for it.
                with suppress(OSError):
                    os.unlink(path)
            return


def _is_at(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False
