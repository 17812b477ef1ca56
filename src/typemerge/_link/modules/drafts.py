"""The pass that uses the wait for the linker to draft the modules of the loose objects; see `_draft`.

It ends when the linker does. The PDB is the same however far it has come, and `build_modules` reports every fault.
"""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from typemerge._base.errors import Malformed
from typemerge._base.pipeline import Task
from typemerge._inputs.objects import InputObject
from typemerge._link.context import Context
from typemerge._link.modules._builder import ModuleBuilder
from typemerge._link.modules._draft import Draft, EarlierObjects
from typemerge._link.modules.writer import has_losses
from typemerge.codeview._ids import function_types
from typemerge.coff._object import ObjectFile
from typemerge.pdb import limits


def draft_modules(ctx: Context) -> None:
    loose = [obj for obj in ctx.scan.objects if obj in ctx.index_maps]  # They will be the first modules.
    numbers = {obj: number for number, obj in enumerate(loose[: limits.MODULES])}
    task = partial(_draft, ctx, numbers, function_types(ctx.ids.records()), EarlierObjects())
    ctx.session.run("draft modules", list(numbers), task, ("begin", "follow", "end"), sum(obj.size for obj in numbers))


def _draft(
    ctx: Context, numbers: dict[InputObject, int], types: bytes, earlier: EarlierObjects, obj: InputObject
) -> Task:
    index_map, number = ctx.index_maps[obj], numbers[obj]
    if index_map is None or not ctx.linker.is_at_work():
        return
    with suppress(Malformed):
        draft = Draft(ModuleBuilder(index_map, types, number + 1), ObjectFile(obj.view()))
        draft.begin()
        yield
        draft.follow(earlier)
        yield
        if draft.end() and not has_losses(draft.builder):
            ctx.drafts[obj, number] = draft
