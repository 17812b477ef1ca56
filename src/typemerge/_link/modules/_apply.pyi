from typemerge._base.files import Buffer
from typemerge._link.modules.module import Parts
from typemerge._placement._table import SectionTable
from typemerge.coff._layout import ImageLayout

def externals_fit(externals: Buffer, table: SectionTable) -> bool: ...
def apply_fixups(
    parts: Parts, externals: Buffer, table: SectionTable, image: ImageLayout, module: int, function_types: Buffer
) -> tuple[Buffer, bool]: ...
def check_globals(data: Buffer, fixups: Buffer = ...) -> None: ...
