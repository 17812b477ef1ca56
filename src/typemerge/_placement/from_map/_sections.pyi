from typing import final

from typemerge._placement.from_map._index import MapIndex, OwnerStatics
from typemerge.coff._layout import ImageLayout
from typemerge.coff._object import ObjectFile

@final
class Sections:
    # Symbols that the map lacks: those that it refers to, with where that leads, and with 0 those that it must define.
    unlisted: list[tuple[bytes, int]]
    def __init__(
        self, coff: ObjectFile, image: ImageLayout, map: MapIndex, owner: int, shared: OwnerStatics | None = None
    ) -> None: ...
    def close(self) -> None: ...
    def reopen(self, coff: ObjectFile) -> None: ...
    def referenced_owners(self) -> list[int]: ...
