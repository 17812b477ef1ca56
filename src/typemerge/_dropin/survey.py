"""A quick look at the inputs, for whatever decides how to run the linker."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from typemerge._base.errors import faults_in
from typemerge._base.files import nameable, open_input
from typemerge.coff import archive
from typemerge.coff.identify import HEAD_SIZE, FileKind, identify

# An import library has thousands of tiny members. Searching all its bytes is quicker than visiting them.
_LARGEST_SEARCHED = 2 << 20
_MARKED = 28  # Up to the end of the class id of a /GL object.


class Found(NamedTuple):
    """An object, of whatever kind, that is loose or in a library."""

    path: str  # Of the file that holds it.
    member: str | None  # Its name in that file, if that is an archive.
    offset: int
    is_loose: bool
    kind: FileKind
    data: memoryview

    @property
    def name(self) -> str:
        return self.path if self.member is None else f"{self.path}({self.member})"


def survey(paths: Iterable[str], only: tuple[bytes, ...] = (), heads: bool = False) -> Iterator[Found]:
    """With `heads`, loose COFF objects have only their first bytes as `data`."""
    for path in dict.fromkeys(paths):
        head = memoryview(head_of(path) if heads else b"")
        yield from objects_in(path, head if identify(head) is FileKind.OBJECT else open_input(path)[1], only)


def objects_in(path: str, data: memoryview, only: tuple[bytes, ...] = ()) -> Iterator[Found]:
    """`only` leaves out, quickly, the members that have none of those marks in their first bytes."""
    if (kind := identify(data)) is not FileKind.ARCHIVE:
        yield Found(path, None, 0, True, kind, data)
        return
    thin = archive.is_thin(data)
    if only and not thin and len(data) <= _LARGEST_SEARCHED and not any(map(bytes(data).__contains__, only)):
        return
    for member in _members(path, data):
        holder = os.path.join(os.path.dirname(path), nameable(member.name)) if thin else path
        if thin and not os.path.isfile(holder):  # It matters only if it is used.
            continue
        content = open_input(holder)[1] if thin else data[member.offset : member.offset + member.size]
        if not only or any(map(bytes(content[:_MARKED]).__contains__, only)):
            name, offset = (None, 0) if thin else (member.name, member.offset)
            yield Found(holder, name, offset, False, identify(content), content)


def head_of(path: str) -> bytes:
    """Enough to tell its kind, at a fraction of the cost of mapping it."""
    with open(path, "rb", buffering=0) as file:
        return file.read(HEAD_SIZE)


def size_of_members(path: str) -> int:
    return sum(member.size for member in _members(path, open_input(path)[1]))


def _members(path: str, data: memoryview) -> list[archive.Member]:
    with faults_in(path):
        return [member for member in archive.members(data) if not member.special]
