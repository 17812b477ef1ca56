"""The passes that use the time in which the linker runs."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from itertools import islice

from typemerge._base.pipeline import Task
from typemerge._inputs.dependencies import resolve_dependencies
from typemerge._inputs.objects import InputObject, distinct
from typemerge._inputs.servers import is_distinctive
from typemerge._link.context import Context
from typemerge._link.modules._apply import externals_fit
from typemerge._link.modules.build import build
from typemerge._link.program import Program
from typemerge._link.types import merge_types
from typemerge._placement.computed._summaries import table_without_addresses
from typemerge._placement.computed.kept import STEPS, KeptSections
from typemerge._placement.owners import owner_key
from typemerge.codeview.references import PrecompReference
from typemerge.pdb._gsi import HashedSymbols

_FIRST_BATCH = 16  # Members. A batch has a fixed cost, which fewer would not repay.


def work_ahead(ctx: Context, loose: Sequence[InputObject], changed: Sequence[InputObject]) -> None:
    """Loose objects are always linked. Merge the types of the `changed` ones.

    Also build their modules, if the layout is to be computed and the linker removes no code.
    """
    import_module("pefile")  # It is slow to import, and is needed as soon as the linker has ended.
    loose, changed, rules = distinct(loose), distinct(changed), ctx.options.layout
    offered = {obj.precompiled for obj in loose}
    if any(isinstance(obj.reference, PrecompReference) and obj.reference[:2] not in offered for obj in changed):
        changed = []  # Their /Yc object is in a library, and only the linker can tell which member that is.
    if not rules or rules.removes_code:
        merge_types(ctx, changed)
        return
    ctx.kept_ahead = KeptSections(rules)
    task = partial(_build_ahead, ctx, ctx.kept_ahead)
    if changed == loose:  # Then each object is mapped once, and its index map is used while it is in the cache.
        # This work outlasts the linker, so it takes every core and spares none for the linker.
        is_core_taken, ctx.session.is_core_taken = ctx.session.is_core_taken, lambda: False
        merge_types(ctx, loose, task, STEPS[1:])
        ctx.session.is_core_taken = is_core_taken
    else:
        merge_types(ctx, changed)
        ctx.session.run("select sections", loose, task, STEPS, sum(obj.size for obj in loose))


def merge_members_ahead(ctx: Context) -> None:
    """Merge the types of the libraries' members as the linker loads them.

    The batches have fixed sizes, so that the PDB does not depend on how fast the linker is. Members that do not
    fill the last batch wait for the linker to end, and so do members that share a name in its log.
    """
    unmerged: dict[str, InputObject | None] = {}
    for obj in distinct([obj for obj in ctx.scan.objects if obj.library]):
        key = owner_key(obj.library, obj.member)
        unmerged[key] = obj if obj.types and key not in unmerged else None
    names = ctx.linker.members_so_far() if len(unmerged) >= _FIRST_BATCH else ()
    members, size = filter(None, (unmerged.pop(owner_key(*name), None) for name in names)), _FIRST_BATCH
    while len(batch := list(islice(members, size))) == size:
        merge_types(ctx, _with_sure_dependencies(ctx, batch))
        size += size // 4


def drop_stale_modules(ctx: Context, program: Program | None) -> None:
    """Give each module that was built ahead its table, or forget it if the linker has kept other sections or symbols.

    Call this before the last `merge_types`, which gives such an object its index map again.
    """

    def check(obj: InputObject) -> None:
        built = ctx.built_ahead.pop(obj)
        table = program and built.table and program.placer.place_again(obj, built.table.saved or b"")
        if table and externals_fit(built.content.externals, table):
            ctx.built_ahead[obj] = built._replace(table=table)

    objects = list(ctx.built_ahead)
    ctx.session.each("check modules", objects, check, "check", sum(obj.size for obj in objects))


def _with_sure_dependencies(ctx: Context, batch: Sequence[InputObject]) -> list[InputObject]:
    """Leave for the last batch those whose type server or /Yc object is missing or in doubt.

    A later member may lead to the file. If none does, one warning covers all the objects that need it.
    """
    found = resolve_dependencies(batch, ctx.scan.pdbs, ctx.scan.objects, ctx.servers, lambda message: None)
    sure = {*found.pch_object_of, *(obj for obj, server in found.server_of.items() if is_distinctive(server.guid))}
    return [obj for obj in batch if obj in sure or not obj.reference]


def _build_ahead(ctx: Context, kept: KeptSections, obj: InputObject) -> Task:
    """Find the sections that the object keeps, and build its module if its types are merged."""
    summary = yield from kept.summarize(obj, ctx.recall(obj))
    built, typedefs = None, HashedSymbols(b"")
    if obj in ctx.index_maps:
        built = build(obj, ctx.index_maps[obj], (obj.open(), table_without_addresses(summary)))
        if not (obj.reference or obj.precompiled):  # Then its index map is large, and can be made again.
            del ctx.index_maps[obj]
        if not ctx.options.incremental:  # Most modules have the same typedefs, so merging those now saves memory.
            built, typedefs = built._replace(typedefs=b""), HashedSymbols(built.typedefs)
    yield
    ctx.entries.globals.add(typedefs)
    if built:
        ctx.built_ahead[obj] = built._replace(files=ctx.module_writer.take_strings(obj, built))
    kept.add(obj, summary)
