from typing import final

from typemerge._base.files import Buffer
from typemerge._placement._layout import ImageLayout
from typemerge._placement._map import MapIndex
from typemerge.coff._object import ObjectFile

@final
class Placement:
    mismatch: tuple[bytes, str] | None  # The first symbol that shows another build, and what is wrong with it.
    displaced: bool  # Debug info names a symbol that it defines, and the linker chose another definition.
    def __init__(
        self, coff: ObjectFile, image: ImageLayout, map: MapIndex, owner: int, shared: bool = False
    ) -> None: ...
    def place(self) -> None: ...
    def save(self) -> bytes: ...
    def restore(self, saved: Buffer) -> None: ...
