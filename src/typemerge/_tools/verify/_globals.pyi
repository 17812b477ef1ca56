from typing import final

from typemerge._base.files import Buffer
from typemerge._tools.verify._types import Targets
from typemerge._tools.verify.findings import Place

@final
class GlobalRecords:
    def __init__(self, data: Buffer, place: Place, targets: Targets, module_count: int) -> None: ...
    def check_entries(self, data: Buffer, buckets: list[tuple[int, int, int]], place: Place) -> None:
        """Each bucket is its number, its first entry and the entry after its last."""

    def check_references(self, module: int, data: Buffer, procedures: Buffer) -> None:
        """Follow the listed references to a module (from 0), given its symbols and what their check returned."""

    def check_address_map(self, data: Buffer, place: Place) -> None: ...

def check_contributions(data: Buffer, width: int, module_count: int, may_overlap: bool, place: Place) -> None: ...
