"""Cuts an input into the pieces from which a copy of it can be put together again."""

from typing import NamedTuple

from typemerge._base.errors import InputError
from typemerge._inputs.objects import InputObject, Scan
from typemerge.coff import archive
from typemerge.coff.identify import FileKind, identify


class Piece(NamedTuple):
    """An object, or anything else that an archive holds."""

    obj: InputObject
    member: archive.Member | None  # None if it is loose.
    unusable: InputError | None = None


def pieces_of(data: memoryview, scan: Scan) -> list[Piece]:
    """In the order of the file. `scan` is that of this file alone."""
    unusable = dict(scan.unusable)
    objs = [*scan.objects, *scan.imports, *unusable]
    if identify(data) is not FileKind.ARCHIVE:
        return [Piece(obj, None) for obj in objs]
    thin = archive.is_thin(data)
    for obj, error in unusable.items():
        if thin and obj.file.path == obj.library:  # The member's own file could not be opened.
            raise error
    placed = {obj.member if thin else obj.offset: obj for obj in objs}
    members = [member for member in archive.members(data) if not member.special]
    in_order = [placed[member.name if thin else member.offset] for member in members]
    return [Piece(obj, member, unusable.get(obj)) for obj, member in zip(in_order, members, strict=True)]
