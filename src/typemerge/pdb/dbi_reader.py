"""Reads the DBI stream, whose layouts `dbi` declares, and cuts a module's stream into its parts.

Faults carry offsets in the stream that is being read.
"""

from typing import NamedTuple

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge._base.text import decode
from typemerge.codeview.references import C13_SIGNATURE
from typemerge.pdb.container.msf import NO_STREAM
from typemerge.pdb.cursor import Cursor
from typemerge.pdb.dbi import HEADER, MODULE, DbiHeader


class Substream(NamedTuple):
    offset: int  # In the DBI stream.
    data: memoryview


class Substreams(NamedTuple):
    """In the order of the stream."""

    modules: Substream
    contributions: Substream
    section_map: Substream
    file_info: Substream
    type_server_map: Substream
    ec_names: Substream
    debug_header: Substream


class ModuleParts(NamedTuple):
    symbols: memoryview  # With the signature, as symbol offsets count it: the first record is at 4. May be empty.
    c13: memoryview  # The subsections of lines, checksums and inlinees. No signature precedes them.
    c13_offset: int  # In the module's stream.
    rest: memoryview  # The size of the global references, and then those.


class ModuleInfo(NamedTuple):
    offset: int  # Of this record in the DBI stream.
    name: str
    library: str
    stream: int
    symbol_bytes: int
    c11_bytes: int
    c13_bytes: int
    file_count: int
    contribution: bytes

    def split(self, stream: Buffer) -> ModuleParts:
        """Cut up the bytes of the module's stream, which are none if it has no stream."""
        cursor = Cursor(stream)
        symbols = cursor.take(self.symbol_bytes, "the symbol data")
        if symbols and symbols[: len(C13_SIGNATURE)] != C13_SIGNATURE:
            raise Malformed(0, f"the signature is {int.from_bytes(symbols[:4], 'little'):#x}, not 0x4")
        cursor.take(self.c11_bytes, "the old line data")
        c13_offset = cursor.offset
        return ModuleParts(
            symbols, cursor.take(self.c13_bytes, "the line data"), c13_offset, cursor.data[cursor.offset :]
        )


class DbiStream(NamedTuple):
    header: DbiHeader
    substreams: Substreams
    modules: list[ModuleInfo]

    def debug_stream(self, slot: int) -> int:
        """The number of the stream in this slot of the debug header, or NO_STREAM."""
        entry = self.substreams.debug_header.data[2 * slot : 2 * slot + 2]
        return int.from_bytes(entry, "little") if len(entry) == 2 else NO_STREAM


def read_dbi_header(data: Buffer) -> DbiHeader | None:
    """None if the stream is empty, as it is in a type server."""
    header = DbiHeader._make(Cursor(data).unpack(HEADER, "the header")) if data else None
    if header and header.signature != -1:
        raise Malformed(0, "the header is not that of Visual C++ 4.1 or later")
    return header


def read_dbi(data: Buffer) -> DbiStream | None:
    if (header := read_dbi_header(data)) is None:
        return None
    cursor, parts = Cursor(data, HEADER.size), []
    for name in Substreams._fields:
        what = f"the {name.replace('_', ' ')} substream"
        parts.append(Substream(cursor.offset, cursor.take(getattr(header, f"{name}_size"), what)))
    return DbiStream(header, Substreams._make(parts), read_modules(header, data))


def read_modules(header: DbiHeader, data: Buffer) -> list[ModuleInfo]:
    """`data` is the stream, at least up to the end of the modules."""
    Cursor(data, HEADER.size).take(header.modules_size, "the modules substream")
    cursor = Cursor(memoryview(data)[: HEADER.size + header.modules_size], HEADER.size)
    modules = []
    while cursor.left > 0:
        offset = cursor.offset
        contribution, _, stream, symbols, c11, c13, files, _, _ = cursor.unpack(MODULE, "a module's record")
        name, library = decode(cursor.name("a module's name")), decode(cursor.name("a module's library name"))
        cursor.offset += -cursor.offset % 4
        modules.append(ModuleInfo(offset, name, library, stream, symbols, c11, c13, files, contribution))
    return modules
