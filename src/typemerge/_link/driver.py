"""The passes of a full link, in their order. Each times itself. `incremental/driver.py` has those of a relink."""

from functools import partial

from typemerge._link.ahead import drop_stale_modules, merge_members_ahead, work_ahead
from typemerge._link.context import Context
from typemerge._link.modules.build import build_modules, build_object_module, build_type_library
from typemerge._link.outputs import attach_files, commit, write_outputs
from typemerge._link.program import choose_modules, find_program, scan_inputs
from typemerge._link.types import end_merge, merge_types


def run_link(ctx: Context) -> None:
    if ctx.options.incremental:
        from typemerge._link.incremental.driver import stage_relink  # Other links are spared its import time.

        stage_relink(ctx)
    else:
        _stage_link(ctx)
    commit(ctx)  # Only now is the image no longer mapped, which on Windows keeps a file from being replaced.


def _stage_link(ctx: Context) -> None:
    # What is known before there is an image.
    scan_inputs(ctx)
    attach_files(ctx)
    loose = [obj for obj in ctx.scan.objects if not obj.library]

    def meanwhile() -> None:
        work_ahead(ctx, loose, loose)
        merge_members_ahead(ctx)

    ctx.linker.wait(meanwhile)

    # What is in the program. With no image, that is every input.
    program = find_program(ctx)
    drop_stale_modules(ctx, program)
    choose_modules(ctx, program)

    # The types, and then each module's symbols.
    if program:
        merge_types(ctx, ctx.objects)
        end_merge(ctx)
        build_modules(ctx, program, partial(build_object_module, ctx, program))
    else:
        build_type_library(ctx)

    # The tables that span the modules, and the files. All are staged, and none is seen before the commit.
    write_outputs(ctx, program)
