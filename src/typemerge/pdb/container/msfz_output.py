"""Writes an MSFZ file as one of a job's outputs. Chunks are compressed on threads and written in their order."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import zstandard

from typemerge._base.files import Buffer
from typemerge._base.outputs import Outputs, writing_to
from typemerge.pdb.container import msfz
from typemerge.pdb.container.msf import NIL_SIZE
from typemerge.pdb.container.msfz import CHUNK, FRAGMENT, HEADER, IN_CHUNK, Header
from typemerge.pdb.container.reader import FileSlices

CHUNK_SIZE = 4 << 20
_LEVEL = 3
_MOST_THREADS = 8  # Each costs about 12 MB, and one reader cannot feed more.
_SMALLEST_FILE = 16 << 10  # DIA refuses a shorter one, and also a compressed directory.
# How much of a stream stays uncompressed, by its number. As in Microsoft's files, a tool finds the GUID and the ages
# without zstd.
_PLAIN_BYTES = {1: CHUNK_SIZE, 3: 64}


class MsfzOutput:
    """`put` each stream, in any order, `close` it, and commit the outputs."""

    compressed = True

    def __init__(self, outputs: Outputs, path: str, jobs: int = 1) -> None:
        self._path = path
        self._file = outputs.stage(path)
        self._threads = min(jobs, _MOST_THREADS)
        self._pool = ThreadPoolExecutor(self._threads)
        self._under_way: deque[tuple[Future[bytes], int]] = deque()  # With the size of each before compression.
        self._open_chunk = bytearray()
        self._table: list[bytes] = []
        self._directory: dict[int, bytes] = {}
        self.size = 0
        self._write(bytes(HEADER.size))

    def put(self, number: int, pieces: Iterable[Buffer] | None) -> None:
        """With None, the stream is nil."""
        fragments: list[list[int]] = []
        plain = _PLAIN_BYTES.get(number, 0)
        for piece in pieces or ():
            rest = memoryview(piece)
            if head := rest[:plain]:
                self._write_chunks(0)  # Or its place in the file would depend on the number of threads.
                fragments.append([len(head), self._write(head)])
                rest, plain = rest[len(head) :], plain - len(head)
            while rest:
                part = rest[: CHUNK_SIZE - len(self._open_chunk)]
                location = IN_CHUNK | (len(self._table) + len(self._under_way)) << 32 | len(self._open_chunk)
                if fragments and sum(fragments[-1]) == location:
                    fragments[-1][0] += len(part)
                else:
                    fragments.append([len(part), location])
                self._open_chunk += part
                rest = rest[len(part) :]
                if len(self._open_chunk) == CHUNK_SIZE:
                    self._end_chunk(self._threads)
        end = NIL_SIZE if pieces is None else 0
        self._directory[number] = b"".join(FRAGMENT.pack(*f) for f in fragments) + end.to_bytes(4, "little")

    def close(self) -> None:
        self._end_chunk(0)
        self._pool.shutdown()
        directory = b"".join(self._directory[number] for number in range(len(self._directory)))
        self._write(bytes(-self.size % 16))
        header = Header(
            magic=msfz.MAGIC,
            version=msfz.VERSION,
            directory_offset=self._write(directory),
            table_offset=self._write(b"".join(self._table)),
            stream_count=len(self._directory),
            directory_compression=msfz.STORED,
            directory_stored_size=len(directory),
            directory_size=len(directory),
            chunk_count=len(self._table),
            table_size=len(self._table) * CHUNK.size,
        )
        self._write(bytes(max(_SMALLEST_FILE - self.size, 0)))
        with writing_to(self._path):
            self._file.seek(0)
            self._file.write(HEADER.pack(*header))
            self._file.flush()

    def written(self) -> FileSlices:
        """The closed file, until it is committed."""
        return FileSlices(self._file, self._path)

    def _end_chunk(self, most_under_way: int) -> None:
        if self._open_chunk:
            self._under_way.append((self._pool.submit(_compress, self._open_chunk), len(self._open_chunk)))
            self._open_chunk = bytearray()
        self._write_chunks(most_under_way)

    def _write_chunks(self, most_under_way: int) -> None:
        while len(self._under_way) > most_under_way:
            compressing, size = self._under_way.popleft()
            stored = compressing.result()
            self._table.append(CHUNK.pack(self._write(stored), msfz.ZSTD, len(stored), size))

    def _write(self, data: Buffer) -> int:
        """Append to the file, and return the offset."""
        with writing_to(self._path):
            self._file.write(data)
        self.size += len(data)
        return self.size - len(data)


def _compress(chunk: bytearray) -> bytes:
    """With a checksum, damage is found and not read as other debug info."""
    return zstandard.ZstdCompressor(_LEVEL, write_checksum=True).compress(chunk)
