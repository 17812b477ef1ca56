"""Files embedded in a PDB, such as .natvis: a stream for each, and the table /src/headerblock that lists them."""

import struct
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from typemerge._base.files import Buffer
from typemerge._base.text import encode
from typemerge.pdb.cursor import Cursor
from typemerge.pdb.info import pack_map, read_map
from typemerge.pdb.names import StringTable

TABLE_STREAM = b"/src/headerblock"
FILES_PREFIX = b"/src/files/"  # A file's stream has this before its normalized name.

_HEADER = struct.Struct("<II56x")  # Version and the stream's size.
_ENTRY = struct.Struct("<7IB11s")
_PAIR = struct.Struct(f"<I{_ENTRY.size}s")
_VERSION = 19980827


class InjectedFile(NamedTuple):
    entry_size: int
    version: int
    crc: int
    size: int
    # Offsets in /names.
    name: int
    object_name: int
    normalized_name: int
    compression: int = 0  # Only .NET compilers use any.
    rest: bytes = b""


def stream_name(path: str) -> bytes:
    """The one under which DIA looks for the file."""
    return FILES_PREFIX + encode(path.lower() if path.isascii() else "".join(map(_lower, path))).replace(b"/", b"\\")


def stream_names(path: str) -> list[bytes]:
    """Those that the file may have in any PDB: lld lowers only the letters of ASCII."""
    return [stream_name(path), FILES_PREFIX + encode(path).lower().replace(b"/", b"\\")]


def _lower(letter: str) -> str:
    """Windows lowers each letter by itself, and only if it is the capital of the result, as the Kelvin sign is not."""
    lower = letter.lower()
    return lower if letter == (lower.upper() if len(lower.upper()) == 1 else lower.title()) else letter


def describe_file(path: str, content: Buffer, names: StringTable) -> InjectedFile:
    crc = zlib.crc32(content, 0xFFFFFFFF) ^ 0xFFFFFFFF
    offsets = map(names.add, (encode(path), b"* Linker *", stream_name(path).removeprefix(FILES_PREFIX)))
    return InjectedFile(_ENTRY.size, _VERSION, crc, len(content), next(offsets), next(offsets), next(offsets))


def pack_table(files: Iterable[InjectedFile]) -> bytes:
    # The hash is the key cut to 16 bits.
    table = pack_map([(f.normalized_name & 0xFFFF, f.normalized_name, _ENTRY.pack(*f)) for f in files])
    return _HEADER.pack(_VERSION, _HEADER.size + len(table)) + table


def read_table(data: Buffer) -> list[InjectedFile]:
    """link.exe leaves the stream empty when there are no files."""
    entries = read_map(Cursor(data, _HEADER.size), "the table of files", _PAIR).pairs if data else []
    return [InjectedFile._make(_ENTRY.unpack(value)) for _, value in entries]
