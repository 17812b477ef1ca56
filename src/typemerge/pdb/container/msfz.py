"""MSFZ, the compressed container, as docs/pdb/msfz.md of microsoft/pdb-rs specifies it.

Chunks are compressed one by one, and a table lists them. The directory gives each stream as a list of fragments, each
a range of the file or of the decompressed chunks, which count as one array in the order of the table.
"""

import struct
from typing import NamedTuple

MAGIC = b"Microsoft MSFZ Container\r\n\x1aALD\0\0"
HEADER = struct.Struct("<32s3Q6I")
CHUNK = struct.Struct("<QIII")
# Size and location. A size of 0 ends a stream's list and NIL_SIZE stands for it; neither has a location.
FRAGMENT = struct.Struct("<IQ")
IN_CHUNK = 1 << 63  # Such a location has the chunk's number in its upper half, and an offset in it in its lower.
VERSION = 0
STORED, ZSTD, DEFLATE = range(3)


class Header(NamedTuple):
    magic: bytes
    version: int
    directory_offset: int
    table_offset: int
    stream_count: int
    directory_compression: int
    directory_stored_size: int
    directory_size: int
    chunk_count: int
    table_size: int


class Chunk(NamedTuple):
    offset: int
    compression: int
    stored_size: int
    size: int
