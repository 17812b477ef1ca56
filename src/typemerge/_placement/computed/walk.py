"""The steps from which `rules.py` builds a linker's layout. Each proves what it places, or raises `LayoutMismatch`."""

from array import array
from collections.abc import Iterable, Sequence

from typemerge._inputs.objects import InputObject
from typemerge._placement.computed._arrangement import Arrangement
from typemerge._placement.placer import LinkedImage
from typemerge._placement.report import LayoutMismatch


def joined(lists: Iterable[Sequence[int]]) -> memoryview:
    """The numbers of sections, as the u32 that `Arrangement` takes. There may be millions."""
    return memoryview(b"".join(own if isinstance(own, memoryview) else array("I", own) for own in lists)).cast("I")


class Walk:
    def __init__(self, linked: LinkedImage, arrangement: Arrangement, objects: Sequence[InputObject]) -> None:
        self.linked = linked
        self.thunk_areas: list[range] = []  # Parts of the code that may hold the thunks of imports.
        self.behind_constants = range(0)  # The rest of the section in which the objects' .rdata ends.
        self._arrangement = arrangement
        self._objects = objects

    def place(self, sections: Sequence[int], start: int, end: int) -> int:
        """One after another. Returns where the last ends."""
        rest, cursor = self.place_some(sections, start, end)
        if rest:
            raise self.mismatch(rest[0] if len(rest) == 1 else next(filter(self._size, rest), rest[0]), cursor)
        return cursor

    def place_some(self, sections: Sequence[int], start: int, end: int) -> tuple[Sequence[int], int]:
        """As many as the image agrees with. Returns the others, and where the last that was placed ends."""
        numbers = sections if isinstance(sections, memoryview) else joined([sections])
        count, cursor = self._arrangement.place(numbers, start, end)
        return numbers[count:], cursor

    def try_to_place(self, sections: Sequence[int], start: int, end: int) -> None:
        for section in self.place_some(sections, start, end)[0]:
            self._arrangement.leave_out(section)

    def place_after_gap(self, sections: Sequence[int], start: int, end: int) -> int:
        """They start somewhere from `start` on: where an edge leads, or else where only their bytes fit."""
        arrangement = self._arrangement
        skipped = next((n for n, own in enumerate(sections) if self._size(own) or self._expected(own)), None)
        if skipped is None:
            return start
        first = sections[skipped]
        found = self._expected(first) or arrangement.search(first, start, end)
        if not found or found < start:
            raise self.mismatch(first, start)
        if not any(map(self._expected, sections)) and arrangement.search(first, found + 1, end):
            raise self.mismatch(first, found, "fits in more than one place")
        for empty in sections[:skipped]:
            self.place_some([empty], found, found)
        return self.place(sections[skipped:], found, end)

    def place_commons(self, commons: Sequence[int], start: int, end: int) -> int:
        """Each goes where an edge leads. Those that nothing refers to fill the space between, in the given order."""
        unseen = [common for common in reversed(commons) if not self._expected(common)]
        for common in sorted(filter(self._expected, commons), key=self._expected):
            while unseen and self.place_some([common], start, end)[0]:
                start = self.place([unseen.pop()], start, end)
            start = self.place([common], start, end)
        return self.place(unseen[::-1], start, end)

    def place_among_thunks(self, sections: Sequence[int], start: int, end: int) -> int:
        """Wherever a section does not fit, the thunks of imports must come first."""
        rest, cursor = self.place_some(sections, start, end)
        while rest:
            behind = self._skip_thunks(cursor, end, rest[0])
            later, after = self.place_some(rest, behind, end)
            if len(later) == len(rest):  # Then the empty sections, which have an alignment too, precede the thunks.
                empty = next((n for n, section in enumerate(rest) if self._size(section)), len(rest))
                self.place_some(rest[:empty], cursor, end)
                later, after = self.place_some(rest[empty:], behind, end)
            rest, cursor = later, after
        return self._skip_thunks(cursor, end)

    def _skip_thunks(self, start: int, limit: int, before: int | None = None) -> int:
        """Return where the thunks at `start` end. There must be some if the section `before` did not fit there."""
        tables = self.linked.directories
        end, usual = start, 4 if tables.thunk_size % 4 == 0 else 1  # ARM64 aligns its instructions.
        while True:
            # Under /guard:cf, a thunk whose address is taken is aligned to 16.
            places = (end + -end % usual, *([end + -end % 16] if tables.read(end, 1) in (b"\xcc", b"\0") else ()))
            if not (thunk := next((rva for rva in places if rva < limit and tables.thunk_at(rva)), 0)):
                break
            end = thunk + tables.thunk_size
        if end == start and before is not None:
            raise self.mismatch(before, start)
        self.thunk_areas.append(range(start, end))
        return end

    def place_unwind_tables(self, sections: Sequence[int], table: range) -> Sequence[int]:
        """Place .pdata sections in load order, as lld's PDB does. Returns those whose functions have no address yet."""
        waiting, end = self._arrangement.place_unwind_tables(joined([sections]), table.start, False)
        if table and not (end < table.stop and self.linked.directories.delayed):  # lld's own code has entries too.
            self.check_end(end, table.stop)
        return waiting

    def finish_unwind_tables(self, sections: Sequence[int]) -> None:
        """Give each of these .pdata sections that has no address yet the address of its first entry in the image."""
        if waiting := self._arrangement.place_unwind_tables(joined([sections]), 0, True)[0]:
            raise self.mismatch(waiting[0], 0, "has an entry that the image's unwind table lacks")

    def check_end(self, cursor: int, end: int) -> None:
        if cursor != end:
            raise LayoutMismatch(f"sections that were expected to end at {cursor:#x} end at {end:#x}")

    def has_bytes(self, sections: Sequence[int]) -> bool:
        return any(map(self._size, sections))

    def sorted_by_position(self, sections: Sequence[int]) -> list[int]:
        return sorted(sections, key=self._arrangement.describe)

    def sorted_by_member(self, sections: Sequence[int]) -> list[int]:
        objects = {section: self._objects[self._arrangement.describe(section).position] for section in sections}
        return sorted(sections, key=lambda section: f"{objects[section].library or ''}/{objects[section].member}")

    def mismatch(self, section: int, rva: int, cause: str = "") -> LayoutMismatch:
        position, index, *_ = self._arrangement.describe(section)
        what = "a common symbol" if index is None else f"section {index + 1}"
        return LayoutMismatch(f"{self._objects[position].name}: {what} {cause or f'does not follow {rva:#x}'}")

    def _size(self, section: int) -> int:
        return self._arrangement.describe(section).size

    def _expected(self, section: int) -> int:
        return self._arrangement.describe(section).expected
