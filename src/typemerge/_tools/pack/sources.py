"""Pairs each input with the name of its copy."""

import os
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

from typemerge._base.files import InputFile, file_identity, open_input
from typemerge._inputs.objects import Scan, scan_inputs
from typemerge._inputs.pieces import Piece, pieces_of
from typemerge.coff.identify import FileKind, identify


class Source(NamedTuple):
    """An input that gets a copy: any but a PDB."""

    file: InputFile
    output: str  # A name with no folder.
    is_archive: bool
    pieces: list[Piece]


class Sources:
    def __init__(self, paths: Sequence[str], reserved: Iterable[str]) -> None:
        """No copy gets a `reserved` name. A file that is given twice gets one copy, as linkers read it once."""
        self.scan = Scan()
        distinct: dict[object, str] = {}
        for path in paths:
            distinct.setdefault(file_identity(path) or path, path)
        found = [source for path in distinct.values() if (source := self._add(path))]
        names = _output_names([os.path.basename(source.file.path) for source in found], reserved)
        self.sources = [source._replace(output=name) for source, name in zip(found, names, strict=True)]

    def _add(self, path: str) -> Source | None:
        file, data = open_input(path)
        scan = scan_inputs([path], every_member=False)
        self.scan.add(scan)
        if scan.pdbs:
            return None
        return Source(file, "", identify(data) is FileKind.ARCHIVE, pieces_of(data, scan))


def _output_names(wanted: Sequence[str], reserved: Iterable[str]) -> list[str]:
    """The first input of a name keeps it; later ones get -2, -3 and so on. As on Windows, case makes no difference."""
    given = {name.casefold() for name in reserved}
    spoken_for = given | {name.casefold() for name in wanted}
    numbers = {name: count(2) for name in spoken_for}
    names = []
    for name in wanted:
        if name.casefold() in given:
            stem, extension = os.path.splitext(name)
            numbered = (f"{stem}-{number}{extension}" for number in numbers[name.casefold()])
            name = next(other for other in numbered if other.casefold() not in spoken_for)
            spoken_for.add(name.casefold())
        given.add(name.casefold())
        names.append(name)
    return names
