from collections.abc import Callable, Iterable
from typing import final

from typemerge._base.files import Buffer
from typemerge.coff._layout import ImageLayout

@final
class MapPart:
    statics: bool
    has_thunks: bool  # Those of an incremental link.
    def __init__(self, data: Buffer, statics: bool, image: ImageLayout, marks_functions: bool) -> None: ...
    def lines_of(self, wanted: Callable[[bytes], bool]) -> list[tuple[bytes, int, bytes]]: ...
    def respell(self, wanted: Callable[[bytes], bool], names: Iterable[bytes], owners: dict[bytes, bytes]) -> None: ...
    def public_records(self) -> tuple[bytes, int]: ...
