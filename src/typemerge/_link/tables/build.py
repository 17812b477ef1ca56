"""The passes that sort the gathered entries into the tables that debuggers search."""

from __future__ import annotations

from typing import NamedTuple

from typemerge._base.pipeline import Task
from typemerge._link.context import Context
from typemerge.pdb import gsi
from typemerge.pdb._addresses import FPO_SIZE, FRAME_DATA_SIZE, sort_contributions, sort_frames
from typemerge.pdb._gsi import SymbolRecords
from typemerge.pdb.writer import AddressTables, SymbolTables


class _Table(NamedTuple):
    name: str
    records: SymbolRecords
    offset: int  # Of the records in their stream.


def build_address_tables(ctx: Context) -> None:
    from typemerge.coff.image import SECTION_HEADER

    with ctx.session.phase("address tables"):
        ctx.address_tables = AddressTables(
            sections=[(section.flags, section.virtual_size) for section in ctx.sections],
            section_headers=b"".join(SECTION_HEADER.pack(*section) for section in ctx.sections),
            contributions=sort_contributions(ctx.entries.contributions),
            fpo=sort_frames(ctx.entries.fpo, FPO_SIZE),
            frame_data=sort_frames(ctx.entries.frame_data, FRAME_DATA_SIZE),
        )
        ctx.pdb.set_machine(ctx.image.machine)
        ctx.pdb.set_address_tables(ctx.address_tables)


def build_symbol_tables(ctx: Context) -> None:
    """The publics' records come first in their stream, so that their table serves a stripped PDB too."""
    stream, publics = ctx.pdb.symbol_records, ctx.entries.publics
    packed = {}

    def build(table: _Table) -> Task:
        stream.write(table.offset, memoryview(table.records))
        hash_table = gsi.pack_hash_table(*table.records.hash_table(table.offset))
        if table.records is publics:
            packed["publics"] = gsi.pack_publics(hash_table, publics.address_map())
        else:
            packed["globals"] = hash_table
        yield

    tables = [
        _Table(name, records, stream.reserve(len(memoryview(records))))
        for name, records in (("public symbols", publics), ("global symbols", ctx.entries.globals))
        if records.count
    ]
    ctx.session.run("symbol tables", tables, build, ("sort", "done"), stream.size)
    ctx.symbol_tables = SymbolTables(**packed)
    ctx.pdb.set_symbol_tables(ctx.symbol_tables)
