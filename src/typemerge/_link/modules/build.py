"""The pass that builds the modules, each in the way of its kind."""

from __future__ import annotations

from functools import partial

from typemerge._base.errors import Malformed
from typemerge._base.pipeline import Task
from typemerge._inputs.objects import InputObject
from typemerge._link.context import Context
from typemerge._link.modules._builder import ModuleBuilder
from typemerge._link.modules.given_pdb import carry_over
from typemerge._link.modules.module import Module
from typemerge._link.tables._contributions import contributions_of, strays_of
from typemerge._link.tables.entries import Stray
from typemerge.codeview._ids import function_types
from typemerge.codeview.index_map import NO_TYPES, IndexMap
from typemerge.pdb._addresses import address_of_first


def build_modules(ctx: Context) -> None:
    if ctx.program:
        numbers = {module: number for number, module in enumerate(ctx.modules)}
        task = partial(_build_placed, ctx, numbers, function_types(ctx.ids.records()))
        size = sum(obj.size for obj in ctx.objects)
        ctx.session.run("merge symbols", ctx.modules, task, ("build", "commit", "write"), size)
    else:
        ctx.pdb.set_machine(next((obj.machine for obj in ctx.objects if obj.machine), 0))
        for module in ctx.modules[len(ctx.pdb.modules) :]:  # Those that `build_type_library_module` did not add.
            ctx.module_writer.add(module)
    for file in () if ctx.options.types_only else ctx.scan.pdbs:
        carry_over(ctx, file.path)
    ctx.module_writer.finish(ctx.session.warn, ctx.linker.report_gap)


def build_type_library_module(ctx: Context, obj: InputObject, index_map: IndexMap | None) -> Task:
    """A module with only the symbols that need no address."""
    builder = ModuleBuilder(index_map or NO_TYPES, b"", 0)
    try:
        for section in obj.symbols if index_map else ():
            builder.add_unplaced(obj.view(section), section.number)
    except Malformed as fault:
        raise fault.within(obj.name, _section_name(builder)) from None
    yield
    number, size = ctx.module_writer.add_object(obj, builder)
    if size:
        ctx.module_writer.write_later(number, builder.stream())


def _build_placed(ctx: Context, numbers: dict[Module, int], types: bytes, module: Module) -> Task:
    if module.obj:
        yield from _build_object(ctx, module.obj, numbers[module], types)
    else:
        yield
        ctx.module_writer.add(module)


def _build_object(ctx: Context, obj: InputObject, number: int, types: bytes) -> Task:
    """Without its types, an object keeps only its contributions."""
    assert ctx.program
    placement, index_map = ctx.program.place(obj), ctx.index_maps.pop(obj)
    builder = ModuleBuilder(index_map or NO_TYPES, types, number + 1)
    try:
        contributions, _ = contributions_of(placement, number)
        turn = address_of_first(contributions)
        strays = [Stray(*stray[:4], number, turn) for stray in strays_of(placement)]
        if index_map is not None:
            builder.add_placed(placement)
    except Malformed as fault:
        raise fault.within(obj.name, _section_name(builder)) from None
    unlisted = placement.unlisted
    del placement  # Unmaps the object.
    yield
    ctx.entries.strays += strays
    ctx.entries.unlisted.update(unlisted)
    if size := ctx.module_writer.add_object(obj, builder, contributions)[1]:
        stream = ctx.pdb.add_module_stream(number)
        offset = stream.reserve(size)
        yield
        stream.write(offset, builder.stream())


def _section_name(builder: ModuleBuilder) -> str:
    return f".debug$S (section {builder.section})" if builder.section else ""
