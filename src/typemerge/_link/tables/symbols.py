"""Writes the records of the globals and the publics, and hashes them by name."""

from collections.abc import Iterator

from typemerge._base.pipeline import Task
from typemerge._base.session import NamedTask
from typemerge._link.context import Context
from typemerge._link.program import Program
from typemerge.pdb import gsi
from typemerge.pdb._gsi import HashedSymbols, SymbolRecords, public_record

_PIECE = 16 << 20
_RECORDS_IN_SHARE = 50_000
_MOST_SHARES = 16


def add_linker_publics(program: Program) -> None:
    """lld's stubs for delayed imports are public, but only the image shows them."""
    for stub in program.imports.delay_stubs:
        program.placer.publics.add(HashedSymbols(public_record(stub.name, *program.linked.layout.address(stub.rva))))


def symbol_tasks(ctx: Context, publics: SymbolRecords) -> Iterator[NamedTask]:
    """The publics' records come first in their stream, as in lld's PDBs."""
    stream, globals = ctx.pdb.symbol_records, ctx.entries.globals
    entries: dict[SymbolRecords, list[bytes]] = {publics: [], globals: []}

    def sort(records: SymbolRecords, start: int, share: int, shares: int) -> Task:
        sorted_share = records.hash_entries(start, share, shares)
        yield
        entries[records].append(sorted_share)

    def finish() -> Task:
        address_map = publics.address_map()
        yield
        tables = [gsi.pack_hash_table(b"".join(entries[records]), records.buckets()) for records in (globals, publics)]
        ctx.pdb.symbol_tables = {"globals": tables[0], "publics": gsi.pack_publics(tables[1], address_map)}

    for name, records in (("public symbols", publics), ("global symbols", globals)):
        data = memoryview(records)
        start, shares = stream.reserve(len(data)), min(-(-len(records) // _RECORDS_IN_SHARE), _MOST_SHARES)
        yield from (NamedTask(name, sort(records, start, share, shares)) for share in range(shares))
        for at in range(0, len(data), _PIECE):
            yield NamedTask.of(name, stream.write, start + at, data[at : at + _PIECE])
    yield NamedTask("public symbols by address", finish())
