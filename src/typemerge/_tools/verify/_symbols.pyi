from typing import final

from typemerge._base.files import Buffer
from typemerge._tools.verify._types import Targets
from typemerge._tools.verify.findings import Place
from typemerge.coff._object import ObjectFile

def find_subsections(data: Buffer, at: int, kind: int) -> list[tuple[int, int]]:
    """The start and end of the content of each subsection of that kind."""

def check_relocations(coff: ObjectFile, number: int, size: int, place: Place) -> int:
    """Return how many the section has."""

@final
class ModuleChecker:
    def __init__(self, targets: Targets) -> None: ...
    def check_symbols(self, data: Buffer, place: Place) -> bytes:
        """The symbols of a PDB's module, with their signature. Return a bit for each offset, set at a procedure."""

    def read_checksums(self, data: Buffer, place: Place) -> list[int]:
        """Learn the file ids that lines may use, and return the offset of each file's name."""

    def check_subsections(self, data: Buffer, at: int, place: Place) -> None: ...
