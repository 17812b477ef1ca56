"""Mapping inputs, and replacing outputs atomically.

A mapping lasts as long as a view of it does. Windows cannot replace a mapped file, so drop the views first.
"""

from __future__ import annotations

import mmap
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple, TypeAlias

from typemerge._base.errors import InputError, OutputError, UsageError, describe
from typemerge._base.text import encode

Buffer: TypeAlias = bytes | bytearray | memoryview
StrPath: TypeAlias = str | os.PathLike[str]

# Below this size a copy is cheaper than setting up a mapping and taking its page faults.
_SMALLEST_MAPPING = 64 * 1024
# Without O_NONBLOCK, opening a pipe would wait for a writer before it could be refused.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
# On Windows, virus scanners and indexers hold a new file for a moment. In seconds.
_WAITS_FOR_LOCK = (0.02, 0.1, 0.4) if os.name == "nt" else ()


class InputFile(NamedTuple):
    """A file as it was when first seen. It holds no descriptor, so any number can exist at once."""

    path: str
    size: int
    modified: int

    def view(self, offset: int = 0, size: int | None = None) -> memoryview:
        """Open the file again and return a part of it."""
        current, data = _open(self.path, offset, self.size - offset if size is None else size)
        if current != self:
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


def _open(path: str, offset: int, size: int | None) -> tuple[InputFile, memoryview]:
    try:
        descriptor = os.open(path, _READ_FLAGS)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise InputError(f"{path}: {'is a folder' if stat.S_ISDIR(status.st_mode) else 'not a regular file'}")
            available = max(status.st_size - offset, 0)
            data = _map(descriptor, offset, available if size is None else min(size, available))
        finally:
            os.close(descriptor)
    except OSError as error:
        raise InputError(f"{path}: {'is a folder' if os.path.isdir(path) else describe(error)}") from error
    except ValueError as error:
        raise InputError(f"{path}: not a usable file name") from error
    return InputFile(path, status.st_size, status.st_mtime_ns), data


def _map(descriptor: int, offset: int, size: int) -> memoryview:
    if size < _SMALLEST_MAPPING:
        if offset:
            os.lseek(descriptor, offset, os.SEEK_SET)
        return memoryview(os.read(descriptor, size))
    skipped = offset % mmap.ALLOCATIONGRANULARITY
    mapping = mmap.mmap(descriptor, skipped + size, access=mmap.ACCESS_READ, offset=offset - skipped)
    return memoryview(mapping)[skipped:]


@contextmanager
def replacing(path: str, like: os.stat_result | None = None) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` if the block succeeds, and vanishes if it does not.

    With `like`, the new file gets those permissions and times.
    """
    target = _real_output(path)
    temporary = os.path.join(os.path.dirname(target), f"typemerge-{os.urandom(6).hex()}.tmp")
    if os.path.exists(target) and not os.path.isfile(target):
        raise OutputError(f"{path}: cannot write: {'is a folder' if os.path.isdir(target) else 'not a regular file'}")
    try:
        with open(temporary, "x+b") as file:
            yield file
        if like is not None:
            os.utime(temporary, ns=(like.st_atime_ns, like.st_mtime_ns))
            os.chmod(temporary, stat.S_IMODE(like.st_mode))
        move_file(temporary, target)
    except OSError as error:
        locked = isinstance(error, PermissionError) and error.filename2 is not None
        hint = " (is it open in a debugger or another program?)" if locked else ""
        raise OutputError(f"{path}: cannot write: {describe(error)}{hint}") from error
    finally:
        if os.path.exists(temporary):
            with suppress(OSError):
                os.chmod(temporary, stat.S_IWRITE)  # Windows does not delete a read-only file.
            with suppress(OSError):
                os.unlink(temporary)


def _real_output(path: str) -> str:
    # `realpath` would turn these into the name of a folder, or of a file that was not meant.
    if os.path.basename(path) and "\0" not in path:
        with suppress(ValueError):
            return os.path.realpath(path)
    raise OutputError(
        f"{path or repr(path)}: cannot write: {'is a folder' if os.path.isdir(path) else 'not a file name'}"
    )


def move_file(source: str, target: str) -> None:
    for wait in _WAITS_FOR_LOCK:
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(wait)
    return os.replace(source, target)


def write_file(path: str, data: Buffer) -> None:
    with replacing(path) as file:
        file.write(data)


def refuse_overwriting(outputs: Iterable[str], inputs: Iterable[str]) -> None:
    """Raise unless the outputs differ from each other and from every input, under any spelling or link."""
    seen: set[str] = set()
    existing: dict[tuple[int, int], str] = {}
    for output in outputs:
        real = os.path.normcase(_real_output(output))
        if real in seen:
            raise UsageError(f"{output}: named for two outputs")
        seen.add(real)
        if identity := file_identity(output):
            existing[identity] = output
    if existing:
        for path in inputs:
            if (identity := file_identity(path)) in existing:
                raise OutputError(f"{existing[identity]}: refusing to overwrite the input {path}")


def file_identity(path: str) -> tuple[int, int] | None:
    """A value that is equal for two names of one file, or None if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    # Some network file systems on Windows number no files.
    return status.st_dev, status.st_ino or hash(os.path.normcase(os.path.realpath(path)))
