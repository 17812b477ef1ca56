"""Opens a PDB in either container, and reads only the parts that are asked for. Faults name the file and the stream."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from typemerge._base.errors import InputError, Malformed, describe, faults_in
from typemerge._base.files import open_input
from typemerge._base.text import encode
from typemerge.codeview._types import TypeRecords
from typemerge.pdb import dbi, info, injected, names
from typemerge.pdb.container.msf import NO_STREAM, MsfReader
from typemerge.pdb.container.reader import PIECE, ContainerReader, FileBytes, FileSlices
from typemerge.pdb.cursor import Cursor
from typemerge.pdb.dbi import ModuleInfo, Substream, read_dbi_header, read_modules
from typemerge.pdb.tpi import HEADER, IPI_STREAM, TPI_STREAM, TpiHeader, read_tpi

MSFZ_START = b"Microsoft MSFZ"
_Parsed = TypeVar("_Parsed")


def read_container(data: FileBytes) -> ContainerReader:
    if data[: len(MSFZ_START)] != MSFZ_START:
        return MsfReader(data)
    from typemerge.pdb.container.msfz import MsfzReader  # It loads zstd.

    return MsfzReader(data)


class PdbReader:
    """`msf` has the streams by their numbers, whichever the container."""

    def __init__(self, path: str, data: FileBytes) -> None:
        self.path = path
        with faults_in(path):
            self.msf = read_container(data)
        self.info = self.parse(info.STREAM, "info stream", info.read_info)

    def read(self, stream: int, offset: int = 0, size: int | None = None) -> memoryview:
        with faults_in(self.path):
            return self.msf.stream(stream, offset, size)

    def pieces(self, stream: int) -> Iterator[memoryview]:
        return (self.read(stream, offset, PIECE) for offset in range(0, self.msf.size(stream), PIECE))

    def parse(
        self, stream: int, part: str, parser: Callable[[memoryview], _Parsed], offset: int = 0, size: int | None = None
    ) -> _Parsed:
        """Give the stream, or a range of it, to `parser`. `part` names it in an error."""
        data = self.read(stream, offset, size)
        with faults_in(self.path, part, offset):
            return parser(data)

    def dbi_header(self) -> dbi.DbiHeader | None:
        return self.parse(dbi.STREAM, "DBI", read_dbi_header, 0, dbi.HEADER.size)

    def link_age(self) -> int:
        """The age in the image. Tools that edit a PDB raise the info stream's. The DBI's stays, or is 0."""
        header = self.dbi_header()
        return (header and header.age) or self.info.age

    def modules(self) -> list[ModuleInfo]:
        """Without reading the rest of the DBI, which is far larger."""
        if (header := self.dbi_header()) is None:
            return []
        end = sum(self._locate(header, "modules"))
        modules = self.parse(dbi.STREAM, "DBI", partial(read_modules, header), 0, end)
        numbers = [module.stream for module in modules if module.stream != NO_STREAM]
        if len(set(numbers)) < len(numbers):
            raise InputError(f"{self.path}: DBI: two modules share a stream")
        return modules

    def substream(self, name: str) -> Substream:
        """One part of the DBI, by its name in `Substreams`, without reading the others."""
        offset, size = self._locate(header, name) if (header := self.dbi_header()) else (0, 0)
        return Substream(offset, self.read(dbi.STREAM, offset, size))

    def _locate(self, header: dbi.DbiHeader, substream: str) -> tuple[int, int]:
        with faults_in(self.path, "DBI"):
            return dbi.locate_substreams(header, self.msf.size(dbi.STREAM))[substream]

    def debug_streams(self) -> dict[int, int]:
        """By their slots in the debug header."""
        slots = self.substream("debug_header").data
        return dict(enumerate(slots[: len(slots) & ~1].cast("H")))

    def debug_stream(self, slot: int) -> int:
        return self.debug_streams().get(slot, NO_STREAM)

    def type_headers(self) -> dict[int, TpiHeader]:
        """Those of the TPI and IPI that exist, by the number of the stream."""

        def read(data: memoryview) -> TpiHeader:
            return TpiHeader._make(Cursor(data).unpack(HEADER, "the header"))

        streams = {TPI_STREAM: "TPI"} | ({IPI_STREAM: "IPI"} if self.info.has_ipi else {})
        return {n: self.parse(n, name, read, 0, HEADER.size) for n, name in streams.items() if self.msf.size(n)}

    def tpi(self) -> tuple[TpiHeader, memoryview]:
        return self.parse(TPI_STREAM, "TPI", _read_counted)

    def ipi(self) -> tuple[TpiHeader, memoryview] | None:
        """Only the features can tell: without them, stream 4 may be anything."""
        present = self.info.has_ipi and any(self.msf.sizes[IPI_STREAM : IPI_STREAM + 1])
        return self.parse(IPI_STREAM, "IPI", _read_counted) if present else None

    def adjusters(self, header: TpiHeader) -> list[tuple[int, int]]:
        """For each, the offset of a name in /names and the index that a search for it finds first."""

        def read(data: memoryview) -> list[tuple[int, int]]:
            return info.read_map(Cursor(data), "the map of adjusters").pairs

        place = max(header.adjusters_offset, 0), header.adjusters_size
        return self.parse(header.hash_stream, "hash adjusters", read, *place) if header.adjusters_size > 0 else []

    def strings(self) -> bytes:
        stream = self.info.named_streams.get(names.STREAM_NAME)
        return b"\0" if stream is None else self.parse(stream, "/names", names.read_strings)

    def names_at(self, offsets: Iterable[int]) -> dict[int, bytes]:
        """The strings of /names that start at these offsets."""
        strings, found = self.strings(), {}
        for offset in sorted(offsets):
            end = strings.find(b"\0", offset)
            # If a name could start anywhere, one long string would yield the square of its size in names.
            if end < 0 or (offset and strings[offset - 1]):
                raise InputError(f"{self.path}: /names: a record refers to offset {offset:#x}, where no string starts")
            found[offset] = strings[offset:end]
        return found

    def find_stream(self, name: str) -> bytes:
        """The name of the stream that a user means, who may also give the path of an embedded file."""
        first_of_several = [b"sourcelink$1"] if name == "sourcelink" else []
        for spelling in (encode(name), *first_of_several, *injected.stream_names(name)):
            if spelling in self.info.named_streams:
                return spelling
        raise InputError(f"{self.path}: no stream or embedded file is called {name}; see 'typemerge info --streams'")

    def embedded_files(self) -> dict[bytes, injected.InjectedFile]:
        """By the name of each one's stream."""
        stream = self.info.named_streams.get(injected.TABLE_STREAM, NO_STREAM)
        files = self.parse(stream, injected.TABLE_STREAM.decode(), injected.read_table)
        found = self.names_at({file.normalized_name for file in files}) if files else {}
        return {injected.FILES_PREFIX + found[file.normalized_name]: file for file in files}


@contextmanager
def open_pdb(path: str) -> Iterator[PdbReader]:
    """For a job that goes through the whole file, or replaces it: nothing is mapped, and the block's end closes it."""
    open_input(path)  # It refuses folders and pipes.
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{path}: {describe(error)}") from error
    with file:
        yield PdbReader(path, FileSlices(file, path))


def _read_counted(data: memoryview) -> tuple[TpiHeader, memoryview]:
    """A stream that has lost its last records is otherwise sound, so only the count shows it."""
    header, records = read_tpi(data)
    try:
        count = TypeRecords(records).count
    except Malformed as fault:
        raise Malformed(HEADER.size + fault.offset, fault.cause) from None
    if count != (expected := header.end_index - header.first_index):
        raise Malformed(0, f"the header counts {expected:,} records, and there are {count:,}")
    return header, records
