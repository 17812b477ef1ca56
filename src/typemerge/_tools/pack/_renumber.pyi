from typing import final

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge.codeview.index_map import IndexMap

class Unsafe(Malformed): ...

def count_dropped(entries: Buffer) -> int: ...

@final
class Renumberer:
    def __init__(self, index_map: IndexMap) -> None: ...
    def sections(self, data: Buffer, sections: list[tuple[bytes, int, int, int]]) -> dict[int, Buffer]: ...
