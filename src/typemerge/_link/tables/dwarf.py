"""Credits the image's DWARF sections to their objects. MinGW's runtime brings them, and no map lists them.

.debug_info, .debug_frame and .debug_aranges are runs of units, each of which starts with its length. A unit is an
object's if it starts as the object's section does and points into that object. The other sections are found by the
offsets that the linker wrote for them: those in .debug_info lead to .debug_line, say, and its own to .debug_line_str.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge._inputs.objects import InputObject
from typemerge._link.context import Context
from typemerge._link.tables._dwarf import dwarf_sections
from typemerge.coff._object import ObjectFile
from typemerge.pdb._addresses import module_at, pack_contribution

_WORD = 4  # The size of a length or an offset. Of an address, that much is enough.
_INFO_OFFSET_AT = 6  # Where a unit of .debug_aranges says which of .debug_info it belongs to.


class _Section(NamedTuple):
    name: bytes
    size: int
    flags: int
    crc: int
    head: bytes  # All before its first relocation.
    address_at: int | None  # Where it first holds an address in its own object.
    references: dict[int, tuple[int, int]]  # By section number: where it first points into that one, and how far.


class DwarfSearch:
    """Looks only at objects with no CodeView, so that a relink need not open the others."""

    def __init__(self, ctx: Context) -> None:
        image, names = ctx.image, {b"/%d" % at: name for at, name in ctx.image.long_section_names()}
        self._ctx = ctx
        self._numbers: dict[bytes, int] = {}
        self._contents: defaultdict[bytes, Buffer] = defaultdict(bytes)
        for number, section in enumerate(image.sections, 1):
            if name := names.get(section.name.rstrip(b"\0")):
                self._numbers[name] = number
                self._contents[name] = image.file.view(section.raw_offset, min(section.raw_size, section.virtual_size))
        self._objects = {
            number: _read(module.obj)
            for number, module in enumerate(ctx.modules if b".debug_info" in self._numbers else ())
            if module.obj and module.obj.dwarf_only
        }
        self._offsets: dict[tuple[int, int], int] = {}  # By module and section number.

    def contributions(self, placed: Buffer) -> bytes:
        """`placed` are the sorted contributions of all other sections. The result is sorted too."""
        assert self._ctx.program
        layout, base = self._ctx.program.layout, self._ctx.image.base

        def owner(address: int) -> int | None:
            return module_at(placed, *layout.address((address - base) % (1 << 32)))

        units = self._find_units(b".debug_info", lambda section: section.address_at, owner)
        self._find_units(b".debug_frame", lambda section: section.address_at, owner)
        self._find_units(b".debug_aranges", lambda _: _INFO_OFFSET_AT, units.get)
        found = [(self._objects[module][number], at, module) for (module, number), at in self._offsets.items()]
        entries, end = [], (0, 0)
        for section, at, module in sorted(found, key=lambda each: (self._numbers[each[0].name], each[1])):
            number = self._numbers[section.name]
            if (number, at) >= end:
                entries.append(pack_contribution(number, at, section.size, section.flags, module, section.crc))
                end = number, at + section.size
        return b"".join(entries)

    def _find_units(
        self, name: bytes, field_of: Callable[[_Section], int | None], owner: Callable[[int], int | None]
    ) -> dict[int, int]:
        """`owner` gives the module that a section's field points into. Returns the modules by their offsets."""
        sought: defaultdict[bytes, dict[int, dict[int | None, tuple[int, int]]]] = defaultdict(dict)
        for module, sections in self._objects.items():
            for number, section in sections.items():
                if section.name == name and (field := field_of(section)) is not None:
                    sought[section.head[:_WORD]].setdefault(field, {})[module] = module, number
        starts, data = defaultdict(list), self._contents[name]
        for start in _units(data):
            for field, modules in sought[bytes(data[start : start + _WORD])].items():
                if (key := modules.get(owner(_word(data, start + field)))) and self._fits(*key, start):
                    starts[key].append(start)
        certain = {start: key for key, (start, *rivals) in starts.items() if not rivals}
        for start, key in certain.items():
            self._settle(*key, start)
        return {start: module for start, (module, _) in certain.items()}

    def _fits(self, module: int, number: int, offset: int) -> bool:
        section = self._objects[module][number]
        data = self._contents[section.name]
        return 0 <= offset <= len(data) - section.size and data[offset : offset + len(section.head)] == section.head

    def _settle(self, module: int, number: int, offset: int) -> None:
        """Place the section, and then those that it points into."""
        sections, pending = self._objects[module], [(number, offset)]
        for target, at in pending:
            if target in sections and (module, target) not in self._offsets and self._fits(module, target, at):
                self._offsets[module, target] = at
                data, references = self._contents[sections[target].name], sections[target].references
                pending += ((to, _word(data, at + field) - bias) for to, (field, bias) in references.items())


def _read(obj: InputObject) -> dict[int, _Section]:
    try:
        return {number: _Section(*fields) for number, fields in dwarf_sections(ObjectFile(obj.view())).items()}
    except Malformed as fault:
        raise fault.within(obj.name) from None


def _units(data: Buffer) -> Iterator[int]:
    start = 0
    while start < len(data):
        yield start
        start += _WORD + _word(data, start)


def _word(data: Buffer, at: int) -> int:
    return int.from_bytes(data[at : at + _WORD], "little")
