from typing import final

from typemerge._base.files import Buffer
from typemerge._tools.verify.findings import Place
from typemerge.codeview._types import TypeRecords

@final
class Targets:
    """What a file's records may refer to. None stands for records that cannot be seen, and lets every index pass.

    The first `elsewhere` indices are a precompiled header's. Without an IPI, `types` and `items` are one object.
    """

    @property
    def records(self) -> tuple[TypeRecords | None, TypeRecords | None]: ...
    @property
    def named(self) -> bytearray:
        """As in an index map, an entry for each record that a checked symbol names, among zeros."""

    def __init__(
        self, types: TypeRecords | None, items: TypeRecords | None, elsewhere: int = 0, linked: bool = False
    ) -> None: ...
    def set_strings(self, text: bytes) -> None:
        """Those of /names if the file is `linked`, and else the object's own."""

def check_types(records: TypeRecords, targets: Targets, place: Place) -> None:
    """`records` are among `targets`."""

def check_hash_values(records: TypeRecords, data: Buffer, buckets: int, has_ipi: bool, place: Place) -> None: ...
