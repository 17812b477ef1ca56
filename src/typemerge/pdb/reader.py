"""Opens a PDB for its identity and its types. Faults name the file and the stream."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge.codeview._ids import count_records
from typemerge.pdb import info, names
from typemerge.pdb.container.msf_reader import MsfReader
from typemerge.pdb.tpi import HEADER, IPI_STREAM, TPI_STREAM, TpiHeader, read_tpi

_Parsed = TypeVar("_Parsed")


class PdbReader:
    def __init__(self, path: str, data: Buffer) -> None:
        self.path = path
        try:
            self.msf = MsfReader(data)
        except Malformed as fault:
            raise fault.within(path) from None
        self.info = self.parse(info.STREAM, "info stream", info.read_info)

    def parse(self, stream: int, part: str, parser: Callable[[memoryview], _Parsed]) -> _Parsed:
        try:
            data = self.msf.stream(stream)
        except Malformed as fault:
            raise fault.within(self.path) from None
        try:
            return parser(data)
        except Malformed as fault:
            raise fault.within(self.path, part) from None

    def tpi(self) -> tuple[TpiHeader, memoryview]:
        return self.parse(TPI_STREAM, "TPI", _read_counted)

    def ipi(self) -> tuple[TpiHeader, memoryview] | None:
        """Only the features can tell: without them, stream 4 may be anything."""
        present = self.info.has_ipi and any(self.msf.sizes[IPI_STREAM : IPI_STREAM + 1])
        return self.parse(IPI_STREAM, "IPI", _read_counted) if present else None

    def strings(self) -> bytes:
        stream = self.info.named_streams.get(names.STREAM_NAME)
        return b"\0" if stream is None else self.parse(stream, "/names", names.read_strings)


def _read_counted(data: memoryview) -> tuple[TpiHeader, memoryview]:
    """A stream that has lost its last records is otherwise sound, so only the count shows it."""
    header, records = read_tpi(data)
    try:
        count = count_records(records)
    except Malformed as fault:
        raise Malformed(HEADER.size + fault.offset, fault.cause) from None
    if count != (expected := header.end_index - header.first_index):
        raise Malformed(0, f"the header counts {expected:,} records, and there are {count:,}")
    return header, records
