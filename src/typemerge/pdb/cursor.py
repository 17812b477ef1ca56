"""Reads the fields of a stream one after another, and says where they ran out."""

import re
import struct
from typing import Any

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer

U32 = struct.Struct("<I")

_NAME = re.compile(rb"[^\0]*\0")


class Cursor:
    def __init__(self, data: Buffer, offset: int = 0) -> None:
        self.data = memoryview(data)
        self.offset = offset

    @property
    def left(self) -> int:
        return len(self.data) - self.offset

    def take(self, size: int, what: str) -> memoryview:
        if not 0 <= size <= self.left:
            raise Malformed(self.offset, f"{what} is cut short")
        self.offset += size
        return self.data[self.offset - size : self.offset]

    def unpack(self, layout: struct.Struct, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.take(layout.size, what))

    def u32(self, what: str) -> int:
        return int.from_bytes(self.take(U32.size, what), "little")

    def name(self, what: str) -> bytes:
        match = _NAME.match(self.data, self.offset)
        if match is None:
            raise Malformed(self.offset, f"{what} is not a terminated string")
        self.offset = match.end()
        return match[0][:-1]
