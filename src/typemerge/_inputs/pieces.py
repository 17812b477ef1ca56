"""Cuts an input into the pieces from which a copy of it can be put together again."""

from __future__ import annotations

from typing import NamedTuple

from typemerge._base.errors import InputError
from typemerge._inputs.units import Scan, Unit
from typemerge.coff import archive
from typemerge.coff.identify import FileKind, identify


class Piece(NamedTuple):
    """An object, or anything else that an archive holds."""

    unit: Unit
    member: archive.Member | None  # None if it is loose.
    unusable: InputError | None = None


def pieces_of(data: memoryview, scan: Scan) -> list[Piece]:
    """In the order of the file. `scan` is that of this file alone."""
    unusable = dict(scan.unusable)
    units = [*scan.objects, *scan.imports, *unusable]
    if identify(data) is not FileKind.ARCHIVE:
        return [Piece(unit, None) for unit in units]
    thin = archive.is_thin(data)
    for unit, error in unusable.items():
        if thin and unit.file.path == unit.library:  # The member's own file could not be opened.
            raise error
    placed = {unit.member if thin else unit.offset: unit for unit in units}
    members = [member for member in archive.members(data) if not member.special]
    in_order = [placed[member.name if thin else member.offset] for member in members]
    return [Piece(unit, member, unusable.get(unit)) for unit, member in zip(in_order, members, strict=True)]
