"""The passes of an incremental link, in their order.

The new PDB is a new file. It starts with the old one's types, at their indices, and the changed objects' types are
merged behind them. An unchanged object's module is copied, and gets its new addresses through its fixups. Types that no
input uses any more are blanked, since a debugger could otherwise take a stale definition for the current one. The
tables that span the modules are sorted anew.
"""

from functools import partial

from typemerge._link.ahead import drop_stale_modules, work_ahead
from typemerge._link.context import Context, Incremental
from typemerge._link.incremental.modules import add_typedefs, module_task, plan_reuse, read_ahead
from typemerge._link.incremental.saving import load_state, save_state
from typemerge._link.incremental.types import drop_dead_types, mark_ahead, note_used_types, reuse_types
from typemerge._link.modules.build import build_modules
from typemerge._link.outputs import attach_files, write_outputs
from typemerge._link.program import choose_modules, find_program, scan_inputs
from typemerge._link.types import merge_types, warn_if_no_types


def stage_relink(ctx: Context) -> None:
    relink = load_state(ctx)
    ctx.scan_files = relink.inputs.scan
    ctx.recall = lambda obj: relink.saved_addresses(obj)[0]
    ctx.on_index_map = partial(note_used_types, ctx, relink)

    scan_inputs(ctx)
    reuse_types(ctx, relink)
    attach_files(ctx)
    loose = [obj for obj in ctx.scan.objects if not obj.library]
    changed = [obj for obj in loose if not relink.saved(obj)]

    def meanwhile() -> None:
        work_ahead(ctx, loose, changed)
        mark_ahead(ctx, relink, loose)
        relink.inputs.scan_ahead()
        read_ahead(ctx, relink, ctx.scan.objects)

    ctx.linker.wait(meanwhile)

    program = find_program(ctx)
    drop_stale_modules(ctx, program)
    choose_modules(ctx, program)
    plan_reuse(ctx, relink, program)
    ctx.incremental = Incremental(len(relink.reused), len(ctx.objects) - len(relink.reused), relink.reason)

    merge_types(ctx, [obj for obj in ctx.objects if obj not in relink.reused])
    warn_if_no_types(ctx)
    drop_dead_types(ctx, relink)
    build_modules(ctx, program, partial(module_task, ctx, relink, program))
    add_typedefs(ctx, relink)

    write_outputs(ctx, program)
    save_state(ctx, relink)
