from collections.abc import Collection, Mapping

from typemerge._base.files import Buffer
from typemerge.coff._object import ObjectFile

def splice_object(
    coff: ObjectFile,
    contents: Mapping[int, Buffer],
    names: Mapping[int, bytes],
    removed: Collection[int],
    added: tuple[bytes, Buffer] | None,
    added_at: int,
) -> bytearray: ...
