"""One PDB as the comparison sees it: a row of hashes for each symbol, and the way back from a row to its names."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh64_intdigest

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer, open_input
from typemerge._base.text import counted, decode
from typemerge._tools.dia.compare import is_the_linkers
from typemerge._tools.dia.facts import read_sections
from typemerge._tools.diff._lines import line_rows
from typemerge._tools.diff._structure import Structure
from typemerge.codeview._kinds import FIRST_INDEX, Leaf, Sym
from typemerge.coff.image import ImageSection
from typemerge.ghash.hashed import hash_streams
from typemerge.ghash.hashers import XXH64
from typemerge.pdb import dbi, gsi, tpi
from typemerge.pdb._addresses import CONTRIBUTION_SIZE, FPO_SIZE, FRAME_DATA_SIZE, FRAME_PROGRAM
from typemerge.pdb.cursor import U32, Cursor
from typemerge.pdb.dbi_reader import DbiStream, ModuleInfo, ModuleParts
from typemerge.pdb.reader import PdbReader

ROW = np.dtype(
    {
        "names": ["identity", "value", "place", "scope", "offset", "section", "kind"],
        "formats": ["<u8", "<u8", "<u4", "<u4", "<u4", "<u2", "<u2"],
    }
)
Rows: TypeAlias = NDArray[np.void]
Part: TypeAlias = Literal["symbols", "linker", "inlinees", "lines", "globals", "frames", "sections"]

OFFSET_FACTOR = np.uint64(0x9E3779B185EBCA87)  # Of `at_offset` in rows.pxd.
_LINKER_MODULE = "* Linker *"
_CONTRIBUTION = [
    ("section", "<u2"),
    ("padding", "<u2"),
    ("offset", "<u4"),
    ("size", "<u4"),
    ("flags", "<u4"),
    ("module", "<u2"),
]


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


class _Run(NamedTuple):
    rows: Rows
    part: Part
    module: ModuleInfo | None = None


class Contents:
    def __init__(self, path: str, warn: Callable[[str], None], addresses: bool) -> None:
        self._pdb = PdbReader(path, open_input(path)[1])
        self._warn = warn
        self._records: Buffer = b""
        # A bound method would make a cycle, which keeps the file mapped, and on Windows locked, after the job.
        self._parts = lru_cache(1)(partial(_read_module, self._pdb))
        stream = self._pdb.whole_dbi()
        self.sections = read_sections(self._pdb)
        self.guid = self._pdb.info.guid
        self.describes_image = bool(self.sections)
        self._addresses = addresses = addresses and self.describes_image
        self._names = self._pdb.strings() if addresses else b""
        self._structure = self._read_types(len(self.sections) if addresses else 0)
        self._runs = [] if stream is None else self._read_symbols(stream)
        rows = np.concatenate([_rows(b""), *(run.rows for run in self._runs)])
        repeated, starts = _repeated_typedefs(rows), np.cumsum([0, *(len(run.rows) for run in self._runs)])
        self._starts: list[int] = (starts - np.searchsorted(repeated, starts)).tolist()
        self.rows: Rows = np.delete(rows, repeated) if len(repeated) else rows
        self._runs = [run._replace(rows=_rows(b"")) for run in self._runs]
        # Each row's section and offset in one number, which `move` changes.
        self.addresses = self.rows["section"].astype(np.int64) << 32 | self.rows["offset"]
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

    def are_of(self, numbers: NDArray[np.intp], *parts: Part) -> NDArray[np.bool_]:
        """For each of these rows, whether it comes from one of the parts."""
        chosen = np.array([run.part in parts for run in self._runs], np.bool_)
        return chosen[np.searchsorted(self._starts, numbers, "right") - 1]

    def section_rows(self) -> NDArray[np.intp]:
        return next(
            np.arange(*self._starts[at : at + 2]) for at, run in enumerate(self._runs) if run.part == "sections"
        )

    def move(self, numbers: NDArray[np.intp], offsets: NDArray[np.int64]) -> None:
        """Compare these rows as if they had those offsets. They are still described with their own."""
        distances = offsets - self.rows["offset"][numbers]
        change = distances.astype(np.uint64) * OFFSET_FACTOR
        self.addresses[numbers] += distances
        self.rows["value"][numbers] += change
        self.rows["identity"][numbers] += change * self.are_of(numbers, "lines", "frames")  # Known by their addresses.

    def within_contribution(
        self, section: int, offsets: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """How far into its contribution each offset is, and how large that is.

        The size is 0 where no object has contributed. Linkers cut up what they make themselves in different ways.
        """
        data = self._pdb.substream("contributions").data
        size = CONTRIBUTION_SIZE + 4 * (data[:4] != U32.pack(dbi.CONTRIBUTIONS_V60))  # The later version adds a field.
        layout = np.dtype([*_CONTRIBUTION, ("rest", f"V{size - np.dtype(_CONTRIBUTION).itemsize}")])
        parts = np.frombuffer(data[4:], layout, len(data[4:]) // size)
        objects = [number for number, module in enumerate(self._pdb.modules()) if not is_the_linkers(module.name)]
        parts = parts[(parts["section"] == section) & (parts["size"] > 0) & np.isin(parts["module"], objects)]
        parts = np.concatenate([np.zeros(1, layout), parts[np.argsort(parts["offset"])]])
        holders = parts[np.searchsorted(parts["offset"], offsets, "right") - 1]
        into = offsets - holders["offset"]
        return into, np.where(into < holders["size"], holders["size"], 0)

    def describe(self, number: int) -> Described:
        """What row `number` stands for."""
        if number >= self._starts[-1]:
            return self.definition(self.rows[number])
        _, part, module = self._runs[bisect_right(self._starts, number) - 1]
        _, _, at, scope, offset, section, _ = self.rows[number].item()
        address = f"{section:04X}:{offset:08X}" if section else ""
        if module and part == "lines":
            file = decode(self._names[scope : self._names.find(b"\0", scope)])
            return Described("line", f"{file}:{at}", [], module=module.name, address=address)
        if part == "frames":
            return Described("frame", "", [], address=f"{at:#x}")
        if part == "sections":
            return Described("section", decode(self.sections[at].name.rstrip(b"\0")), [], address=f"{offset:#x}")
        if module and part == "inlinees":
            inlinee = Referent(*self._structure.referent(U32.unpack_from(self._parts(module).c13, at)[0], True))
            name = "" if inlinee.position is None else self.record(inlinee.position).name
            return Described("inlinee lines", name, [inlinee], module=module.name)
        data = self._parts(module).symbols if module else self._records
        kind, own_name, referents = self._structure.describe_symbol(data, at)
        outer = self._structure.describe_symbol(data, scope)[1] if scope else b""
        names = decode(outer), module.name if module else "", address
        return Described(Sym(kind).name, decode(own_name), list(map(Referent._make, referents)), *names)

    def record(self, position: int) -> Described:
        kind, name, referents = self._structure.describe_record(position)
        known = kind in Leaf.__members__.values()
        return Described(Leaf(kind).name if known else f"{kind:#06x}", decode(name), [*map(Referent._make, referents)])

    def definition(self, row: np.void) -> Described:
        """The row of a record, as if it were a symbol that refers to the record."""
        position = int(row["place"])
        index = FIRST_INDEX + (position if position < self._type_count else position - self._type_count)
        return self.record(position)._replace(referents=[Referent(index, position, int(row["value"]))])

    def _read_types(self, sections: int) -> Structure:
        path, start, types, ipi = self._pdb.path, tpi.HEADER.size, self._pdb.tpi()[1], self._pdb.ipi()
        streams = [hashed for hashed, _ in hash_streams(path, start, types, ipi[1] if ipi else None, XXH64)]
        for part, hashed in zip(("TPI", "IPI"), streams, strict=False):
            for offset, loss in hashed.losses():
                self._warn(f"{path}: {part}+{start + offset:#x}: {loss}")
        self._type_count = streams[0].source.count
        digests = b"".join(hashed.source_digests().values for hashed in streams)
        return Structure(streams[0].source, streams[1].source if ipi else None, digests, sections)

    def _read_symbols(self, stream: DbiStream) -> list[_Run]:
        runs = []
        streams_read = set()
        for module in stream.modules:
            if module.stream in streams_read:  # Only in a damaged file, where it could cost the square of the size.
                continue
            streams_read.add(module.stream)
            runs += self._pdb.parse(module.stream, f"module {module.name}", partial(self._scan, module))
        entries = self._pdb.parse(stream.header.globals_stream, "globals", partial(_hash_table_entries, 0))
        if self._addresses:
            read = partial(_hash_table_entries, gsi.PUBLICS_HEADER.size)
            entries = b"".join((entries, self._pdb.parse(stream.header.publics_stream, "publics", read)))
            runs += self._read_tables(stream)
        rows = self._pdb.parse(stream.header.records_stream, "symbol records", partial(self._scan_globals, entries))
        # Whether a linker keeps equal globals once or many times can depend on the numbering.
        return [*runs, _Run(_distinct(rows), "globals")]

    def _read_tables(self, stream: DbiStream) -> list[_Run]:
        """The sections, from which other addresses count, and the frames."""
        starts = [
            (n, (n + section.rva * int(OFFSET_FACTOR)) % 2**64, n, 0, section.rva, 0, 0)
            for n, section in enumerate(self.sections)
        ]
        runs = [_Run(np.array(starts, ROW), "sections")]
        for slot, size in ((dbi.SLOT_FPO, FPO_SIZE), (dbi.SLOT_FRAME_DATA, FRAME_DATA_SIZE)):
            rows = _frame_rows(bytes(self._pdb.read(stream.debug_stream(slot))), size, self._names, self.sections)
            runs.append(_Run(_distinct(rows), "frames"))
        return runs

    def _scan(self, module: ModuleInfo, data: Buffer) -> list[_Run]:
        parts = module.split(data)
        symbols = _rows(self._structure.module_symbols(parts.symbols))
        try:
            inlinees = _rows(self._structure.inlinees(parts.c13, self._names))
            lines = _rows(line_rows(parts.c13, self._names, len(self.sections)) if self._addresses else b"")
        except Malformed as fault:
            raise Malformed(parts.c13_offset + fault.offset, fault.cause) from None
        own = _Run(symbols, "linker" if module.name == _LINKER_MODULE else "symbols", module)
        return [own, _Run(inlinees, "inlinees", module), _Run(lines, "lines", module)]

    def _scan_globals(self, entries: Buffer, records: Buffer) -> Rows:
        self._records = records
        return _rows(self._structure.global_symbols(records, entries))


def _read_module(pdb: PdbReader, module: ModuleInfo) -> ModuleParts:
    return pdb.parse(module.stream, f"module {module.name}", module.split)


def _hash_table_entries(start: int, data: Buffer) -> Buffer:
    """After an incremental link the stream of records also holds dead ones; only the table knows the living."""
    return gsi.read_entries(Cursor(data, start))[0] if data else b""


def _frame_rows(table: bytes, size: int, names: bytes, sections: Sequence[ImageSection]) -> Rows:
    """A row for each entry of the FPO data or the frame data. Its place is its address."""
    rows, starts = [], [section.rva for section in sections]
    for at in range(len(table) % size, len(table), size):
        entry, (address,) = table[at : at + size], U32.unpack_from(table, at)
        if size == FRAME_DATA_SIZE:  # Its program counts by its text.
            (start,) = U32.unpack_from(entry, FRAME_PROGRAM)
            entry = entry[:FRAME_PROGRAM] + entry[FRAME_PROGRAM + U32.size :] + names[start : names.find(0, start)]
        if section := bisect_right(starts, address):  # lld keeps those of a discarded function, counted from 0.
            offset = address - starts[section - 1]
            hashes = (xxh64_intdigest(part, size + 64 * section) for part in (b"", entry[U32.size :]))
            rows.append((*((h + offset * int(OFFSET_FACTOR)) % 2**64 for h in hashes), address, 0, offset, section, 0))
    return np.array(rows, ROW)


def _rows(data: bytes) -> Rows:
    return np.frombuffer(data, ROW)


def _repeated_typedefs(rows: Rows) -> NDArray[np.intp]:
    """If a global typedef or constant has the name already, link.exe leaves another in every module that has it."""
    found = np.flatnonzero(np.isin(rows["kind"], (Sym.S_UDT, Sym.S_CONSTANT)) & (rows["scope"] == 0))
    return np.delete(found, np.unique(rows["value"][found], return_index=True)[1])


def _distinct(rows: Rows) -> Rows:
    return rows[np.sort(np.unique(rows["value"], return_index=True)[1])]
