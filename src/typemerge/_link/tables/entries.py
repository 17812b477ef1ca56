"""Gathers the entries of the tables, unsorted, while the map is read and the modules are built."""

from __future__ import annotations

from typing import TYPE_CHECKING

from typemerge._base.pipeline import Task
from typemerge.pdb._gsi import SymbolRecords

if TYPE_CHECKING:
    from typemerge._placement._map import MapPart


class TableEntries:
    """Each field holds records in the PDB's own layout."""

    def __init__(self) -> None:
        self.publics = SymbolRecords()
        self.shortened_publics = 0
        self.globals = SymbolRecords()
        self.contributions = bytearray()
        self.frame_data = bytearray()
        self.fpo = bytearray()

    def add_publics(self, part: MapPart) -> Task:
        from typemerge._link.tables._publics import public_records

        records, count, shortened = public_records(part)
        yield
        self.publics.add_publics(records, count)
        self.shortened_publics += shortened

    def add_module(self, global_records: bytes, contributions: bytes, frame_data: bytes, fpo: bytes) -> None:
        if global_records:
            self.globals.add_globals(global_records)
        self.contributions += contributions
        self.frame_data += frame_data
        self.fpo += fpo
