from typemerge._base.files import Buffer
from typemerge._tools.verify.findings import Place
from typemerge.coff._object import ObjectFile

def check_contributions(data: Buffer, width: int, module_count: int, may_overlap: bool, place: Place) -> None: ...
def check_relocations(coff: ObjectFile, number: int, size: int, place: Place) -> int:
    """Return how many the section has."""
