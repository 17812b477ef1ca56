from collections.abc import Callable
from typing import final

from typemerge._base.files import Buffer
from typemerge._link.modules._files import SourceFiles
from typemerge._link.modules.module import ModuleContent
from typemerge._placement._table import SectionTable
from typemerge.codeview.index_map import IndexMap
from typemerge.coff._object import ObjectFile

@final
class ModuleBuilder:
    section: int  # The number of the section that a fault's offset counts from; 0 for the object itself.
    unlocated: int  # Symbols and line tables left out for want of an address.
    unmapped: int  # Indices that name no record.
    unbalanced: int  # Scopes with no start or no end.
    shortened: int  # Names cut to fit a record.
    unknown_kind: int  # The first kind of symbol that was left out as unknown, or 0.
    addressed: bool  # `add_global_records` passed over symbols that have addresses.
    has_odd_subsection: bool  # It has passed over one that is empty or unknown.
    def __init__(self, index_map: IndexMap) -> None: ...
    def add_object(self, coff: ObjectFile, table: SectionTable) -> None: ...
    def add_unplaced(self, data: Buffer, number: int) -> None: ...
    def add_global_records(self, data: Buffer) -> None: ...
    def finish(self) -> tuple[ModuleContent, bytes]: ...
    def move_strings(self, content: ModuleContent, strings: Callable[[bytes], int], files: SourceFiles) -> bytes: ...
