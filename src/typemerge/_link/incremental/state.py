"""The file that an incremental link keeps beside its PDB: a header, binary pieces, and a JSON index of them.

The index has the hash of each piece, and the header that of the index. `State` is the index.

A relink leaves the pieces that still hold where they are. It puts its new ones between and behind the old ones, and
changes the header last, so the file is the old state or the new one at every moment. Only a link that has the file's
lock reads or changes it.
"""

import json
import os
import shutil
import struct
import threading
from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, BinaryIO, NamedTuple

from xxhash import xxh3_64_intdigest

from typemerge._base.errors import InputError, Malformed
from typemerge._base.files import Buffer
from typemerge._base.locks import lock
from typemerge._base.outputs import Outputs, replacing, writing_to
from typemerge._base.shared_file import SharedFile
from typemerge.ghash.merger import Families
from typemerge.pdb.container.reader import FileSlices
from typemerge.pdb.cursor import Cursor

SUFFIX = ".relink"
VERSION = 4
MAGIC = b"TMRELINK"
HEADER = struct.Struct("<8sI3Q")  # Magic, version, and the `Piece` that is the index.


class CannotRelink(Exception):
    """The saved state is no help. The message finishes the sentence "linked in full, as ..."."""


class Piece(NamedTuple):
    offset: int
    size: int
    hash: int


class StateReader:
    """Reads pieces when they are asked for, on any thread."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        if not _take_lock(file):
            raise CannotRelink(f"another link is using {path}")
        self.path = path
        self._data = FileSlices(file, path)
        magic, version, *index = HEADER.unpack(self._data[: HEADER.size].ljust(HEADER.size))
        if magic != MAGIC:
            raise CannotRelink(f"{path} is damaged")
        if version != VERSION:
            raise CannotRelink(f"{path} is of version {version}, and this typemerge reads {VERSION}")
        self.index_piece = Piece(*index)
        self.index: Any = json.loads(self.read(self.index_piece))

    def read(self, piece: Piece) -> bytes:
        data = self._data[piece.offset : piece.offset + piece.size]
        if piece.offset + piece.size > len(self._data) or xxh3_64_intdigest(data) != piece.hash:
            raise InputError(f"{self.path}: the file changed while it was being read")
        return data

    def check(self, pieces: Sequence[Piece]) -> None:
        for piece in pieces:
            self.read(piece)


class StateWriter:
    """Takes pieces from any thread. It writes a new file, unless `keep` is called first."""

    def __init__(self, outputs: Outputs, path: str) -> None:
        self._outputs = outputs
        self._path = path
        self._staged = outputs.stage(path)
        self.now = os.fstat(self._staged.fileno()).st_mtime_ns  # By the file system's clock.
        self._put: Callable[[int, Buffer], None] = SharedFile(self._staged, path).write
        self._held: dict[int, Buffer] = {}  # What is to go into the old file, by its offset.
        self._old_header = b""
        self._gaps: list[tuple[int, int]] = []  # The size and offset of each unused stretch, sorted.
        self._end = HEADER.size
        self._lock = threading.Lock()

    def keep(self, index: Piece, pieces: Iterable[Piece]) -> None:
        """Go on with the old file, which has these pieces. It does not change before `update_old_file`."""
        self._old_header = HEADER.pack(MAGIC, VERSION, *index)
        self._outputs.discard(self._staged)
        self._put = self._held.__setitem__
        for offset, size, _ in sorted([index, *pieces]):
            if offset > self._end:
                insort(self._gaps, (offset - self._end, self._end))
            self._end = max(self._end, offset + size)

    def add(self, data: Buffer) -> Piece:
        offset = self._reserve(len(data)) if data else 0
        if data:
            self._put(offset, data)
        return Piece(offset, len(data), xxh3_64_intdigest(data))

    def finish(self, index: object) -> None:
        text = json.dumps(index, separators=(",", ":"), default=bytes.hex)
        self._put(0, HEADER.pack(MAGIC, VERSION, *self.add(text.encode())))

    def update_old_file(self) -> None:
        """Call this when the new PDB is in place. A hard link to the old file keeps its content."""
        with writing_to(self._path):
            is_ours = os.stat(self._path).st_nlink == 1 and os.access(self._path, os.W_OK)
            with open(self._path, "r+b") if is_ours else replacing(self._path) as file:
                if not is_ours:
                    with open(self._path, "rb") as old:
                        shutil.copyfileobj(old, file)
                    file.flush()
                is_locked = _take_lock(file)
                file.seek(0)
                if not (is_locked and file.read(HEADER.size) == self._old_header):
                    return  # Another link has come between. The next one will find that the PDB is not the state's.
                file.truncate(self._end)
                for offset, data in self._held.items():
                    file.seek(offset)
                    file.write(data)

    def _reserve(self, size: int) -> int:
        """In the smallest gap that is large enough, or else at the end."""
        with self._lock:
            if (best := bisect_left(self._gaps, (size, 0))) == len(self._gaps):
                self._end += size
                return self._end - size
            room, offset = self._gaps.pop(best)
            insort(self._gaps, (room - size, offset + size))
            return offset


def _take_lock(file: BinaryIO) -> bool:
    """False if another link has it. Closing the file frees it."""
    try:
        lock(file.fileno(), wait=False)
    except OSError as error:  # Or else the file system has no locks.
        return not isinstance(error, BlockingIOError)
    return True


def join_parts(parts: Sequence[Buffer]) -> bytes:
    """Their sizes, and then the parts."""
    return b"".join([struct.pack(f"<{len(parts)}I", *map(len, parts)), *parts])


def split_parts(data: Buffer, count: int) -> list[memoryview]:
    sizes = Cursor(data).unpack(struct.Struct(f"<{count}I"), "the sizes of the parts")
    starts = list(accumulate(sizes, initial=4 * count))
    if starts[-1] != len(data) or any(size % 4 for size in sizes):
        raise Malformed(0, "the parts do not have their sizes")
    return [memoryview(data)[start:end] for start, end in pairwise(starts)]


class FileVersion(NamedTuple):
    """Tells whether a file is still the same."""

    status: list[Any]  # Its size, its times and its number.
    hash: int | None  # Of its content, if it was so new that another edit might not change its times.


class SavedFile(NamedTuple):
    version: FileVersion
    objects: list[Any] | None  # What the first pass found in it, if that need not be repeated.


class SavedModule(NamedTuple):
    """An object whose module can be used again."""

    hash: int | None  # Of a library's member.
    needs: str | None  # The type server's path, or the key of the /Yc object.
    stream: int  # In the PDB.
    symbol_bytes: int
    line_bytes: int
    used_types: Piece
    addresses: Piece  # What the placer saved, and the module's externals.
    parts: Piece  # See `modules.py`.

    @property
    def pieces(self) -> tuple[Piece, Piece, Piece]:
        return self.used_types, self.addresses, self.parts


class SavedServer(NamedTuple):
    version: FileVersion
    records: Piece  # Its merged records, as runs.
    map_sizes: tuple[int, int]  # Of the index maps of its TPI and IPI, in bytes.
    map_hash: int


class State(NamedTuple):
    settings: list[Any]  # All that must be the same for anything to be used again.
    pdb_checksum: str  # Tells the PDB that was written with it from any other.
    files: dict[str, SavedFile]
    modules: dict[str, SavedModule]
    servers: dict[str, SavedServer]
    families: Families
    keys: list[Piece]  # The digest table.
    live: tuple[Piece, Piece]  # A byte for each type, and for each id.
    typedefs: Piece
    blanked: tuple[Piece, Piece]  # See `Relink`.

    def pieces(self) -> list[Piece]:
        modules = (piece for module in self.modules.values() for piece in module.pieces)
        servers = (server.records for server in self.servers.values())
        return [*self.keys, *self.live, self.typedefs, *self.blanked, *modules, *servers]
