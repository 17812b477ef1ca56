"""A quick look at the inputs before the linker starts, for whatever decides how to run it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from typemerge._base.errors import Malformed
from typemerge._base.files import nameable, open_input
from typemerge.coff import archive
from typemerge.coff.identify import FileKind, identify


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


def survey(paths: Iterable[str], only: tuple[bytes, ...] = ()) -> Iterator[Found]:
    """With `only`, members count only if they start with one of those four bytes; a library may have thousands."""
    for path in dict.fromkeys(paths):
        data = open_input(path)[1]
        if (kind := identify(data)) is not FileKind.ARCHIVE:
            yield Found(path, None, 0, True, kind, data)
            continue
        thin = archive.is_thin(data)
        for member in _members(path, data):
            holder = os.path.join(os.path.dirname(path), nameable(member.name)) if thin else path
            if thin and not os.path.isfile(holder):  # It matters only if it is used.
                continue
            content = open_input(holder)[1] if thin else data[member.offset : member.offset + member.size]
            if not only or bytes(content[:4]) in only:
                name, offset = (None, 0) if thin else (member.name, member.offset)
                yield Found(holder, name, offset, False, identify(content), content)


def size_of_members(path: str) -> int:
    return sum(member.size for member in _members(path, open_input(path)[1]))


def _members(path: str, data: memoryview) -> list[archive.Member]:
    try:
        return [member for member in archive.members(data) if not member.special]
    except Malformed as fault:
        raise fault.within(path) from None
