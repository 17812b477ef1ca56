from collections.abc import Mapping

from typemerge._base.files import Buffer
from typemerge._placement._layout import ImageLayout

class MapPart:
    statics: bool
    has_thunks: bool  # Those of an incremental link.
    def __init__(self, data: Buffer, statics: bool, image: ImageLayout) -> None: ...

class MapIndex:
    def add(self, part: MapPart, owner_numbers: Mapping[bytes, int]) -> None: ...
    def unexplained(self, owner: int) -> int | None: ...
