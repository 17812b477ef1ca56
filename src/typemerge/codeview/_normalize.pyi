from typing import final

from typemerge._base.files import Buffer
from typemerge.codeview._types import TypeRecords

@final
class Normalized:
    records: TypeRecords
    # The offset in the source of the first record with each flaw, or -1.
    first_cycle: int
    first_wrong_stream: int
    first_unknown: int
    unknown_kind: int
    def __init__(self, source: TypeRecords) -> None: ...
    def in_source_order(self, values: Buffer, missing: bytes) -> bytearray: ...
