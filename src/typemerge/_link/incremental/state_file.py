"""The file that an incremental link keeps beside its PDB: binary pieces, a JSON index of them, and a trailer.

The index has the hash of each piece, and the trailer that of the index. `state.py` declares the index.
"""

import json
import struct
import threading
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, BinaryIO, NamedTuple

from xxhash import xxh3_64_intdigest

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge._base.outputs import StagedFile
from typemerge._base.session import NamedTask
from typemerge._base.shared_file import SharedFile
from typemerge.pdb.container.reader import FileSlices
from typemerge.pdb.cursor import Cursor

SUFFIX = ".relink"
VERSION = 4
MAGIC = b"TMRELINK"
HEADER = struct.Struct("<8sI")  # Magic and version.
TRAILER = struct.Struct("<QQ")  # The index's offset and hash.
_LONGEST_RUN = 512 << 10  # It stays in the processor's cache while it is copied.


class CannotRelink(Exception):
    """The saved state is no help. The message finishes the sentence "linked in full, as ..."."""


class Piece(NamedTuple):
    offset: int
    size: int
    hash: int


class _Run(NamedTuple):
    start: int
    size: int
    target: int


class StateReader:
    """Reads pieces when they are asked for, on any thread."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        self.path = path
        self._data = data = FileSlices(file, path)
        end = len(data) - TRAILER.size
        magic, version = HEADER.unpack(data[: HEADER.size]) if end >= HEADER.size else (b"", 0)
        if magic == MAGIC and version != VERSION:
            raise CannotRelink(f"{path} is of version {version}, and this typemerge reads {VERSION}")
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
            raise CannotRelink(f"{self.path} is damaged")
        return data


class StateWriter:
    """Takes pieces from any thread."""

    def __init__(self, file: StagedFile, path: str) -> None:
        self._file = SharedFile(file, path)
        self._file.write(0, HEADER.pack(MAGIC, VERSION))
        self.moved: dict[Piece, Piece] = {}  # Where the pieces of the old state are in this one.
        self._size = HEADER.size
        self._lock = threading.Lock()

    def add(self, data: Buffer) -> Piece:
        offset = self._reserve(len(data))
        self._file.write(offset, data)
        return Piece(offset, len(data), xxh3_64_intdigest(data))

    def carry_over(self, old: StateReader, pieces: Iterable[Piece]) -> list[NamedTask]:
        """Make room for another state's pieces. Returns the tasks that copy them, with neighbours in one go."""
        runs: list[_Run] = []
        for piece in sorted(set(pieces).difference(self.moved)):
            self.moved[piece] = Piece(offset := self._reserve(piece.size), piece.size, piece.hash)
            if runs and runs[-1].start + runs[-1].size == piece.offset and runs[-1].size < _LONGEST_RUN:
                runs[-1] = _Run(runs[-1].start, runs[-1].size + piece.size, runs[-1].target)
            else:
                runs.append(_Run(piece.offset, piece.size, offset))
        return [NamedTask.of(old.path, self._copy, old, run) for run in runs]

    def finish(self, index: object) -> None:
        piece = self.add(json.dumps(index, separators=(",", ":")).encode())
        self.add(TRAILER.pack(piece.offset, piece.hash))

    def _reserve(self, size: int) -> int:
        with self._lock:
            self._size += size
            return self._size - size

    def _copy(self, old: StateReader, run: _Run) -> None:
        self._file.write(run.target, old.read(Piece(run.start, run.size, 0)))


def join_parts(parts: Sequence[Buffer]) -> bytes:
    """Their sizes, and then the parts."""
    return b"".join([struct.pack(f"<{len(parts)}I", *map(len, parts)), *parts])


def split_parts(data: Buffer, count: int) -> list[memoryview]:
    sizes = Cursor(data).unpack(struct.Struct(f"<{count}I"), "the sizes of the parts")
    starts = list(accumulate(sizes, initial=4 * count))
    if starts[-1] != len(data) or any(size % 4 for size in sizes):
        raise Malformed(0, "the parts do not have their sizes")
    return [memoryview(data)[start:end] for start, end in pairwise(starts)]
