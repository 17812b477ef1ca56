"""The file that an incremental link keeps beside its PDB: binary pieces, a JSON index of them, and a trailer.

The index has the hash of each piece, and the trailer that of the index. `state.py` declares the index.
"""

from __future__ import annotations

import json
import struct
import threading
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

from xxhash import xxh3_64_intdigest

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge._base.outputs import StagedFile
from typemerge._base.shared_file import SharedFile
from typemerge.pdb.container.reader import FileSlices
from typemerge.pdb.cursor import U32

SUFFIX = ".relink"
VERSION = 1
MAGIC = b"TMRELINK"
HEADER = struct.Struct("<8sI")  # Magic and version.
TRAILER = struct.Struct("<QQ")  # The index's offset and hash.


class Unusable(Exception):
    """The saved state is no help. The message finishes the sentence "linked in full, as ..."."""


class Piece(NamedTuple):
    offset: int
    size: int
    hash: int


class StateReader:
    """Reads pieces when they are asked for, on any thread."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        self.path = path
        self._data = data = FileSlices(file, path)
        end = len(data) - TRAILER.size
        magic, version = HEADER.unpack(data[: HEADER.size]) if end >= HEADER.size else (b"", 0)
        if magic == MAGIC and version != VERSION:
            raise Unusable(f"{path} is of version {version}, and this typemerge reads {VERSION}")
        offset, hash = TRAILER.unpack(data[end : len(data)]) if magic == MAGIC else (0, 0)
        self.index: Any = json.loads(self.read_checked(Piece(offset, end - offset, hash)))

    def read(self, piece: Piece) -> bytes:
        return bytes(self._data[piece.offset : piece.offset + piece.size])

    def check(self, pieces: Sequence[Piece]) -> None:
        for piece in pieces:
            self.read_checked(piece)

    def read_checked(self, piece: Piece) -> bytes:
        inside = HEADER.size <= piece.offset <= piece.offset + piece.size <= len(self._data)
        if not inside or xxh3_64_intdigest(data := self.read(piece)) != piece.hash:
            raise Unusable(f"{self.path} is damaged")
        return data


class StateWriter:
    """Takes pieces from any thread."""

    def __init__(self, file: StagedFile, path: str) -> None:
        self._file = SharedFile(file, path)
        self._file.write(0, HEADER.pack(MAGIC, VERSION))
        self._size = HEADER.size
        self._lock = threading.Lock()

    def add(self, data: Buffer, known_hash: int | None = None) -> Piece:
        with self._lock:
            offset, self._size = self._size, self._size + len(data)
        self._file.write(offset, data)
        return Piece(offset, len(data), xxh3_64_intdigest(data) if known_hash is None else known_hash)

    def finish(self, index: object) -> None:
        piece = self.add(json.dumps(index, separators=(",", ":")).encode())
        self.add(TRAILER.pack(piece.offset, piece.hash))


def join_parts(parts: Sequence[Buffer]) -> bytes:
    """Each part follows its size, and is padded so that the kernels find their fields aligned."""
    return b"".join(piece for part in parts for piece in (U32.pack(len(part)), part, bytes(-len(part) % 4)))


def split_parts(data: Buffer, count: int | None = None) -> list[memoryview]:
    """A relink cuts tens of thousands of parts, for which a `Cursor` is too slow."""
    view, parts, at = memoryview(data), [], 0
    size = len(view)
    while at < size:
        start = at + U32.size
        if start > size or (end := start + U32.unpack_from(view, at)[0]) > size:
            raise Malformed(at, "a part is cut short")
        parts.append(view[start:end])
        at = end + -end % 4
    if count not in (None, len(parts)):
        raise Malformed(0, f"{len(parts)} parts are where {count} belong")
    return parts
