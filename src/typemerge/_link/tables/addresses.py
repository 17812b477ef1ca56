"""Builds the tables that debuggers search by address.

A debugger takes a public symbol to reach as far as its contribution does, so the gaps between the objects' sections
need contributions too. Bytes at which no known symbol starts go to `* Linker *`.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from typemerge._base.files import Buffer
from typemerge._base.pipeline import Task
from typemerge._link.context import Context
from typemerge._link.modules.imports import RANGE_THUNK_SIZE
from typemerge._link.modules.module import ModuleKind
from typemerge._link.program import Program
from typemerge._link.tables._gaps import find_gaps, is_padding
from typemerge.coff.directories import SLOT_PREFIX
from typemerge.coff.image import SECTION_HEADER
from typemerge.pdb import dbi
from typemerge.pdb._addresses import FPO_SIZE, FRAME_DATA_SIZE, insert_contributions, pack_contribution, sort_by_address

_USUAL_ALIGNMENT = 16


class KnownStart(NamedTuple):
    """A symbol that is in none of the objects' sections, such as an import's thunk, starts at an address."""

    module: int
    size: int = 0  # 0 if it reaches to whatever comes next.
    joins: bool = False  # If the same module's bytes end just there, the two become one contribution.


class Gaps:
    def __init__(self, program: Program, starts: Mapping[int, KnownStart], linker: int) -> None:
        """`linker` is the number of the linker's module."""
        self._program = program
        self._layout = program.linked.layout
        self._starts = starts
        self._linker = linker
        self._pieces: list[tuple[int, int, int]] = []  # Start, end and module.
        self._unexplained: list[tuple[int, int]] = []

    def fill(self, contributions: Buffer) -> bytes:
        """The contributions that these sorted ones lack."""
        linked, stamped = self._program.linked.image.sections, self._program.sections
        groups = self._program.contents.groups
        cuts = sorted({*self._starts, *(linked[group.section - 1].rva + group.offset for group in groups)})
        found = find_gaps(contributions, self._layout, array("I", sorted(self._starts)).tobytes())
        start_by_end = {end: start for start, end in found}
        for old, new in zip(linked, stamped, strict=False):
            if new.virtual_size > old.virtual_size:  # The stamp goes in this section's padding.
                end = old.rva + old.virtual_size
                start_by_end[new.rva + new.virtual_size] = start_by_end.pop(end, end)
        for end, start in sorted(start_by_end.items()):
            inner = cuts[bisect_right(cuts, start) : bisect_left(cuts, end)]
            for part in zip([start, *inner], [*inner, end], strict=True):
                self._add(*part)
        entries = []
        for start, end, module in self._pieces:
            number, offset = self._layout.address(start)
            entries.append(pack_contribution(number, offset, end - start, stamped[number - 1].flags, module))
        for number, section in enumerate(stamped[len(linked) :], len(linked) + 1):  # The stamp's own section.
            entries.append(pack_contribution(number, 0, section.virtual_size, section.flags, self._linker))
        return b"".join(entries)

    def is_unexplained(self, rva: int) -> bool:
        """Whether neither a section nor a known symbol accounts for the address."""
        at = bisect_right(self._unexplained, (rva, 1 << 32))
        return at > 0 and rva < self._unexplained[at - 1][1]

    def _add(self, start: int, end: int) -> None:
        if known := self._starts.get(start):
            stop = min(start + known.size, end) if known.size else end
            follows = self._pieces and self._pieces[-1][1:] == (start, known.module) and self._layout.address(start)[1]
            self._pieces.append((self._pieces.pop()[0] if known.joins and follows else start, stop, known.module))
            start = stop
        if start < end and not is_padding(self._layout, start, end - start, min(end & -end, _USUAL_ALIGNMENT)):
            self._pieces.append((start, end, self._linker))
            self._unexplained.append((start, end))


def build_address_tables(ctx: Context, program: Program) -> Task:
    ctx.entries.contributions = contributions = sort_by_address(b"".join(ctx.entries.module_contributions))
    ctx.entries.module_contributions.clear()
    linker = next(number for number, module in enumerate(ctx.modules) if module.kind is ModuleKind.LINKER)
    gaps = Gaps(program, _known_starts(ctx, program, linker), linker)
    insert_contributions(contributions, sort_by_address(gaps.fill(contributions)))
    fpo, frames = sort_by_address(ctx.entries.fpo, FPO_SIZE), sort_by_address(ctx.entries.frame_data, FRAME_DATA_SIZE)
    yield
    program.placer.check_gaps(gaps.is_unexplained)
    ctx.pdb.dbi.machine, ctx.pdb.dbi.contributions = program.linked.image.machine, contributions
    ctx.pdb.dbi.sections = [(section.flags, section.virtual_size) for section in program.sections]
    ctx.pdb.add_debug_stream(dbi.SLOT_SECTION_HEADERS, b"".join(SECTION_HEADER.pack(*s) for s in program.sections))
    for slot, entries in ((dbi.SLOT_FPO, fpo), (dbi.SLOT_FRAME_DATA, frames)):
        if entries:
            ctx.pdb.add_debug_stream(slot, entries)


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
