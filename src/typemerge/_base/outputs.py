"""Outputs are staged under temporary names, and all of a job's are put in place together or not at all."""

import errno
import io
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, TypeVar

from typemerge._base.errors import BlockedOutputError, OutputError, UsageError, describe
from typemerge._base.files import Buffer, InputFile, file_identity
from typemerge._base.temporary import temporaries

# On Windows, virus scanners and indexers hold a new file for a moment. In seconds.
_WAITS_FOR_LOCK = (0.02, 0.1, 0.4) if os.name == "nt" else ()
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LEAST_EXCHANGED = 8 << 20
_AT_FDCWD, _EXCHANGE = -100, 2  # For Linux's renameat2.
_T = TypeVar("_T")


class StagedFile(io.BufferedRandom):
    """A new file, which closes the further handles that threads have opened to it."""

    def __init__(self, path: str, mode: str = "x+") -> None:
        self.idle_handles: list[io.FileIO] = []
        super().__init__(io.FileIO(path, mode))

    def close(self) -> None:
        try:
            while self.idle_handles:
                self.idle_handles.pop().close()
        finally:
            super().close()


class _Staged:
    """One output: the new file, and during a commit a second name for the old one."""

    def __init__(
        self, path: str, like: os.stat_result | None, source: str | None, can_be_remade: bool, replaces_link: bool
    ) -> None:
        self.path = path
        self.target = _real_output(path)
        if os.path.exists(self.target) and not os.path.isfile(self.target):
            raise OutputError(f"{path}: cannot write: {'is a folder' if os.path.isdir(path) else 'not a regular file'}")
        if replaces_link:
            self.target = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        self._like = like
        self._source = source
        self._can_be_remade = can_be_remade
        folder, name = os.path.split(self.target)
        with ExitStack() as names:
            self._new, self._old = names.enter_context(temporaries(folder, name if can_be_remade else None))
            self.file = _waiting_for_lock(StagedFile, source, "r+") if source else StagedFile(self._new.path)
            self._names = names.pop_all()
        # Who could not read the old file must not read the new one, even while it is made.
        if sys.platform != "win32" and not (source or os.path.islink(self.target)):
            with suppress(OSError):  # There may be no old file, and some file systems have no modes.
                old = os.stat(self.target)
                os.fchmod(self.file.fileno(), old.st_mode & 0o777)
                os.fchown(self.file.fileno(), old.st_uid if os.geteuid() == 0 else -1, old.st_gid)

    def close(self) -> None:
        self.file.close()
        if self._source:
            move_file(self._source, self._new.path)
        if self._like is not None:
            os.utime(self._new.path, ns=(self._like.st_atime_ns, self._like.st_mtime_ns))
            os.chmod(self._new.path, stat.S_IMODE(self._like.st_mode))

    def save_old(self) -> None:
        """A hard link leaves the old file under its name too, should the process be killed.

        Windows could not remove that link while a debugger holds the file, and lets a running program only be moved.
        """
        if not os.path.lexists(self.target):
            return
        if not (os.path.islink(self.target) or (os.name == "nt" and self._can_be_remade)):
            with suppress(OSError):
                os.link(self.target, self._old.path)
                return
        move_file(self.target, self._old.path)

    def put_in_place(self) -> None:
        # A file that takes after another, as a stamped image does, replaces an input. That must not be lost.
        if not (self._can_be_remade and self._like is None and _exchange(self._new.path, self.target)):
            move_file(self._new.path, self.target)

    def undo(self) -> None:
        # After an exchange, the new file's name stands for the old file.
        replaced = file_identity(self._new.path) in (None, file_identity(self._old.path))
        try:
            if os.path.lexists(self._old.path) and (replaced or not os.path.lexists(self.target)):
                move_file(self._old.path, self.target)
            elif replaced:
                os.unlink(self.target)
        except OSError as error:
            self._old.keep()
            raise OutputError(
                f"{self.path}: cannot put the previous file back: {describe(error)}; it is now {self._old.path}"
            ) from error

    def discard(self) -> None:
        with suppress(OSError):
            self.file.close()
        self._names.close()


class Outputs:
    """The files that a job is writing. What is not committed by the end of the `with` block vanishes."""

    def __init__(self) -> None:
        self._staged: list[_Staged] = []
        self.can_be_remade = False  # By building again, so that they need not be on the disk before the old ones go.
        self.replaces_links = False  # As linkers do. Otherwise a symbolic link stays, and its target is replaced.

    def __enter__(self) -> "Outputs":
        return self

    def __exit__(self, *exception: object) -> None:
        while self._staged:
            self._staged.pop().discard()

    def stage(self, path: str, like: os.stat_result | None = None, source: str | None = None) -> StagedFile:
        """A new file that `commit` will put at `path`, with the permissions and times of `like` if that is given.

        Or else `source`, a file in the same file system that another program has just made for this job.
        """
        with writing_to(path):
            self._staged.append(_Staged(path, like, source, self.can_be_remade, self.replaces_links))
        return self._staged[-1].file

    def write(self, path: str, data: Buffer) -> None:
        with writing_to(path):
            self.stage(path).write(data)

    def finished(self, path: str) -> BinaryIO:
        """The staged file, to be read once all is written."""
        staged = next(staged for staged in self._staged if staged.path == path)
        with writing_to(path):
            staged.file.flush()
        return staged.file

    def put_last(self, file: BinaryIO) -> None:
        """As if it had been staged only now."""
        self._staged.sort(key=lambda staged: staged.file is file)

    def discard(self, file: BinaryIO) -> None:
        staged = next(staged for staged in self._staged if staged.file is file)
        self._staged.remove(staged)
        staged.discard()

    def commit(self, last_step: Callable[[], None] | None = None) -> None:
        """Put the files in place in the order of their staging. If one fails, or `last_step` does, all are undone."""
        for staged in self._staged:
            with writing_to(staged.path):
                staged.close()
        begun = []
        try:
            for staged in self._staged:
                with writing_to(staged.path):
                    if last_step or len(self._staged) > 1:  # One rename alone needs no undoing.
                        begun.append(staged)
                        staged.save_old()
                    staged.put_in_place()
            if last_step:
                last_step()
        except BaseException:
            with ExitStack() as undoing:  # It goes on to the others if one fails.
                for staged in begun:
                    undoing.callback(staged.undo)
            raise
        self.__exit__()


@contextmanager
def writing_to(path: str) -> Iterator[None]:
    """Name the output in an error of the operating system."""
    try:
        yield
    except OSError as error:
        locked = isinstance(error, PermissionError) and error.filename2 is not None
        hint = " (is it open in a debugger or another program?)" if locked else ""
        kind = BlockedOutputError if locked or error.errno in _DISK_FULL else OutputError
        raise kind(f"{path}: cannot write: {describe(error)}{hint}") from error


@contextmanager
def replacing(path: str, like: os.stat_result | None = None) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` if the block succeeds, and vanishes if it does not."""
    with Outputs() as outputs, writing_to(path):
        yield outputs.stage(path, like)
        outputs.commit()


def _real_output(path: str) -> str:
    # `realpath` would turn these into the name of a folder, or of a file that was not meant.
    if os.path.basename(path) and "\0" not in path:
        with suppress(ValueError):
            return os.path.realpath(path)
    raise OutputError(
        f"{path or repr(path)}: cannot write: {'is a folder' if os.path.isdir(path) else 'not a file name'}"
    )


def _exchange(source: str, target: str) -> bool:
    """Swap two files' names in one step, if that is possible and pays.

    A rename over an old file makes ext4 start to write the new one to the disk, and waits for much of that.
    """
    if sys.platform != "linux" or os.path.getsize(source) < _LEAST_EXCHANGED or not os.path.isfile(target):
        return False
    try:
        import ctypes

        rename = ctypes.CDLL(None).renameat2
    except (ImportError, OSError, AttributeError):  # A Python built without libffi, or an old C library.
        return False
    return bool(rename(_AT_FDCWD, os.fsencode(source), _AT_FDCWD, os.fsencode(target), _EXCHANGE) == 0)


def move_file(source: str, target: str) -> None:
    _waiting_for_lock(os.replace, source, target)


def _waiting_for_lock(operation: Callable[..., _T], *arguments: str) -> _T:
    for wait in _WAITS_FOR_LOCK:
        with suppress(PermissionError):
            return operation(*arguments)
        time.sleep(wait)
    return operation(*arguments)


def write_file(path: str, data: Buffer) -> None:
    with replacing(path) as file:
        file.write(data)


def refuse_overwriting(outputs: Iterable[str], inputs: Iterable[str], opened: Iterable[InputFile] = ()) -> None:
    """Raise unless the outputs differ from each other and from every input, under any spelling or link.

    The file system is not asked again about the inputs that are among `opened`.
    """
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
        known = {file.path: file.identity for file in opened}
        for path in inputs:
            if (identity := known.get(path) or file_identity(path)) in existing:
                raise OutputError(f"{existing[identity]}: refusing to overwrite the input {path}")
