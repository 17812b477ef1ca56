"""The pass that writes the stripped PDB."""

from __future__ import annotations

from typemerge._link.context import Context
from typemerge.pdb._addresses import move_frame_programs
from typemerge.pdb.container.msf_output import MsfOutput
from typemerge.pdb.dbi import ModuleEntry
from typemerge.pdb.writer import PdbWriter, SymbolTables


def write_stripped_pdb(ctx: Context) -> None:
    """What a stack trace needs and no more: publics, frame data, and which object each address came from."""
    assert ctx.options.stripped
    with ctx.session.phase("write stripped PDB"):
        file = MsfOutput(ctx.session.outputs, ctx.options.stripped, ctx.options.page_size)
        pdb = PdbWriter(file.container, stripped=True)
        for entry in ctx.pdb.modules:
            pdb.add_module(ModuleEntry(entry.name, entry.library, entry.contribution))
        frame_data = bytearray(ctx.address_tables.frame_data)
        move_frame_programs(frame_data, ctx.pdb.names.by_offset(), pdb.names.add)
        pdb.set_machine(ctx.image.machine)
        pdb.set_address_tables(ctx.address_tables._replace(frame_data=frame_data))
        for number, symbols in ctx.linker_symbols.items():
            pdb.set_module_symbols(number, symbols)
        pdb.symbol_records.append(memoryview(ctx.entries.publics))
        pdb.set_symbol_tables(SymbolTables(publics=ctx.symbol_tables.publics))
        pdb.finish(ctx.guid, ctx.age)
        file.close()
