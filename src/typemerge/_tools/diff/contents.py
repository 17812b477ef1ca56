"""One PDB as the comparison sees it: a row of hashes for each symbol, and the way back from a row to its names."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh64_intdigest

from typemerge._base.errors import faults_in
from typemerge._base.files import Buffer, open_input
from typemerge._base.text import counted, decode
from typemerge._tools.dia.facts import read_sections
from typemerge._tools.diff._structure import OFFSET_FACTOR, Part, Structure
from typemerge.codeview._kinds import Leaf, Sym
from typemerge.ghash.hashed import hash_streams
from typemerge.ghash.hashers import XXH64
from typemerge.pdb import dbi, gsi, tpi
from typemerge.pdb._addresses import FPO_SIZE, FRAME_DATA_SIZE, FRAME_PROGRAM
from typemerge.pdb.container.msf import NO_STREAM
from typemerge.pdb.cursor import U32, Cursor
from typemerge.pdb.reader import PdbReader

ROW = np.dtype(
    {
        "names": ["identity", "value", "place", "scope", "offset", "shift", "section", "kind", "stream", "part"],
        "formats": ["<u8", "<u8", "<u4", "<u4", "<u4", "<i4", "<u2", "<u2", "<u2", "<u2"],
    }
)
Rows: TypeAlias = NDArray[np.void]


class Referent(NamedTuple):
    type_index: int
    position: int | None  # None for a built-in type.
    digest: int


class Described(NamedTuple):
    kind: str
    name: str
    referents: list[Referent]
    scope: str = ""
    module: str = ""
    address: str = ""


class Contents:
    def __init__(self, path: str, warn: Callable[[str], None], addresses: bool) -> None:
        self.pdb = PdbReader(path, open_input(path)[1])
        self._read_again = lru_cache(2)(self.pdb.read)
        header, self.sections = self.pdb.dbi_header(), read_sections(self.pdb)
        self.modules = {module.stream: module for module in self.pdb.modules()}
        addresses &= bool(self.sections)
        self._names = self.pdb.strings() if addresses else b""
        self._structure = self._read_types(len(self.sections) if addresses else 0, warn)
        self.rows: Rows = np.concatenate([*self._read_rows(header, addresses)]) if header else np.empty(0, ROW)
        # If a global typedef or constant has the name already, link.exe leaves another in every module that has it.
        typedefs = np.flatnonzero(np.isin(self.rows["kind"], (Sym.S_UDT, Sym.S_CONSTANT)) & (self.rows["scope"] == 0))
        self.rows = np.delete(self.rows, np.delete(typedefs, _first_of_each(self.rows[typedefs])))
        self.has_erased_symbols = self._structure.erased > 0
        if unknown := self._structure.unknown:
            warn(f"{path}: {counted(unknown, 'symbol')} of unknown kinds cannot be compared")
        if unresolved := self._structure.unresolved:
            warn(f"{path}: {counted(unresolved, 'reference')} from symbols to records that it lacks count as equal")

    def tags(self) -> tuple[NDArray[np.uint64], Rows]:
        """The names that symbols reach as declarations, and the definitions that they reach in any way."""
        rows = _rows(self._structure.tags())
        declared = rows["scope"] != 0
        return np.unique(rows["identity"][declared]), rows[~declared]

    def add_named_records(self) -> None:
        """Give each definition and function id a row too, after those of the symbols."""
        self.rows = np.concatenate([self.rows, _distinct(_rows(self._structure.named_records()))])

    def describe(self, row: np.void) -> Described:
        _, _, place, scope, offset, _, section, _, stream, part = row.item()
        address = f"{section:04X}:{offset:08X}" if section else ""
        module = self.modules[stream].name if stream in self.modules else ""
        match part:
            case Part.SYMBOL:
                data = self._read_again(stream)
                kind, name, referents = self._structure.describe_symbol(data, place)
                outer = self._structure.describe_symbol(data, scope)[1] if scope else b""
                names = decode(outer), module, address
                return Described(Sym(kind).name, decode(name), list(map(Referent._make, referents)), *names)
            case Part.LINE:
                file = decode(self._names[scope : self._names.find(b"\0", scope)])
                return Described("line", f"{file}:{place}", [], module=module, address=address)
            case Part.FRAME:
                return Described("frame", "", [], address=f"{place:#x}")
            case Part.SECTION:
                return Described("section", decode(self.sections[place].name.rstrip(b"\0")), [], address=f"{offset:#x}")
        # A type, an id or an inlinee is described as if it were a symbol that refers to the record.
        referent = Referent(*self._structure.referent(place, part != Part.TYPE))
        record = Described("", "", []) if referent.position is None else self.record(referent.position)
        if part == Part.INLINEE:
            return Described("inlinee lines", record.name, [referent], module=module)
        return record._replace(referents=[referent])

    def record(self, position: int) -> Described:
        kind, name, referents = self._structure.describe_record(position)
        known = kind in Leaf.__members__.values()
        return Described(Leaf(kind).name if known else f"{kind:#06x}", decode(name), [*map(Referent._make, referents)])

    def _read_types(self, sections: int, warn: Callable[[str], None]) -> Structure:
        path, start, types, ipi = self.pdb.path, tpi.HEADER.size, self.pdb.tpi()[1], self.pdb.ipi()
        streams = [hashed for hashed, _ in hash_streams(path, start, types, ipi[1] if ipi else None, XXH64)]
        for part, hashed in zip(("TPI", "IPI"), streams, strict=False):
            for offset, loss in hashed.losses():
                warn(f"{path}: {part}+{start + offset:#x}: {loss}")
        digests = b"".join(hashed.source_digests().values for hashed in streams)
        return Structure(streams[0].source, streams[1].source if ipi else None, digests, self._names, sections)

    def _read_rows(self, header: dbi.DbiHeader, addresses: bool) -> Iterator[Rows]:
        pdb = self.pdb
        for number, module in self.modules.items():
            part = f"module {module.name}"
            parts = pdb.parse(number, part, module.split)
            with faults_in(pdb.path, part):
                yield _rows(self._structure.module_symbols(parts.symbols), number)
            with faults_in(pdb.path, part, parts.c13_offset):
                yield _rows(self._structure.module_lines(parts.c13), number)
        entries = pdb.parse(header.globals_stream, "globals", partial(_hash_table_entries, 0))
        if addresses:
            read = partial(_hash_table_entries, gsi.PUBLICS_HEADER.size)
            entries = b"".join((entries, pdb.parse(header.publics_stream, "publics", read)))
            # Other addresses count from the sections.
            starts = [_row(Part.SECTION, n, n, n, 0, section.rva) for n, section in enumerate(self.sections)]
            yield np.array(starts, ROW)
            for slot, size in ((dbi.SLOT_FPO, FPO_SIZE), (dbi.SLOT_FRAME_DATA, FRAME_DATA_SIZE)):
                yield _distinct(np.fromiter(self._frames(bytes(pdb.read(pdb.debug_stream(slot))), size), ROW))
        found = pdb.parse(header.records_stream, "symbol records", partial(self._structure.global_symbols, entries))
        # Whether a linker keeps equal globals once or many times can depend on the numbering.
        yield _distinct(_rows(found, header.records_stream))

    def _frames(self, table: bytes, size: int) -> Iterator[tuple[int, ...]]:
        """A row for each entry of the FPO data or the frame data. Like a line, it goes by its address."""
        names, starts = self._names, [section.rva for section in self.sections]
        for at in range(len(table) % size, len(table), size):
            entry, (address,) = table[at : at + size], U32.unpack_from(table, at)
            if size == FRAME_DATA_SIZE:  # Its program counts by its text.
                (start,) = U32.unpack_from(entry, FRAME_PROGRAM)
                entry = entry[:FRAME_PROGRAM] + entry[FRAME_PROGRAM + U32.size :] + names[start : names.find(0, start)]
            if section := bisect_right(starts, address):  # lld keeps those of a discarded function, counted from 0.
                offset = address - starts[section - 1]
                identity, value = (xxh64_intdigest(part, size + 64 * section) for part in (b"", entry[U32.size :]))
                yield _row(Part.FRAME, identity + offset * OFFSET_FACTOR, value, address, section, offset)


def _hash_table_entries(start: int, data: Buffer) -> Buffer:
    """After an incremental link the stream of records also holds dead ones; only the table knows the living."""
    return gsi.read_entries(Cursor(data, start))[0] if data else b""


def _row(part: Part, identity: int, value: int, place: int, section: int, offset: int) -> tuple[int, ...]:
    return identity % 2**64, (value + offset * OFFSET_FACTOR) % 2**64, place, 0, offset, 0, section, 0, NO_STREAM, part


def _rows(data: bytearray, stream: int = NO_STREAM) -> Rows:
    rows = np.frombuffer(data, ROW)
    rows["stream"] = stream
    return rows


def _first_of_each(rows: Rows) -> NDArray[np.intp]:
    return np.unique(rows["value"], return_index=True)[1]


def _distinct(rows: Rows) -> Rows:
    return rows[np.sort(_first_of_each(rows))]
