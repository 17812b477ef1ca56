"""Opens a PDB for its identity and its types. Faults name the file and the stream."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge.pdb import info, names
from typemerge.pdb.msf_reader import MsfReader
from typemerge.pdb.tpi import IPI_STREAM, TPI_STREAM, TpiHeader, read_tpi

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
        return self.parse(TPI_STREAM, "TPI", read_tpi)

    def ipi(self) -> tuple[TpiHeader, memoryview] | None:
        """Only the features can tell: without them, stream 4 may be anything."""
        return self.parse(IPI_STREAM, "IPI", read_tpi) if self.info.has_ipi else None

    def strings(self) -> bytes:
        stream = self.info.named_streams.get(names.STREAM_NAME)
        return b"\0" if stream is None else self.parse(stream, "/names", names.read_strings)
