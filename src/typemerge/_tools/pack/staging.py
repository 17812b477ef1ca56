"""Puts many files into a folder, all or none. The folder may hold other packs, so it cannot be replaced whole."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from typemerge._base.errors import OutputError, describe
from typemerge._base.outputs import move_file
from typemerge._base.temporary import Temporary


class Staging:
    """A scratch folder inside the output folder, for the new files and, during the commit, the old ones."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.temporary = Temporary(folder)
        self.scratch = self.temporary.path

    def final(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def new(self, name: str) -> str:
        """Where to write the file that `commit` will put in place."""
        return os.path.join(self.scratch, "new", name)

    def old(self, name: str) -> str:
        return os.path.join(self.scratch, "old", name)

    def commit(self, names: Sequence[str]) -> None:
        """All old files go before the first new one comes, so that not even a killed process leaves a mixture.

        The last name goes first and comes last: while that file exists, the others are complete.
        """
        for path in map(self.final, names):
            if os.path.exists(path) and not os.path.isfile(path):
                raise OutputError(f"{path}: cannot write: not a regular file")
        moves = [(name, self.final(name), self.old(name)) for name in reversed(names)]
        moves += [(name, self.new(name), self.final(name)) for name in names]
        done: list[tuple[str, str]] = []
        try:
            for name, source, target in moves:
                done.append((source, target))
                try:
                    move_file(source, target)
                except OSError as error:
                    done.pop()
                    if target != self.old(name) or not isinstance(error, FileNotFoundError):
                        raise OutputError(f"{self.final(name)}: cannot write: {describe(error)}") from error
        except BaseException:
            self._undo(done)
            raise

    def _undo(self, done: Sequence[tuple[str, str]]) -> None:
        try:
            for source, target in reversed(done):
                if not os.path.lexists(source):  # An interrupt may have come just before the last move.
                    with suppress(FileNotFoundError):
                        move_file(target, source)
        except OSError as error:
            self.temporary.keep()
            raise OutputError(
                f"{self.folder}: cannot put the previous files back: {describe(error)}; they are in {self.old('')}"
            ) from error


@contextmanager
def staging(folder: str) -> Iterator[Staging]:
    """What is not committed by the end of the block vanishes, and so do the folders that were made for it."""
    stage = Staging(folder)
    made = []
    missing = os.path.abspath(folder)
    while not os.path.lexists(missing) and missing not in made:
        made.append(missing)
        missing = os.path.dirname(missing)
    try:
        os.makedirs(stage.new(""))
        os.makedirs(stage.old(""))
        yield stage
    except OSError as error:
        raise OutputError(f"{folder}: cannot write: {describe(error)}") from error
    finally:
        stage.temporary.remove()
        with suppress(OSError):
            for path in made:
                os.rmdir(path)
