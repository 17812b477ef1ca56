from typemerge._base.files import Buffer

IMAGE_SCN_LNK_COMDAT: int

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
    def has_dwarf(self) -> bool: ...
