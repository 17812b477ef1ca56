"""Gathers the entries of the tables, unsorted, while the map is read and the modules are built."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from typemerge._base.pipeline import Task
from typemerge.pdb._gsi import HashedSymbols, SymbolRecords

if TYPE_CHECKING:
    from typemerge._placement._map import MapPart


class Stray(NamedTuple):
    """A section that is in the image at an address that nothing shows. It is looked for by its bytes."""

    name: bytes
    flags: int
    crc: int
    content: bytes
    module: int
    turn: tuple[int, int]  # Where its object's first placed section is, which shows the order of the link.


class ModuleTables(NamedTuple):
    """One module's share of the tables."""

    globals: HashedSymbols | None = None
    contributions: bytes = b""
    frame_data: bytes = b""
    fpo: bytes = b""


class TableEntries:
    """The records are in the PDB's own layouts."""

    def __init__(self) -> None:
        self.publics = SymbolRecords()
        self.shortened_publics = 0
        self.globals = SymbolRecords()
        self.contributions = bytearray()
        self.frame_data = bytearray()
        self.fpo = bytearray()
        self.strays: list[Stray] = []
        self.unlisted: dict[bytes, int] = {}  # Symbols that code refers to and the map lacks, with their addresses.

    def add_publics(self, part: MapPart) -> Task:
        from typemerge._link.tables._publics import public_records

        records, shortened = public_records(part)
        hashed = HashedSymbols(records)
        yield
        self.publics.add(hashed)
        self.shortened_publics += shortened

    def add_public(self, name: bytes, section: int, offset: int) -> None:
        from typemerge._link.tables._publics import public_record

        self.publics.add(HashedSymbols(public_record(name, section, offset)))

    def add_module(self, tables: ModuleTables) -> None:
        if tables.globals:
            self.globals.add(tables.globals)
        self.contributions += tables.contributions
        self.frame_data += tables.frame_data
        self.fpo += tables.fpo
