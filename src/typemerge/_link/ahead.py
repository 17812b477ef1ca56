"""The passes that use the time in which the linker runs. Loose objects are always linked, and come first."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module

from typemerge._base.pipeline import Task
from typemerge._inputs.objects import InputObject, distinct
from typemerge._link.context import Context
from typemerge._link.modules._apply import externals_fit
from typemerge._link.modules.build import build
from typemerge._link.program import Program
from typemerge._link.types import merge_types
from typemerge._placement.computed._summaries import table_without_addresses
from typemerge._placement.computed.kept import STEPS, KeptSections
from typemerge.codeview.references import PrecompReference
from typemerge.pdb._gsi import HashedSymbols


def work_ahead(ctx: Context, loose: Sequence[InputObject], changed: Sequence[InputObject]) -> None:
    """Merge the types of those that have `changed`. If the addresses will be computed, build their modules too."""
    import_module("pefile")  # Reading the image will need it, and takes less time than importing it.
    loose, changed, rules = distinct(loose), distinct(changed), ctx.options.layout
    offered = {obj.precompiled for obj in loose}
    if any(obj.reference[:2] not in offered for obj in changed if isinstance(obj.reference, PrecompReference)):
        changed = []  # Their /Yc object is in a library, and only the linker can tell which member that is.
    if not rules or rules.removes_code:
        merge_types(ctx, changed)
        return
    ctx.kept_ahead = KeptSections(rules)
    task = partial(_build_ahead, ctx, ctx.kept_ahead)
    if changed == loose:  # Then each object is mapped once, and its index map is used while it is in the cache.
        ctx.session.is_core_taken = lambda: False  # This takes longer than the linker does, so it may wait for us.
        merge_types(ctx, loose, task, STEPS[1:])
    else:
        merge_types(ctx, changed)
        ctx.session.run("select sections", loose, task, STEPS, sum(obj.size for obj in loose))


def drop_stale_modules(ctx: Context, program: Program | None) -> None:
    """Give each module that was built ahead its table, or forget it if the linker has kept other sections or symbols.

    Call this before the last `merge_types`, which gives such an object its index map again.
    """

    def task(obj: InputObject) -> Task:
        yield from ()
        built = ctx.built_ahead.pop(obj)
        table = program and built.table and program.placer.place_again(obj, built.table.saved or b"")
        if table and externals_fit(built.content.externals, table):
            ctx.built_ahead[obj] = built._replace(table=table)

    objects = list(ctx.built_ahead)
    ctx.session.run("check modules", objects, task, ("check",), sum(obj.size for obj in objects))


def _build_ahead(ctx: Context, kept: KeptSections, obj: InputObject) -> Task:
    """Find the sections that the object keeps, and build its module if its types are merged."""
    summary = yield from kept.summarize(obj, ctx.recall(obj))
    built, typedefs = None, HashedSymbols(b"")
    if obj in ctx.index_maps:
        built = build(obj, ctx.index_maps[obj], (obj.open(), table_without_addresses(summary)))
        if not (obj.reference or obj.precompiled):  # Then the map is large, and can be made again.
            del ctx.index_maps[obj]
        if not ctx.options.incremental:  # Modules repeat them, so it saves memory to merge them at once.
            built, typedefs = built._replace(typedefs=b""), HashedSymbols(built.typedefs)
    yield
    ctx.entries.globals.add(typedefs)
    if built:
        ctx.built_ahead[obj] = built._replace(files=ctx.module_writer.take_strings(obj, built))
    kept.add(obj, summary)
