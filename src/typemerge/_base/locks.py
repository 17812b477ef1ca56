"""Locks between links that run at once. The system frees one when its process ends, however that happens."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_FAR_BYTE = 0x7FFFFFFE  # Windows keeps readers from a locked range, so this one is past the end of the file.
_FLAGS = os.O_WRONLY | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0)


def lock(descriptor: int, wait: bool = True) -> None:
    """Closing the file frees it. Without `wait`, raise `BlockingIOError` if another has it."""
    if sys.platform == "win32":
        import msvcrt

        os.lseek(descriptor, _FAR_BYTE, os.SEEK_SET)
        while True:
            with suppress(PermissionError):
                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
                return
            if not wait:
                raise BlockingIOError
            time.sleep(0.01)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))


@contextmanager
def lock_file(path: str, wait: bool = True) -> Iterator[None]:
    """Hold a lock by way of a file that exists only meanwhile."""
    while True:
        with open(os.open(path, _FLAGS, 0o666), "wb") as file:
            is_taken = False
            try:
                lock(file.fileno(), wait)
                if is_taken := not _is_at(file.fileno(), path):  # Its last holder has removed it meanwhile.
                    continue
            except BlockingIOError:
                is_taken = True
                raise
            else:
                yield
                return
            finally:
                if not is_taken:
                    if sys.platform == "win32":
                        file.close()  # There an open file cannot be removed, so it stays if another link waits for it.
                    with suppress(OSError):
                        os.unlink(path)


def _is_at(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False
