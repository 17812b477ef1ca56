from typing import final

from typemerge._base.files import Buffer
from typemerge.codeview._types import TypeRecords

@final
class DigestTable:
    exact: bool
    by_content: bool
    collisions: int
    def __init__(self, seed: int, exact: bool) -> None: ...
    def compare_contents(self, types: Buffer, items: Buffer) -> None: ...
    def look_up(self, records: TypeRecords, digests: Buffer, width: int, salt: int) -> bytearray: ...
    def number(
        self, records: TypeRecords, digests: Buffer, width: int, salt: int, misses: Buffer
    ) -> tuple[tuple[bytearray, int], tuple[bytearray, int]]: ...
