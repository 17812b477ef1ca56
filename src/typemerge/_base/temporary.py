"""Names for files and folders that must not outlive a job."""

import os
import stat
import weakref
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

from typemerge._base.locks import lock_file

_LONGEST_PLAIN_PATH = 247  # Of a folder on Windows. A temporary name may pass that where the output's own does not.


class Temporary:
    """What has this name is removed at exit at the latest, even if a signal cuts the clean-up short."""

    def __init__(self, folder: str, name: str | None = None) -> None:
        self.path = _path_of(folder, name or os.urandom(6).hex())
        self._at_exit = weakref.finalize(self, _remove, os.path.abspath(self.path))

    def remove(self) -> None:
        if self._at_exit.alive:
            _remove(self.path)
            self.keep()

    def keep(self) -> None:
        self._at_exit.detach()


@contextmanager
def temporaries(folder: str, purpose: str | None = None) -> Iterator[tuple[Temporary, Temporary]]:
    """Two names, which are removed at the end.

    With a `purpose`, such as an output's name, they follow from it, so that the next job removes what a killed one
    left. A lock marks them as in use, and a job that finds them so takes the next number.
    """
    with ExitStack() as stack:
        names = None
        with suppress(OSError):  # As on a file system without locks.
            names = None if purpose is None else _claim(folder, purpose, stack)
        first, second = (Temporary(folder, name) for name in names or (None, None))
        stack.callback(first.remove)
        stack.callback(second.remove)
        yield first, second


def _claim(folder: str, purpose: str, stack: ExitStack) -> list[str]:
    claimed: list[str] = []
    for number in count():
        guard, *names = (f"{zlib.crc32(os.fsencode(purpose)):08x}-{number}{part}" for part in ("", "a", "b"))
        paths = [_path_of(folder, name) for name in names]
        if claimed and not any(map(os.path.lexists, (_path_of(folder, guard), *paths))):
            break
        with suppress(BlockingIOError), ExitStack() as held:
            held.enter_context(lock_file(_path_of(folder, guard), wait=False))
            for path in filter(os.path.lexists, paths):
                _remove(path)
            if not claimed and not any(map(os.path.lexists, paths)):  # Windows keeps the file of a running program.
                claimed = names
                stack.push(held.pop_all())
    return claimed


def _path_of(folder: str, name: str) -> str:
    path = os.path.join(folder, f"typemerge-{name}.tmp")
    if os.name == "nt" and len(full := os.path.abspath(path)) > _LONGEST_PLAIN_PATH and not full.startswith("\\\\?\\"):
        return "\\\\?\\" + (f"UNC{full[1:]}" if full.startswith("\\\\") else full)
    return path


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        import shutil

        shutil.rmtree(path, ignore_errors=True)
        return
    if os.name == "nt" and not os.path.islink(path):
        with suppress(OSError):
            os.chmod(path, stat.S_IWRITE)  # Windows does not delete a read-only file.
    with suppress(OSError):
        os.unlink(path)
