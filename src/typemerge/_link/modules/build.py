"""The pass that builds the modules. An object's module is placed, built with no addresses, and then given those."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TypeAlias

from typemerge._base.errors import Malformed, faults_in
from typemerge._base.files import Buffer
from typemerge._base.pipeline import Task
from typemerge._inputs.objects import InputObject, distinct
from typemerge._link.ahead import Ahead
from typemerge._link.context import Context
from typemerge._link.modules._apply import apply_fixups, externals_fit
from typemerge._link.modules._builder import ModuleBuilder
from typemerge._link.modules._globals import split_typedefs
from typemerge._link.modules.content import ModuleContent, Part
from typemerge._link.modules.module import Module
from typemerge._link.modules.writer import AddressedModule, BuiltModule
from typemerge._link.program import Program
from typemerge._link.types import end_merge, merge_each
from typemerge._placement._table import SectionTable
from typemerge.codeview._ids import function_types
from typemerge.codeview.index_map import NO_TYPES, IndexMap
from typemerge.coff._object import ObjectFile
from typemerge.pdb._gsi import HashedSymbols

# Makes the task for an object, given its module's number and the type of each merged id.
ObjectTask: TypeAlias = Callable[[InputObject, int, bytes], Task]


def build_modules(ctx: Context, object_task: ObjectTask) -> None:
    numbers = {module: number for number, module in enumerate(ctx.modules)}
    types = function_types(ctx.ids.records()) if ctx.options.image else b""

    def task(module: Module) -> Task:
        if module.obj:
            yield from object_task(module.obj, numbers[module], types)
        else:
            yield
            ctx.module_writer.add_empty(module)

    size = sum(obj.size for obj in ctx.objects if ctx.options.image or obj.symbols)
    ctx.session.run("merge symbols", ctx.modules, task, ("build", "commit", "write"), size)
    _end_modules(ctx)


def build_object_module(
    ctx: Context, program: Program, ahead: Ahead, obj: InputObject, number: int, types: bytes
) -> Task:
    table, built = place_and_build(ctx, program, ahead, obj, types)
    module = apply(built.content, table, program, number)
    yield
    write = ctx.module_writer.add(obj, module, ctx.module_writer.finish_module(obj, built))
    yield
    write()


def place_and_build(
    ctx: Context, program: Program, ahead: Ahead, obj: InputObject, types: bytes
) -> tuple[SectionTable, BuiltModule]:
    index_map = ctx.index_maps.pop(obj)
    if (built := ahead.modules.pop(obj, None)) and (table := program.placer.place_again(obj, ahead.saved(obj) or b"")):
        return table, built
    table = program.placer.place(obj, coff := open_object(obj))
    return table, build(obj, index_map, types, (coff, table))


def drop_stale_modules(ctx: Context, program: Program | None, ahead: Ahead) -> None:
    """Forget a module that was built ahead if the linker has kept other sections or symbols than was foreseen.

    Call this before the last `merge_types`, which gives such an object its index map again.
    """

    def task(obj: InputObject) -> Task:
        yield from ()
        table = program and program.placer.place_again(obj, ahead.saved(obj) or b"")
        if not (table and externals_fit(ahead.modules[obj].content.externals, table)):
            del ahead.modules[obj]
            if _has_only_own_types(obj):
                del ctx.index_maps[obj]

    built = list(ahead.modules)
    ctx.session.run("check modules", built, task, ("check",), sum(obj.size for obj in built))


def _has_only_own_types(obj: InputObject) -> bool:
    """Then its index map is large, and can be made again."""
    return not (obj.reference or obj.precompiled)


def build_ahead(ctx: Context, ahead: Ahead, loose: Sequence[InputObject]) -> None:
    """While the linker runs: find the sections that loose objects keep, and build those whose types are merged."""
    if not (rules := ctx.options.layout) or rules.removes:
        return
    from typemerge._placement.computed._summaries import table_without_addresses
    from typemerge._placement.computed.kept import STEPS, KeptSections

    kept = ahead.kept = KeptSections(rules)
    types = function_types(ctx.ids.records())

    def task(obj: InputObject) -> Task:
        opened = cache(lambda: ObjectFile(obj.view()))
        summary = yield from kept.summarize(obj, ahead.recall(obj), opened)
        built, typedefs = None, b""
        if obj in ctx.index_maps:
            built = build(obj, ctx.index_maps[obj], types, (opened(), table_without_addresses(summary)))
            if _has_only_own_types(obj):
                ctx.index_maps[obj] = None
        if built and not ctx.options.incremental:  # Modules repeat them, so it saves memory to merge them at once.
            content, typedefs = without_typedefs(built.content)
            built = built._replace(content=content)
        hashed = HashedSymbols(typedefs)
        del opened
        yield
        ctx.entries.globals.add(hashed)
        if built:
            ahead.modules[obj] = built._replace(files=ctx.module_writer.take_strings(obj, built.builder, built.content))
        kept.add(obj, summary)

    ctx.session.run("build modules", distinct(loose), task, STEPS, sum(obj.size for obj in loose))


def build_type_library(ctx: Context) -> None:
    """Merge the types too. A module with no addresses needs only its own, so it is built at once, and no index map is
    kept."""
    has_symbols = not ctx.options.types_only and any(obj.symbols for obj in ctx.objects)
    merge_each(ctx, ctx.objects, partial(_build_without_addresses, ctx) if has_symbols else None)
    end_merge(ctx)
    for module in ctx.modules[len(ctx.pdb.modules) :]:
        ctx.module_writer.add_empty(module)
    _end_modules(ctx)


def open_object(obj: InputObject) -> ObjectFile:
    with faults_in(obj.name):
        return ObjectFile(obj.view())


def build(
    obj: InputObject, index_map: IndexMap | None, types: bytes, placed: tuple[ObjectFile, SectionTable] | None
) -> BuiltModule:
    """With no table, only what needs no address is taken. With no index map, the types are missing, and nothing is."""
    builder = ModuleBuilder(index_map or NO_TYPES, types)
    try:
        if index_map and placed:
            builder.add_object(*placed)
        elif index_map:
            for section in obj.symbols:
                builder.add_unplaced(obj.view(section), section.number)
    except Malformed as fault:
        raise fault.within(obj.name, f".debug$S (section {builder.section})" if builder.section else "") from None
    try:
        return BuiltModule(builder, builder.finish())
    except Malformed as fault:
        raise fault.within(obj.name, ".debug$S") from None


def without_typedefs(content: ModuleContent) -> tuple[ModuleContent, bytes]:
    """Also returns the typedefs and constants, which are the globals that need no address."""
    records, fixups, typedefs = split_typedefs(*content.parts.globals)
    return content._replace(parts=content.parts._replace(globals=Part(records, fixups))), typedefs


def apply(content: ModuleContent, table: SectionTable | None, program: Program | None, number: int) -> AddressedModule:
    """Give the module its addresses and its number. A type library's has no use for either."""
    globals: Buffer = content.parts.globals.data
    contributions, is_displaced = b"", False
    if table and program:
        globals, is_displaced = apply_fixups(content.parts, content.externals, table, program.linked.layout, number)
        contributions = table.contributions_of(number)
    return AddressedModule(content, HashedSymbols(globals), contributions, is_displaced)


def _build_without_addresses(ctx: Context, obj: InputObject, index_map: IndexMap | None) -> Task:
    built = build(obj, index_map, b"", None)
    module = apply(built.content, None, None, 0)
    yield
    ctx.module_writer.add_beside_types(obj, module, ctx.module_writer.finish_module(obj, built))


def _end_modules(ctx: Context) -> None:
    if not ctx.options.image:
        ctx.pdb.dbi.machine = next((obj.machine for obj in ctx.objects if obj.machine), 0)
    for file in () if ctx.options.types_only else ctx.scan.pdbs:
        from typemerge._link.modules.given_pdb import carry_over

        carry_over(ctx, file.path)
    ctx.module_writer.finish(ctx.session.warn, ctx.linker.report_gap)
