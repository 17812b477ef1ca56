"""Finds a module for each part of the image that lies between the objects' sections.

A debugger takes a public symbol to reach as far as its contribution does, so every part needs one. Bytes at which no
known symbol starts go to `* Linker *`.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from typemerge._base.files import Buffer
from typemerge._link.program import Program
from typemerge._link.tables._gaps import find_gaps, is_padding
from typemerge.pdb._addresses import pack_contribution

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
        linked, stamped, groups = (
            self._program.linked.image.sections,
            self._program.sections,
            self._program.contents.groups,
        )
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
