"""The text that `/map` makes lld-link and link.exe write: its headings, and the names that it gives to objects.

The lines between the headings are read by `_map`.
"""

from __future__ import annotations

import os
import re
from functools import cache
from typing import NamedTuple

from typemerge._base.errors import InputError
from typemerge._base.files import InputFile, open_input
from typemerge._base.text import base_name, decode
from typemerge.coff.image import Image

_PART_SIZE = 4 << 20
_HEADER = re.compile(rb"Timestamp is ([0-9a-fA-F]{8}).*\s+Preferred load address is ([0-9a-fA-F]{8,16})\s")
_ENTRY_HEADING = b"\n entry point at"
_ENTRY = re.compile(rb" +([0-9a-fA-F]{4}):([0-9a-fA-F]{8})")
_LINE_END = re.compile(rb"\n")
_STRIDE = 1 << 20


class Part(NamedTuple):
    name: str
    offset: int
    size: int
    statics: bool


class LinkerMap(NamedTuple):
    file: InputFile
    parts: list[Part]  # Whole lines, for threads to share.


class Owners:
    """Numbers the map's "Lib:Object" names. Several objects can share one."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}  # By `owner_key`.
        self.spellings: list[str] = []
        self.add = cache(self._add)

    def _add(self, owner: bytes) -> int:
        spelling = decode(owner)
        library, colon, member = spelling.partition(":")
        key = _key(library, member) if colon else _key("", spelling)
        number = self.numbers.setdefault(key, len(self.numbers))
        if number == len(self.spellings):
            self.spellings.append(spelling)
        return number


def owner_key(library: str | None, member: str) -> str:
    """What a map calls this object: base names only, and the library's without its extension."""
    return _key(os.path.splitext(base_name(library or ""))[0], member)


def _key(library: str, member: str) -> str:
    # link.exe writes its code page and not UTF-8, so only ASCII can be compared.
    return re.sub(r"[^\0-\x7f]+", "?", f"{library}:{base_name(member)}").lower()


def open_map(path: str, image: Image) -> LinkerMap:
    """Check that the map was written with the image, and cut it into parts."""
    file, data = open_input(path)
    header = _HEADER.search(data[:4096])
    if header is None:
        raise InputError(f"{path}: not a map that /map wrote (/lldmap writes another format)")
    boundary = _find_last(data, _ENTRY_HEADING)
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
    return LinkerMap(file, _cut(path, data, 0, boundary + 1, False) + _cut(path, data, boundary + 1, len(data), True))


def _find_last(data: memoryview, text: bytes) -> int:
    for start in reversed(range(0, len(data), _STRIDE)):
        if (found := bytes(data[start : start + _STRIDE + len(text)]).rfind(text)) >= 0:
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
