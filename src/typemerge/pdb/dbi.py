"""Stream 3: the modules, what each contributed to the image, their source files, and the numbers of other streams.

After the header come the modules, contributions, section map, file info, type-server map, edit-and-continue names and
debug header, in that order, although the header gives the last two sizes the other way round.
A reader's faults carry offsets in the stream that it is reading.
"""

import struct
from array import array
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from typemerge._base.errors import LimitError, Malformed
from typemerge._base.files import Buffer
from typemerge._base.text import decode, encode
from typemerge.codeview.references import C13_SIGNATURE
from typemerge.pdb import limits
from typemerge.pdb._addresses import CONTRIBUTION_SIZE, NO_CONTRIBUTION
from typemerge.pdb._sources import gather_strings
from typemerge.pdb.container.msf import NO_STREAM
from typemerge.pdb.cursor import U32, Cursor
from typemerge.pdb.names import StringTable, erase

STREAM = 3
HEADER = struct.Struct("<iII6H5iI2i2HI")
VERSION_V70 = 19990903
BUILD = 0x8E0B  # 14.11 with the bit for the new format. Some tools refuse a PDB that names no plausible toolset.
FLAG_STRIPPED = 2

CONTRIBUTIONS_V60 = 0xF12EBA2D
# First contribution, flags, stream, bytes of symbols, C11 lines and C13 lines, file count, and two unused names.
# The module's name and its library's follow.
MODULE = struct.Struct(f"<4x{CONTRIBUTION_SIZE}sHHIIIH6xII")
COUNTS = struct.Struct("<HH")  # Starts the section map and the file info.
# Flags, overlay, group, frame, name, class name, offset, size.
SECTION_MAP_ENTRY = struct.Struct("<6HII")

_SEGMENT_32_BIT, _SEGMENT_SELECTOR, _SEGMENT_ABSOLUTE = 0x8, 0x100, 0x200
_SEGMENT_ACCESS = {0x40000000: 1, 0x80000000: 2, 0x20000000: 4}  # Read, write and execute, by a section's flag.
DEBUG_HEADER_SLOTS = 11
SLOT_FPO = 0
SLOT_SECTION_HEADERS = 5
SLOT_FRAME_DATA = 9

# By slot of the debug header.
DEBUG_STREAM_NAMES = (
    "FPO data", "exception data", "fixups", "OMAP to source", "OMAP from source", "section headers", "token map",
    "xdata", "pdata", "frame data", "original section headers",
)  # fmt: skip


class DbiHeader(NamedTuple):
    signature: int = -1
    version: int = VERSION_V70
    age: int = 1
    globals_stream: int = NO_STREAM
    build: int = BUILD
    publics_stream: int = NO_STREAM
    dll_version: int = 0
    records_stream: int = NO_STREAM
    dll_rebuild: int = 0
    modules_size: int = 0
    contributions_size: int = 0
    section_map_size: int = 0
    file_info_size: int = 0
    type_server_map_size: int = 0
    mfc_type_server: int = 0
    debug_header_size: int = 0
    ec_names_size: int = 0
    flags: int = 0
    machine: int = 0
    reserved: int = 0


class ModuleEntry:
    """What the DBI says of one module."""

    __slots__ = ("contribution", "files", "library", "line_bytes", "name", "stream", "symbol_bytes")

    def __init__(self, name: str, library: str) -> None:
        self.name = name
        self.library = library  # The archive that it came from, or else its own name again.
        self.contribution = NO_CONTRIBUTION
        self.stream = NO_STREAM
        self.symbol_bytes = 0
        self.line_bytes = 0
        self.files: Sequence[int] = ()  # Offsets in /names, in the order of the module's checksums.


class Dbi:
    """What goes into the stream, filled in as a link goes on."""

    def __init__(self) -> None:
        self.machine = 0
        self.modules: list[ModuleEntry] = []
        self.contributions: Buffer = b""  # Sorted by section and offset.
        self.sections: Sequence[tuple[int, int]] = []  # The flags and size of each section of the image.
        self.debug_streams: dict[int, int] = {}  # By slot.

    def add_module(self, module: ModuleEntry) -> None:
        check_module_count(len(self.modules) + 1)
        if len(module.files) > limits.FILES_PER_MODULE:
            raise LimitError(
                f"{module.name}: {len(module.files):,} source files pass the limit of {limits.FILES_PER_MODULE:,}"
                " in one module"
            )
        self.modules.append(module)

    def pack(self, age: int, symbol_streams: Sequence[int], names: StringTable) -> list[Buffer]:
        """The stream in pieces. `symbol_streams` are the numbers of the globals, the publics and their records."""
        modules = b"".join(
            pack_module(m.name, m.library, m.contribution, m.stream, (m.symbol_bytes, 0, m.line_bytes, len(m.files)))
            for m in self.modules
        )
        section_map = self._pack_section_map()
        file_info = self._pack_file_info(names)
        ec_names = StringTable().pack()
        debug_header = array("H", (self.debug_streams.get(s, NO_STREAM) for s in range(DEBUG_HEADER_SLOTS))).tobytes()
        header = DbiHeader(
            age=age,
            globals_stream=symbol_streams[0],
            publics_stream=symbol_streams[1],
            records_stream=symbol_streams[2],
            modules_size=len(modules),
            contributions_size=U32.size + len(self.contributions),
            section_map_size=len(section_map),
            file_info_size=len(file_info),
            debug_header_size=len(debug_header),
            ec_names_size=len(ec_names),
            machine=self.machine,
        )
        head = HEADER.pack(*header) + modules + U32.pack(CONTRIBUTIONS_V60)
        tail = b"".join((section_map, file_info, ec_names, debug_header))
        return [head, self.contributions, tail] if self.contributions else [head + tail]

    def _pack_section_map(self) -> bytes:
        entries = [(_segment_flags(flags), frame, size) for frame, (flags, size) in enumerate(self.sections, 1)]
        entries.append((_SEGMENT_ABSOLUTE | _SEGMENT_32_BIT, 0, 0xFFFFFFFF))  # For absolute symbols.
        return COUNTS.pack(len(entries), len(entries)) + b"".join(
            SECTION_MAP_ENTRY.pack(flags, 0, 0, frame, 0xFFFF, 0xFFFF, 0, size) for flags, frame, size in entries
        )

    def _pack_file_info(self, names: StringTable) -> bytes:
        """The total and the starts are 16 bits wide and wrap, so readers sum the counts."""
        counts = array("H", (len(module.files) for module in self.modules))
        *starts, total = (start & 0xFFFF for start in accumulate(counts, initial=0))
        files = b"".join(array("I", module.files) for module in self.modules)
        parts = (COUNTS.pack(len(counts), total), array("H", starts), counts, *gather_strings(files, names.strings()))
        return _padded(b"".join(parts))


def mended_section_map(data: Buffer) -> bytes:
    """The last entry, for absolute symbols, must have frame 0. With lld's, DIA finds no address in the last section."""
    head, last = bytes(data[: -SECTION_MAP_ENTRY.size]), data[-SECTION_MAP_ENTRY.size :]
    if len(head) % SECTION_MAP_ENTRY.size != COUNTS.size:
        return bytes(data)
    flags, overlay, group, frame, *rest = SECTION_MAP_ENTRY.unpack(last)
    return head + SECTION_MAP_ENTRY.pack(flags, overlay, group, 0 if flags & _SEGMENT_ABSOLUTE else frame, *rest)


def erase_file_names(file_info: Buffer, unwanted: set[bytes]) -> bytes:
    """The names follow each module's start and count, and an offset for each file."""
    words = memoryview(file_info)[: len(file_info) & ~1].cast("H")
    modules = words[0] if words else 0
    start = COUNTS.size + 4 * modules + U32.size * sum(words[2 + modules : 2 + 2 * modules])
    return bytes(file_info[:start]) + erase(bytes(file_info[start:]), unwanted)


def check_module_count(count: int) -> None:
    if count > limits.MODULES:
        raise LimitError(f"{count:,} modules pass the limit of {limits.MODULES:,}")


def pack_module(name: str, library: str, contribution: bytes, stream: int, sizes: Sequence[int]) -> bytes:
    """`sizes` are the bytes of symbols, of C11 lines and of C13 lines, and the number of files."""
    fixed = MODULE.pack(contribution, 0, stream, *sizes, 0, 0)
    return _padded(b"%b%b\0%b\0" % (fixed, encode(name), encode(library)))


def _segment_flags(section_flags: int) -> int:
    """A selector with 32-bit addresses, and the section's own access rights."""
    access = sum(bit for flag, bit in _SEGMENT_ACCESS.items() if section_flags & flag)
    return _SEGMENT_SELECTOR | _SEGMENT_32_BIT | access


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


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


def read_dbi_header(data: Buffer) -> DbiHeader | None:
    """None if the stream is empty, as it is in a type server."""
    header = DbiHeader._make(Cursor(data).unpack(HEADER, "the header")) if data else None
    if header and header.signature != -1:
        raise Malformed(0, "the header is not that of Visual C++ 4.1 or later")
    return header


def locate_substreams(header: DbiHeader, stream_size: int) -> dict[str, tuple[int, int]]:
    """The offset and size of each of the `Substreams`. One wrong size would misplace the rest, so all are checked."""
    places, offset = {}, HEADER.size
    for name in Substreams._fields:
        if not 0 <= (size := getattr(header, f"{name}_size")) <= stream_size - offset:
            raise Malformed(offset, f"the {name.replace('_', ' ')} substream is cut short")
        places[name] = offset, size
        offset += size
    return places


def read_modules(header: DbiHeader, data: Buffer) -> list[ModuleInfo]:
    """`data` is the stream, at least up to the end of the modules."""
    cursor = Cursor(memoryview(data)[: HEADER.size + header.modules_size], HEADER.size)
    modules = []
    while cursor.left > 0:
        offset = cursor.offset
        contribution, _, stream, symbols, c11, c13, files, _, _ = cursor.unpack(MODULE, "a module's record")
        name, library = decode(cursor.name("a module's name")), decode(cursor.name("a module's library name"))
        cursor.offset += -cursor.offset % 4
        modules.append(ModuleInfo(offset, name, library, stream, symbols, c11, c13, files, contribution))
    return modules
