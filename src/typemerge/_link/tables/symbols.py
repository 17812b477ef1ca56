"""The pass that hashes the globals and the publics by name."""

from __future__ import annotations

from typing import NamedTuple

from typemerge._base.pipeline import Task
from typemerge._link.context import Context
from typemerge.pdb import gsi
from typemerge.pdb._gsi import SymbolRecords
from typemerge.pdb.writer import SymbolTables


class _Table(NamedTuple):
    name: str
    records: SymbolRecords
    offset: int  # Of the records in their stream.


def build_symbol_tables(ctx: Context) -> None:
    """The publics' records come first in their stream, as in lld's PDBs."""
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
    ctx.pdb.set_symbol_tables(SymbolTables(**packed))
