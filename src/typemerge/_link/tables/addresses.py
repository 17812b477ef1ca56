"""Builds the tables that debuggers search by address."""

from typemerge._base.pipeline import Task
from typemerge._link.context import Context
from typemerge._link.modules.imports import RANGE_THUNK_SIZE
from typemerge._link.modules.module import ModuleKind
from typemerge._link.program import Program
from typemerge._link.tables.gaps import Gaps, KnownStart
from typemerge.coff.directories import SLOT_PREFIX
from typemerge.coff.image import SECTION_HEADER
from typemerge.pdb._addresses import FPO_SIZE, FRAME_DATA_SIZE, insert_contributions, sort_contributions, sort_frames
from typemerge.pdb.writer import AddressTables


def build_address_tables(ctx: Context, program: Program) -> Task:
    ctx.entries.contributions = contributions = sort_contributions(b"".join(ctx.entries.module_contributions))
    ctx.entries.module_contributions.clear()
    linker = next(number for number, module in enumerate(ctx.modules) if module.kind is ModuleKind.LINKER)
    gaps = Gaps(program, _known_starts(ctx, program, linker), linker)
    insert_contributions(contributions, sort_contributions(gaps.fill(contributions)))
    tables = AddressTables(
        sections=[(section.flags, section.virtual_size) for section in program.sections],
        section_headers=b"".join(SECTION_HEADER.pack(*section) for section in program.sections),
        contributions=contributions,
        fpo=sort_frames(ctx.entries.fpo, FPO_SIZE),
        frame_data=sort_frames(ctx.entries.frame_data, FRAME_DATA_SIZE),
    )
    yield
    program.placer.check_gaps(gaps.is_unexplained)
    ctx.pdb.dbi.machine = program.linked.image.machine
    ctx.pdb.set_address_tables(tables)


def _known_starts(ctx: Context, program: Program, linker: int) -> dict[int, KnownStart]:
    imports, pointer = program.imports, program.linked.directories.pointer_size
    starts = {
        symbol.rva: KnownStart(linker, pointer if symbol.name.startswith(SLOT_PREFIX) else 0)
        for symbol in program.contents.linker_symbols
    }
    starts |= {stub.rva: KnownStart(linker, stub.size) for stub in imports.delay_stubs}
    starts |= dict.fromkeys(imports.range_thunks, KnownStart(linker, RANGE_THUNK_SIZE))
    for number, module in enumerate(ctx.modules):
        if module.kind is ModuleKind.IMPORTS:
            starts |= {rva: KnownStart(number, size) for rva, size in imports.sizes(module.owner).items()}
        elif module.kind is ModuleKind.NOT_PASSED:
            starts |= dict.fromkeys(program.contents.not_passed[module.owner], KnownStart(number, joins=True))
    return starts
