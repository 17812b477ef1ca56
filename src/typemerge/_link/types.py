"""The passes that merge the types."""

from collections.abc import Callable, Sequence

from typemerge._base.errors import LimitError
from typemerge._base.pipeline import Task
from typemerge._base.text import some
from typemerge._inputs.dependencies import resolve_dependencies
from typemerge._inputs.objects import InputObject, warn_of_missing_types
from typemerge._link.context import Context
from typemerge._merge.types import OnMerged
from typemerge.codeview.index_map import IndexMap
from typemerge.pdb.tpi import TooManyTypes


def merge_types(
    ctx: Context,
    objects: Sequence[InputObject],
    then: Callable[[InputObject], Task] | None = None,
    later_steps: Sequence[str] = (),
) -> None:
    """Merge those that are not merged yet, the loose ones first, and keep the index maps for their modules.

    Once an object is merged, its task continues with `then(obj)`. The first step of `then` runs in no fixed order
    (see `_base/pipeline.py`), and `later_steps` names its other steps.
    """

    def keep_map(obj: InputObject, index_map: IndexMap | None) -> Task:
        if index_map:
            ctx.on_index_map(obj, index_map)
        has_use = ctx.options.image or (obj.symbols and not ctx.options.types_only)
        ctx.index_maps[obj] = index_map if has_use else None
        yield from then(obj) if then else ()

    for batch in ([obj for obj in objects if not obj.library], objects):
        batch = [obj for obj in batch if obj not in ctx.index_maps and obj not in ctx.built_ahead]
        if batch or ctx.scan.pdbs:
            merge_each(ctx, batch, keep_map, later_steps)


def merge_each(
    ctx: Context, objects: Sequence[InputObject], on_merged: OnMerged | None, later_steps: Sequence[str]
) -> None:
    session = ctx.session
    with session.phase("find dependencies"):
        dependencies = resolve_dependencies(objects, ctx.scan.pdbs, ctx.scan.objects, ctx.servers, session.warn)
        session.has_read(server.name for server in dependencies.servers)
    with session.phase("merge types"):
        try:
            ctx.types.merge(objects, dependencies, on_merged, later_steps)
        except TooManyTypes as error:
            largest = sorted(ctx.types.inputs, key=lambda merged: -merged.new_bytes)[:3]
            shares = [f"{merged.name} ({merged.new_bytes:,} bytes)" for merged in largest if merged.new_bytes]
            if not shares:
                raise
            raise LimitError(f"{error}; the largest contributors are {some(shares)}") from None


def end_merge(ctx: Context) -> None:
    """After the last batch of a full link."""
    ctx.types.merger.close()
    ctx.server_count = len(ctx.types.server_maps)
    if outcome := ctx.types.leave_out_old_definitions():
        ctx.pdb.prefer_types(outcome.preferred)
    warn_if_no_types(ctx)


def warn_if_no_types(ctx: Context) -> None:
    warn_of_missing_types(ctx.linker.report_no_types, ctx.objects, ctx.pdb.tpi.count + ctx.ids.count)
