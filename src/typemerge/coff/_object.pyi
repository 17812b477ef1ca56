from typing import final

from typemerge._base.files import Buffer

IMAGE_SCN_CNT_CODE: int
IMAGE_SCN_CNT_UNINITIALIZED_DATA: int
IMAGE_SCN_LNK_INFO: int
IMAGE_SCN_LNK_REMOVE: int
IMAGE_SCN_LNK_COMDAT: int
IMAGE_SCN_LNK_NRELOC_OVFL: int
IMAGE_SCN_MEM_DISCARDABLE: int
IMAGE_SCN_MEM_EXECUTE: int
IMAGE_SYM_CLASS_EXTERNAL: int
IMAGE_SYM_CLASS_STATIC: int
IMAGE_SYM_CLASS_WEAK_EXTERNAL: int

@final
class ObjectFile:
    data: Buffer
    machine: int
    bigobj: bool
    section_count: int
    symbol_count: int
    section_table: int
    symbol_table: int
    symbol_size: int
    def __init__(self, data: Buffer) -> None: ...
    def find(self, prefix: bytes, without_flags: int = 0) -> list[tuple[bytes, int, int, int]]: ...
    def externals(self) -> tuple[set[bytes], set[bytes], set[bytes]]: ...
    def has_dwarf(self) -> bool: ...
