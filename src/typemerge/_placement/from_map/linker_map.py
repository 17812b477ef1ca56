"""The text that `/map` makes lld-link and link.exe write: its headings, and a number for each owner.

The lines between the headings are read by `_lines`.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from typemerge._base.errors import InputError
from typemerge._base.files import InputFile, open_input
from typemerge._base.text import decode
from typemerge._placement.owners import key_of_name
from typemerge._placement.placer import Group
from typemerge.coff.image import Image

_PART_SIZE = 4 << 20
_HEADER = re.compile(rb"Timestamp is ([0-9a-fA-F]{8}).*\s+Preferred load address is ([0-9a-fA-F]{8,16})\s")
_ENTRY_HEADING = b"\n entry point at"
_ENTRY = re.compile(rb" +([0-9a-fA-F]{4}):([0-9a-fA-F]{8})")
_LINK_EXE_GAP = 8  # The spaces after that heading. lld writes nine, and nothing else in a map names its linker.
_FIRST_PUBLIC = re.compile(rb"Lib:Object\s*\n")
_SECTIONLESS = re.compile(rb" 0000:([0-9a-f]{8}) +(.+?) +[0-9a-f]{8,16} [ fi]{4}(\S.*?)\s*\n")
_GROUP = re.compile(rb"^ ([0-9a-fA-F]{4}):([0-9a-fA-F]{8}) ([0-9a-fA-F]{8})H (\S+)", re.MULTILINE)
_LONGEST_GROUP_LIST = 256 * 1024
_LINE_END = re.compile(rb"\n")
_STRIDE = 1 << 20


class Part(NamedTuple):
    name: str
    offset: int
    size: int
    statics: bool


class Absolute(NamedTuple):
    """A public symbol that is in no section."""

    name: bytes
    value: int
    is_address: bool  # It counts from the image's base, as `__ImageBase` does. Otherwise it is a plain number.


class LinkerMap(NamedTuple):
    file: InputFile
    parts: list[Part]  # Whole lines, for threads to share.
    groups: list[Group]
    by_link_exe: bool  # Otherwise lld wrote it.
    absolutes: list[Absolute]  # Only link.exe lists them all.


class Owners:
    """Numbers the map's "Lib:Object" names. Several objects can share one."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}  # By `owner_key`.
        self.spellings: list[str] = []  # The first of each number.
        self.all_spellings: dict[bytes, int] = {}
        self.add = cache(self._add)

    def _add(self, owner: bytes) -> int:
        spelling = decode(owner)
        number = self.numbers.setdefault(key_of_name(spelling), len(self.numbers))
        if number == len(self.spellings):
            self.spellings.append(spelling)
        self.all_spellings[owner] = number
        return number


def open_map(path: str, image: Image) -> LinkerMap:
    """Check that the map was written with the image, and cut it into parts."""
    file, data = open_input(path)
    header = _HEADER.search(data[:4096])
    if header is None:
        raise InputError(
            f"{path}: not a map that /map wrote; /lldmap and MinGW's -Map write other formats, and a MinGW link through"
            " lld gives the right one with -Wl,-Xlink=-map:FILE"
        )
    boundary = _find(data, _ENTRY_HEADING)
    entry = _ENTRY.match(data, boundary + len(_ENTRY_HEADING)) if boundary >= 0 else None
    if entry is None:
        raise InputError(f"{path}: the map is cut short: it has no entry point line")
    timestamp, base, section, offset = (int(digits, 16) for digits in (*header.groups(), *entry.groups()))
    entry_point = image.sections[section - 1].rva + offset if 0 < section <= len(image.sections) else 0
    for what, ours, theirs in (
        ("time stamp", timestamp or image.timestamp, image.timestamp),  # /Brepro leaves 0 in the map.
        ("load address", base, image.base),
        ("entry point", entry_point or image.entry_point, image.entry_point),
    ):
        if ours != theirs:
            raise InputError(f"{path}: from another build than {image.name}: its {what} is {ours:#x}, not {theirs:#x}")
    # The entry point stands between the public symbols and the static ones.
    parts = _cut(path, data, 0, boundary + 1, False) + _cut(path, data, boundary + 1, len(data), True)
    by_link_exe = entry.start(1) - entry.start() == _LINK_EXE_GAP
    absolutes = list(_read_absolutes(data)) if by_link_exe else []
    return LinkerMap(file, parts, _read_groups(data, len(image.sections)), by_link_exe, absolutes)


def _read_absolutes(data: memoryview) -> Iterator[Absolute]:
    """The public symbols are sorted by section, so those of section 0 come first."""
    line = _FIRST_PUBLIC.search(data)
    while line and (line := _SECTIONLESS.match(data, line.end())):
        if line[3] in (b"<absolute>", b"<linker-defined>"):
            yield Absolute(line[2], int(line[1], 16), line[3] != b"<absolute>")


def _read_groups(data: memoryview, sections: int) -> list[Group]:
    """Empty if the list is very long, as MinGW's is with a line for each function. lld's PDB leaves those out too."""
    head, found, _ = bytes(data[:_LONGEST_GROUP_LIST]).partition(b"Publics by Value")
    lines = _GROUP.findall(head) if found else []
    groups = (Group(int(section, 16), int(offset, 16), int(size, 16), name) for section, offset, size, name in lines)
    return [group for group in groups if 0 < group.section <= sections]


def _find(data: memoryview, text: bytes) -> int:
    """From the start, since for cl.exe's objects the static symbols, which come last, are nine tenths of a map."""
    for start in range(0, len(data), _STRIDE):
        if (found := bytes(data[start : start + _STRIDE + len(text)]).find(text)) >= 0:
            return start + found
    return -1


def _cut(path: str, data: memoryview, start: int, end: int, statics: bool) -> list[Part]:
    parts = []
    while start < end:
        line_end = _LINE_END.search(data, min(start + _PART_SIZE, end), end)
        stop = line_end.end() if line_end else end
        parts.append(Part(path, start, stop - start, statics))
        start = stop
    return parts
