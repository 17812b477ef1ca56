from typing import final

from typemerge._base.files import Buffer

BUCKETS: int
BITMAP_SIZE: int
HASH_ENTRY_SIZE: int
ENTRY_IN_MEMORY: int

@final
class SymbolRecords:
    count: int
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def add_globals(self, data: Buffer) -> None: ...
    def add_publics(self, data: Buffer, count: int) -> None: ...
    def hash_table(self, base: int) -> tuple[bytes, bytes]: ...
    def address_map(self) -> bytes: ...
