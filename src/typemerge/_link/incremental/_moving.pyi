from typing import Any, final

from typemerge._base.files import Buffer
from typemerge._placement._layout import ImageLayout
from typemerge._placement._map import MapIndex

def find_addresses(data: Buffer, image: ImageLayout, map: MapIndex, owner: int) -> bytearray | None: ...

@final
class Mover:
    def __init__(self, addresses: Buffer, image: ImageLayout) -> None: ...
    def moved(self, data: Buffer, fields: Buffer) -> bytes: ...
    def move_module(
        self, parts: Any, stream: memoryview, symbol_bytes: int, module: int
    ) -> tuple[bytes, bytes, bytes, bytes]: ...
