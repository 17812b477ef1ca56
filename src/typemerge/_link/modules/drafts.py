"""The pass that uses the wait for the linker to draft the modules of the loose objects; see `_draft`.

It ends when the linker does, or when the drafts fill `MOST_BYTES`.
The PDB is the same however far it has come, and `build_modules` reports every fault.
"""

from __future__ import annotations

from contextlib import suppress

from typemerge._base.errors import InputError, Malformed
from typemerge._base.pipeline import Task
from typemerge._inputs.objects import InputObject
from typemerge._link.context import Context
from typemerge._link.modules._builder import ModuleBuilder
from typemerge._link.modules._draft import Draft, EarlierObjects
from typemerge._link.modules.writer import has_losses
from typemerge.codeview._ids import function_types
from typemerge.coff._object import ObjectFile
from typemerge.pdb import limits

MOST_BYTES = 256 << 20


def draft_modules(ctx: Context) -> None:
    # They will be the first modules. A draft is used only under the number that it gets here: then all the objects
    # before it are in the PDB, with the typedefs that the draft has left to them.
    loose = [obj for obj in ctx.scan.objects if obj in ctx.index_maps]
    numbers = {obj: number for number, obj in enumerate(loose[: limits.MODULES])}
    types, earlier, room = function_types(ctx.ids.records()), EarlierObjects(), MOST_BYTES

    def draft_module(obj: InputObject) -> Task:
        nonlocal room
        index_map, number = ctx.index_maps[obj], numbers[obj]
        if index_map is None or room <= 0 or not ctx.linker.is_at_work():
            return
        with suppress(InputError, Malformed):
            draft = Draft(ModuleBuilder(index_map, types, number + 1), ObjectFile(obj.view()))
            draft.begin()
            yield
            draft.follow(earlier)
            yield
            if draft.end() and not has_losses(draft.builder):
                ctx.drafts[obj, number] = draft
                room -= draft.size

    size = sum(obj.size for obj in numbers)
    ctx.session.run("draft modules", list(numbers), draft_module, ("begin", "follow", "end"), size)
