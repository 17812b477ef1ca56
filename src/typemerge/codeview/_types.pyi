from typing import final

from typemerge._base.files import Buffer

@final
class TypeRecords:
    data: Buffer
    borrowed: Buffer
    entries: bytearray  # The map: see indices.pxd.
    count: int
    separate_items: bool
    padded: bool
    end_precomp: int  # The number of the LF_ENDPRECOMP record, or -1.
    clang_shape: int  # The number of an LF_VTSHAPE with an odd slot count and 0 for its last byte, or -1.
    msvc_shape: bool  # There is one with another last byte.
    names_pdb_strings: bool  # There is an LF_UDT_MOD_SRC_LINE, which refers to a PDB's /names.
    def __init__(self, data: Buffer, borrowed: Buffer = b"", separate_items: bool = False) -> None: ...
    def offset(self, number: int) -> int: ...
    def record(self, number: int) -> bytes: ...
    def are_regular(self, numbers: Buffer) -> bool: ...
    def remapped(self, numbers: Buffer, size: int) -> bytearray: ...
