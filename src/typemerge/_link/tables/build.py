"""The pass that builds the tables. They are made side by side, and added to the PDB in the order of their chores."""

from __future__ import annotations

from typemerge._base.session import Chore
from typemerge._link.context import Context
from typemerge._link.tables.symbols import symbol_chores


def build_tables(ctx: Context) -> None:
    chores: list[Chore] = []
    size = sum(len(memoryview(records)) for records in (ctx.entries.publics, ctx.entries.globals))
    if ctx.program:
        from typemerge._base import _heap
        from typemerge._link.definitions import write_ids
        from typemerge._link.stamping import image_chores
        from typemerge._link.tables.addresses import build_address_tables

        _heap.trim()  # The index maps were freed as small blocks, which the large ones of the tables cannot reuse.
        chores = [Chore("addresses", build_address_tables(ctx)), Chore("definition lines", write_ids(ctx))]
        chores += image_chores(ctx)
        size += ctx.image.file.size
    ctx.session.run_chores("tables", [*chores, *symbol_chores(ctx)], ("build", "add", "write"), size)
