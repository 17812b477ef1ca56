"""Accounts for the parts of the image that the placed sections leave open.

A debugger takes a public symbol to reach as far as its contribution does, so every part needs one.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from typemerge._base.files import Buffer
from typemerge._link.tables._contributions import alignment_of, find_gaps, is_padding
from typemerge._link.tables.entries import Stray
from typemerge._placement.program import Program
from typemerge.coff.image import ImageSection
from typemerge.pdb._addresses import pack_contribution

_KEY_SIZE = 8  # Strays are looked up by their first bytes.
_USUAL_ALIGNMENT = 16


class Mark(NamedTuple):
    """Something other than a placed section starts at an address."""

    module: int
    size: int = 0  # 0 if it reaches to whatever comes next.
    joins: bool = False  # It is one contribution with a mark of the same module before it.


class _Piece(NamedTuple):
    start: int
    end: int
    module: int
    stray: Stray | None = None


class Coverage:
    """Cuts the gaps into pieces. What is no stray and has no mark is the linker's."""

    def __init__(
        self,
        program: Program,
        marks: Mapping[int, Mark],
        strays: Sequence[Stray],
        turns: Mapping[int, int],
        linker: int,
    ) -> None:
        """`turns` has the modules' places in the link, where the linker has told them."""
        self._program = program
        self._turns = turns
        self._marks = marks
        self._linker = linker
        self._pieces: list[_Piece] = []
        self._unexplained: list[tuple[int, int]] = []
        self._strays: dict[bytes, list[Stray]] = {}  # By their content, as are the places where that is found.
        self._found: dict[bytes, list[int]] = {}
        self._sizes: dict[bytes, set[int]] = {}  # By the first bytes.
        for stray in strays:
            self._strays.setdefault(stray.content, []).append(stray)
            self._sizes.setdefault(stray.content[:_KEY_SIZE], set()).add(len(stray.content))
        self._key_sizes = sorted(set(map(len, self._sizes)))
        self._alignments = sorted({alignment_of(stray.flags) for stray in strays})

    def fill(self, contributions: Buffer, sections: Sequence[ImageSection], linked: Sequence[ImageSection]) -> bytes:
        """The missing contributions, unsorted. `sections` are the stamped image's, and `linked` the linker's."""
        layout = self._program.layout
        cuts = sorted({*self._marks, *(linked[group.section - 1].rva + group.offset for group in self._program.groups)})
        starts = {
            end: start for start, end in find_gaps(contributions, layout, array("I", sorted(self._marks)).tobytes())
        }
        for old, new in zip(linked, sections, strict=False):
            if new.virtual_size > old.virtual_size:  # The stamp goes in its padding.
                end = old.rva + old.virtual_size
                starts[new.rva + new.virtual_size] = starts.pop(end, end)
        for end, start in sorted(starts.items()):
            inner = cuts[bisect_right(cuts, start) : bisect_left(cuts, end)]
            for part in zip([start, *inner], [*inner, end], strict=True):
                self._cut(*part)
        entries = []
        for start, end, module, stray in (*self._pieces, *self._shared_strays()):
            number, offset = layout.address(start)
            flags, crc = (stray.flags, stray.crc) if stray else (sections[number - 1].flags, 0)
            entries.append(pack_contribution(number, offset, end - start, flags, module, crc))
        for number, section in enumerate(sections[len(linked) :], len(linked) + 1):  # The stamp's own.
            entries.append(pack_contribution(number, 0, section.virtual_size, section.flags, self._linker))
        return b"".join(entries)

    def is_unexplained(self, rva: int) -> bool:
        """Whether neither an object nor a line of the map accounts for the address."""
        at = bisect_right(self._unexplained, (rva, 1 << 32))
        return at > 0 and rva < self._unexplained[at - 1][1]

    def _cut(self, start: int, end: int) -> None:
        if mark := self._marks.get(start):
            stop = min(start + mark.size, end) if mark.size else end
            if (
                not mark.size and not mark.joins
            ):  # The linker may have made only the head of a list, as of MinGW's .ctors.
                head = start + self._program.directories.pointer_size
                stop = head if head < end and any((self._stray_at(head, end) or (0, b""))[1]) else end
            last = self._pieces[-1] if self._pieces else None
            layout = self._program.layout
            if mark.joins and last and (last.end, last.module) == (start, mark.module) and layout.address(start)[1]:
                start = self._pieces.pop().start
            self._pieces.append(_Piece(start, stop, mark.module))
            start = stop
        while start < end and (found := self._stray_at(start, end)):
            self._found.setdefault(found[1], []).append(found[0])
            start = found[0] + len(found[1])
        if start < end and not is_padding(self._program.layout, start, end - start, min(end & -end, _USUAL_ALIGNMENT)):
            self._pieces.append(_Piece(start, end, self._linker))
            self._unexplained.append((start, end))

    def _stray_at(self, start: int, end: int) -> tuple[int, bytes] | None:
        """The longest stray that comes next, after its padding."""
        read = self._program.directories.read
        best = None
        for at in dict.fromkeys(start + -start % alignment for alignment in self._alignments):
            if at >= end or not is_padding(self._program.layout, start, at - start, at - start + 1):
                break
            head = read(at, min(_KEY_SIZE, end - at))
            for size in [size for length in self._key_sizes for size in self._sizes.get(head[:length], ())]:
                if at + size <= end and (content := read(at, size)) in self._strays:
                    # Zeros are found in many places, so they count only where they fill the whole gap.
                    fits = at % alignment_of(self._strays[content][0].flags) == 0 and (any(content) or at + size == end)
                    best = (at, content) if fits and (best is None or size > len(best[1])) else best
        return best

    def _shared_strays(self) -> Iterator[_Piece]:
        """Equal ones lie in the order of their names, and then of their objects. That holds only if all were found."""
        groups = self._program.index.groups_named({s.name for content in self._found for s in self._strays[content]})
        for content, found in self._found.items():
            strays = sorted(self._strays[content], key=lambda stray: (stray.name, stray.turn))
            # The parts of the import tables are sorted by library instead, which their addresses show.
            if all(stray.module in self._turns and not stray.name.startswith(b".idata") for stray in strays):
                strays.sort(key=lambda stray: (stray.name, self._turns[stray.module]))
            places = found
            if len(found) > len(strays):  # The same bytes outside their groups are something else.
                ranges = [group for name in {stray.name for stray in strays} for group in groups[name]]
                starts, ends = sorted(group.start for group in ranges), sorted(group.stop for group in ranges)
                places = [start for start in found if bisect_right(starts, start) > bisect_right(ends, start)]
            owners = dict(zip(places, strays, strict=True)) if len(places) == len(strays) else {}
            for start in found:
                stray = owners.get(start)
                yield _Piece(start, start + len(content), stray.module if stray else self._linker, stray)
