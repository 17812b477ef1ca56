"""Opening and mapping inputs.

A mapping lasts as long as a view of it does. Windows cannot replace a mapped file, so drop the views first.
"""

import mmap
import os
import stat
import sys
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from typemerge._base.errors import InputError, describe
from typemerge._base.text import encode

Buffer: TypeAlias = bytes | bytearray | memoryview
StrPath: TypeAlias = str | os.PathLike[str]

# Below this size a copy is cheaper than setting up a mapping and taking its page faults.
_SMALLEST_MAPPING = 64 * 1024
_TICKS_BEFORE_1970 = 11_644_473_600 * 10**7  # Windows counts from 1601, in units of 100 ns.
# Without O_NONBLOCK, opening a pipe would wait for a writer before it could be refused.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


class InputFile(NamedTuple):
    """A file as it was when first seen. It holds no descriptor, so any number can exist at once."""

    path: str
    size: int
    modified: int
    identity: tuple[int, int] | None  # As `file_identity` gives it, which is slow on Windows.

    def view(self, offset: int = 0, size: int | None = None) -> memoryview:
        """Open the file again and return a part of it."""
        current, data = _open(self.path, offset, size, self)
        if (current.size, current.modified) != (self.size, self.modified):
            raise InputError(f"{self.path}: the file changed while it was being read")
        return data


def nameable(text: str) -> str:
    """Text from an input, fit to name a file. Where the locale lacks its letters, file names are taken to be UTF-8."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return os.fsdecode(encode(text))
    return text


def path_list(paths: StrPath | Iterable[StrPath]) -> list[str]:
    """One path given in place of a list must not be taken letter by letter."""
    return [os.fspath(paths)] if isinstance(paths, str | os.PathLike) else [os.fspath(path) for path in paths]


def exists(path: str) -> bool:
    """A third of the cost of `os.path.exists`, for where it is asked of every input."""
    try:
        return os.access(path, os.F_OK)
    except ValueError:
        return False


def open_input(path: str) -> tuple[InputFile, memoryview]:
    return _open(path, 0, None)


def _open(path: str, offset: int, size: int | None, known: InputFile | None = None) -> tuple[InputFile, memoryview]:
    try:
        descriptor = os.open(path, _READ_FLAGS)
        try:
            file = (
                known if known and _version_of(descriptor) == (known.size, known.modified) else _stat(path, descriptor)
            )
            available = max(file.size - offset, 0)
            return file, _map(descriptor, offset, available if size is None else min(size, available))
        finally:
            os.close(descriptor)
    except OSError as error:
        raise InputError(f"{path}: {'is a folder' if os.path.isdir(path) else describe(error)}") from error
    except ValueError as error:
        raise InputError(f"{path}: not a usable file name") from error


def _stat(path: str, descriptor: int) -> InputFile:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: {'is a folder' if stat.S_ISDIR(status.st_mode) else 'not a regular file'}")
    return InputFile(path, status.st_size, status.st_mtime_ns, _identity(path, status))


def _version_of(descriptor: int) -> tuple[int, int]:
    """The file's size and time. On Windows `fstat` also asks the volume for its number, which takes much longer."""
    if sys.platform != "win32":
        return (status := os.fstat(descriptor)).st_size, status.st_mtime_ns
    import ctypes
    import msvcrt

    written = ctypes.c_int64()
    ctypes.windll.kernel32.GetFileTime(msvcrt.get_osfhandle(descriptor), None, None, ctypes.byref(written))
    return os.lseek(descriptor, 0, os.SEEK_END), 100 * (written.value - _TICKS_BEFORE_1970)


def _map(descriptor: int, offset: int, size: int) -> memoryview:
    if size < _SMALLEST_MAPPING:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return memoryview(os.read(descriptor, size))
    skipped = offset % mmap.ALLOCATIONGRANULARITY
    mapping = mmap.mmap(descriptor, skipped + size, access=mmap.ACCESS_READ, offset=offset - skipped)
    return memoryview(mapping)[skipped:]


def file_identity(path: str) -> tuple[int, int] | None:
    """A value that is equal for two names of one file, or None if there is no such file."""
    try:
        return _identity(path, os.stat(path))
    except (OSError, ValueError):
        return None


def _identity(path: str, status: os.stat_result) -> tuple[int, int]:
    # Some network file systems on Windows number no files.
    return status.st_dev, status.st_ino or hash(os.path.normcase(os.path.realpath(path)))
