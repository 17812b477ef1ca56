"""Takes many files through their `FileWork` at once, so that each succeeds or fails by itself."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from typemerge._base.errors import TypemergeError, UsageError
from typemerge._base.files import StrPath, path_list
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._inputs.paths import expand_inputs, without_sidecars
from typemerge._inputs.response import expand_response_files, sources_of
from typemerge._tools.hash.files import FileWork, Part, ScannedFile, scan_file
from typemerge._tools.hash.result import HashedInput


def real_path(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))


class _Item(NamedTuple):
    name: str
    work: FileWork[Any]
    part: Part | None  # None for an archive with no members.
    last: bool


class Batch:
    def __init__(self, session: Session) -> None:
        self.inputs: list[HashedInput] = []
        self.errors: list[str] = []
        self.changed: list[str] = []
        self._session = session

    @contextmanager
    def isolating(self) -> Iterator[None]:
        try:
            yield
        except TypemergeError as error:
            self.errors.append(str(error))

    def expand(self, inputs: StrPath | Iterable[StrPath]) -> list[str]:
        arguments = expand_response_files(path_list(inputs))
        if not arguments:
            raise UsageError("no input files")
        self._session.has_read(sources_of(*arguments))
        paths: list[str] = []
        for argument in arguments:
            with self.isolating():
                paths += expand_inputs(argument).paths
        return without_sidecars(paths)

    def scan(self, paths: Sequence[str]) -> list[ScannedFile]:
        """A file that is named twice is scanned once."""
        files, seen = [], set()
        for path in paths:
            if (real := real_path(path)) not in seen:
                seen.add(real)
                with self.isolating():
                    files.append(scan_file(path))
        members = [part.obj.file.path for scanned in files for part in scanned.parts if part.obj]
        self._session.has_read([*paths, *members])
        return files

    def run(self, files: Sequence[ScannedFile], begin: Callable[[ScannedFile], FileWork[Any]]) -> None:
        begun: list[FileWork[Any]] = []
        items: list[_Item] = []
        for scanned in files:
            with self.isolating():
                begun.append(work := begin(scanned))
                parts: Sequence[Part | None] = scanned.parts or [None]
                for number, part in enumerate(parts, 1):
                    items.append(_Item(part.name if part else scanned.file.path, work, part, number == len(parts)))
        size = sum(part.obj.size if part.obj else scanned.file.size for scanned in files for part in scanned.parts)
        try:
            self._session.run("inputs", items, _take_steps, ("hash", "collect", "write"), size)
        finally:
            for work in begun:
                work.abandon()
        for work in begun:
            if work.error:
                self.errors.append(work.error)
            else:
                self.inputs += work.inputs
                self.changed += filter(None, [work.changed])


def _take_steps(item: _Item) -> Task:
    _, work, part, is_last = item
    verdict = product = failure = None
    try:
        if part and not work.error:
            verdict, product = work.examine(part)
    except TypemergeError as error:
        failure = str(error)
    yield
    work.error = work.error or failure
    try:
        if part and verdict and not work.error:
            if part.counted:
                work.inputs.append(HashedInput(part.name, *verdict))
            if product is not None:
                work.collect(part, product)
    except TypemergeError as error:
        work.error = str(error)
    del product
    yield
    if is_last:
        try:
            work.changed = None if work.error else work.finish()
        except TypemergeError as error:
            work.error = str(error)
        work.abandon()
