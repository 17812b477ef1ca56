from collections.abc import Callable
from typing import final

from typemerge._base.files import Buffer
from typemerge._placement._layout import ImageLayout

@final
class MapPart:
    statics: bool
    has_thunks: bool  # Those of an incremental link.
    def __init__(self, data: Buffer, statics: bool, image: ImageLayout) -> None: ...

@final
class MapIndex:
    def add(self, part: MapPart, number_of: Callable[[bytes], int]) -> None: ...
    def unexplained(self, owner: int) -> int | None: ...
