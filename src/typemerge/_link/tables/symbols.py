"""Writes the records of the globals and the publics, and hashes them by name."""

from __future__ import annotations

from collections.abc import Iterator

from typemerge._base.pipeline import Task
from typemerge._base.session import Chore
from typemerge._link.context import Context
from typemerge.pdb import gsi
from typemerge.pdb._gsi import SymbolRecords
from typemerge.pdb.writer import SymbolTables

_PIECE = 16 << 20
_RECORDS_IN_SHARE = 50_000
_MOST_SHARES = 16


def symbol_chores(ctx: Context) -> Iterator[Chore]:
    """The publics' records come first in their stream, as in lld's PDBs."""
    stream, publics, globals = ctx.pdb.symbol_records, ctx.entries.publics, ctx.entries.globals
    entries: dict[SymbolRecords, list[bytes]] = {publics: [], globals: []}

    def sort(records: SymbolRecords, start: int, share: int, shares: int) -> Task:
        sorted_share = records.hash_entries(start, share, shares)
        yield
        entries[records].append(sorted_share)

    def finish() -> Task:
        address_map = publics.address_map()
        yield
        tables = [gsi.pack_hash_table(b"".join(entries[records]), records.buckets()) for records in (globals, publics)]
        ctx.pdb.set_symbol_tables(SymbolTables(tables[0], gsi.pack_publics(tables[1], address_map)))

    for name, records in (("public symbols", publics), ("global symbols", globals)):
        data = memoryview(records)
        start, shares = stream.reserve(len(data)), min(-(-len(records) // _RECORDS_IN_SHARE), _MOST_SHARES)
        yield from (Chore(name, sort(records, start, share, shares)) for share in range(shares))
        for at in range(0, len(data), _PIECE):
            yield Chore.of(name, stream.write, start + at, data[at : at + _PIECE])
    yield Chore("public symbols by address", finish())
