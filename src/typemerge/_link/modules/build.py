"""The pass that builds the modules. An object's module is placed, built with no addresses, and then given those."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from typemerge._base.errors import Malformed, faults_in
from typemerge._base.files import Buffer
from typemerge._base.pipeline import Task
from typemerge._inputs.objects import InputObject
from typemerge._link.context import Context
from typemerge._link.modules._apply import apply_fixups
from typemerge._link.modules._builder import ModuleBuilder
from typemerge._link.modules.module import Module, ModuleContent
from typemerge._link.modules.writer import AddressedModule, BuiltModule
from typemerge._link.program import Program
from typemerge._link.types import end_merge, merge_each
from typemerge._placement._table import SectionTable
from typemerge.codeview._ids import function_types
from typemerge.codeview.index_map import NO_TYPES, IndexMap
from typemerge.coff._object import ObjectFile
from typemerge.pdb._gsi import HashedSymbols

# Gives one module its addresses, by its table. A type library's has none, and needs none.
Apply: TypeAlias = Callable[[ModuleContent, SectionTable | None], AddressedModule]


def build_modules(ctx: Context, program: Program | None, object_task: Callable[[InputObject, Apply], Task]) -> None:
    numbers = {module: number for number, module in enumerate(ctx.modules)}
    types = function_types(ctx.ids.records()) if program else b""

    def task(module: Module) -> Task:
        if module.obj:
            yield from object_task(module.obj, partial(_apply, program, numbers[module], types))
        else:
            yield
            ctx.module_writer.add_empty(module)

    size = sum(obj.size for obj in ctx.objects if program or obj.symbols)
    ctx.session.run("merge symbols", ctx.modules, task, ("build", "commit", "write"), size)
    _end_modules(ctx)


def build_object_module(ctx: Context, program: Program, obj: InputObject, apply: Apply) -> Task:
    built = place_and_build(ctx, program, obj)
    module, typedefs = apply(built.content, built.table), HashedSymbols(built.typedefs)
    yield
    ctx.entries.globals.add(typedefs)
    write = ctx.module_writer.add(obj, module, ctx.module_writer.finish_module(obj, built))
    yield
    write()


def place_and_build(ctx: Context, program: Program | None, obj: InputObject) -> BuiltModule:
    index_map = ctx.index_maps.pop(obj, None)
    if not (built := ctx.built_ahead.pop(obj, None)):
        built = build(obj, index_map, program and (coff := obj.open(), program.placer.place(obj, coff)))
    if built.builder.has_odd_subsection and not obj.library:
        ctx.linker.report_odd_subsection(f"{obj.name}: its .debug$S has an empty or unknown subsection")
    return built


def build_type_library(ctx: Context) -> None:
    """Merge the types and build the modules.

    A module with no addresses needs only its own object's types, so it is built as soon as those are merged, and no
    index map is kept.
    """
    has_symbols = not ctx.options.types_only and any(obj.symbols for obj in ctx.objects)
    merge_each(ctx, ctx.objects, partial(_build_without_addresses, ctx) if has_symbols else None, ["commit"])
    end_merge(ctx)
    for module in ctx.modules[len(ctx.pdb.modules) :]:
        ctx.module_writer.add_empty(module)
    _end_modules(ctx)


def build(obj: InputObject, index_map: IndexMap | None, placed: tuple[ObjectFile, SectionTable] | None) -> BuiltModule:
    """With no `placed`, take only the symbols that need no address. With no index map, the module stays empty."""
    builder = ModuleBuilder(index_map or NO_TYPES)
    try:
        if index_map and placed:
            builder.add_object(*placed)
        elif index_map:
            for section in obj.symbols:
                builder.add_unplaced(obj.view(section), section.number)
    except Malformed as fault:
        raise fault.within(obj.name, f".debug$S (section {builder.section})" if builder.section else "") from None
    with faults_in(obj.name, ".debug$S"):
        return BuiltModule(builder, *builder.finish(), placed[1] if placed else None)


def _apply(
    program: Program | None, number: int, types: bytes, content: ModuleContent, table: SectionTable | None
) -> AddressedModule:
    globals: Buffer = content.parts.globals.data
    contributions, is_displaced = b"", False
    if table and program:
        image = program.linked.layout
        globals, is_displaced = apply_fixups(content.parts, content.externals, table, image, number, types)
        contributions = table.contributions_of(number)
    return AddressedModule(content, HashedSymbols(globals), contributions, is_displaced)


def _build_without_addresses(ctx: Context, obj: InputObject, index_map: IndexMap | None) -> Task:
    built = build(obj, index_map, None)
    module = AddressedModule(built.content, HashedSymbols(built.typedefs), b"", False)
    yield
    ctx.module_writer.add_beside_types(obj, module, ctx.module_writer.finish_module(obj, built))


def _end_modules(ctx: Context) -> None:
    if not ctx.options.image:
        ctx.pdb.dbi.machine = next((obj.machine for obj in ctx.objects if obj.machine), 0)
    for file in () if ctx.options.types_only else ctx.scan.pdbs:
        from typemerge._link.modules.given_pdb import carry_over

        carry_over(ctx, file.path)
    ctx.module_writer.finish(ctx.session.warn, ctx.linker.report_gap)
