from collections.abc import Collection

from typemerge._base.files import Buffer
from typemerge.coff._object import ObjectFile

def splice_object(
    coff: ObjectFile,
    contents: dict[int, Buffer],
    names: dict[int, bytes],
    removed: Collection[int],
    added: list[tuple[bytes, Buffer, int]],
    added_at: int,
) -> bytearray: ...
