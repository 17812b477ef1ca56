"""Finds the true names behind those in a map of link.exe's.

Objects and PDBs have their names in UTF-8, but link.exe writes its map in the ANSI code page. A character outside that
becomes a similar letter or a "?", so several names can come out alike. Those are told apart by the bytes at their
addresses, and then by link.exe's order: sections as their object numbers them, and common symbols backwards.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from typemerge._base.errors import InputError, faults_in
from typemerge._base.session import Session
from typemerge._base.text import decode, encode
from typemerge._inputs.objects import InputObject, Scan, distinct
from typemerge._placement.from_map._index import MapIndex
from typemerge._placement.from_map._lines import MapPart
from typemerge._placement.from_map._names import fits, has_only_ascii_names, section_of, symbols_of
from typemerge._placement.from_map._sections import Sections
from typemerge._placement.from_map.linker_map import LinkerMap, Part
from typemerge._placement.owners import owner_key, owner_name, split_owner
from typemerge._placement.placer import COMMON, LinkedImage
from typemerge.coff.directories import SLOT_PREFIX, STUB_PREFIX, Directories

_ANSI = "mbcs" if os.name == "nt" else "cp1252"
_END_OF_LOOKALIKES = "\u0400"  # Windows has similar letters for Latin and Greek ones.


class Symbol(NamedTuple):
    name: bytes
    section: int
    value: int  # Of a common symbol, its size.
    is_public: bool
    default: bytes  # What a weak symbol stands for if nothing defines it.


class Line:
    """One of the map."""

    def __init__(self, spelling: bytes, rva: int, owner: bytes) -> None:
        self.spelling, self.rva, self.owner = spelling, rva, owner
        self.name = b""  # The true one, once it is known.


def find_spelling(
    session: Session, scan: Scan, map: LinkerMap, spellings: list[bytes], linked_image: LinkedImage
) -> Callable[[Part, MapPart], None] | None:
    """What mends each part of the map, or None if all names are in ASCII. `spellings` are those of the map's owners."""
    names = {obj: encode(owner_name(obj.library, obj.member)) for obj in distinct([*scan.objects, *scan.imports])}
    is_ascii = b"".join((*names.values(), *spellings)).isascii()
    owners = {} if is_ascii else true_owners(spellings, list(dict.fromkeys(names.values())))
    listed: dict[str, list[bytes]] = {}
    for spelling in spellings:
        listed.setdefault(owner_key(*split_owner(decode(owners.get(spelling, spelling)))), []).append(spelling)
    linked = {
        obj: listed.get(key, [])
        for obj in distinct([*scan.objects, *(member for member in scan.imports if member.machine)])
        if (key := owner_key(obj.library, obj.member)) in listed or not obj.library
    }
    foreign: set[InputObject] = set()

    def look(obj: InputObject) -> None:
        with faults_in(obj.name):
            foreign.update(() if has_only_ascii_names(obj.open()) else [obj])

    session.each("check names", list(linked), look, "read", sum(obj.size for obj in linked))
    if not foreign and all(old == new for old, new in owners.items()):
        return None
    garbled = {spelling for obj in foreign for spelling in linked[obj]}
    # An import member does not make its owner `sound`. The map lists the DLL's imports under that owner too, and
    # no object defines those, so their names have not been checked.
    imports = set(scan.imports)
    sound = {spelling for obj, own in linked.items() if obj not in imports for spelling in own} - garbled

    def is_in_doubt(owner: bytes) -> bool:
        return owner not in sound

    image, layout, directories, _ = linked_image
    lines = {}
    for part in map.parts:
        read = MapPart(map.file.view(part.offset, part.size), part.statics, layout, True)
        lines[part] = [Line(*line) for line in read.lines_of(is_in_doubt)]
    starts = {group: image.sections[group.section - 1].rva + group.offset for group in map.groups}
    groups = {group.name: range(start, start + group.size) for group, start in starts.items()}
    true_names = TrueNames(map.file.path, (line for own in lines.values() for line in own), groups, directories)
    for obj, own in linked.items():
        if obj in foreign or garbled.intersection(own):
            with faults_in(obj.name):
                true_names.add_object(Sections(obj.open(), layout, MapIndex(), 0), own)
    true_names.finish()
    return lambda part, read: read.respell(
        is_in_doubt, [line.name or from_ansi(line.spelling) for line in lines[part]], owners
    )


def from_ansi(spelling: bytes) -> bytes:
    """The best that can be made of a name that no input has."""
    return encode(spelling.decode(_ANSI, "replace"))


def true_owners(spellings: Iterable[bytes], names: Sequence[bytes]) -> dict[bytes, bytes]:
    """`names` are those of the inputs, as "library:object". Inputs that are spelled alike get the first one's."""
    plain = {name.lower() for name in names if name.isascii()}
    patterns = {name: re.compile(_pattern(name).pattern, re.IGNORECASE) for name in names if not name.isascii()}
    return {
        spelling: next((name for name in patterns if patterns[name].fullmatch(spelling)), from_ansi(spelling))
        for spelling in spellings
        if spelling.lower() not in plain
    }


class TrueNames:
    """Gives lines their `name`. Call `add_object` in the order of the link, and then `finish`."""

    def __init__(self, path: str, lines: Iterable[Line], groups: Mapping[bytes, range], tables: Directories) -> None:
        """`groups` has the addresses of the sections of each name."""
        self._path = path
        self._groups = groups
        self._tables = tables
        self._lines: defaultdict[int, dict[bytes, list[Line]]] = defaultdict(dict)  # By length and spelling.
        for line in sorted(lines, key=lambda line: line.rva):
            self._lines[len(line.spelling)].setdefault(line.spelling, []).append(line)
        self._addresses: dict[bytes, int] = {}  # Of the public symbols found so far.
        self._undefined: dict[bytes, Symbol] = {}

    def add_object(self, obj: Sections, owners: Iterable[bytes]) -> None:
        """`owners` are the map's spellings of the object's name."""
        sections: defaultdict[int, list[Symbol]] = defaultdict(list)
        for name, *rest in symbols_of(obj):
            # The map spells out the DEL with which one symbol of each import library starts.
            symbol = Symbol._make((name.replace(b"\x7f", b"\\177"), *rest))
            if symbol.section > 0 and (symbol.is_public or not symbol.name.startswith((b"$", b"."))):  # Not a label.
                sections[symbol.section].append(symbol)
            elif symbol.section == 0 and not symbol.name.isascii():
                known = self._undefined.get(symbol.name)
                if not (known and (known.value or known.default)):
                    self._undefined.pop(symbol.name, None)
                    self._undefined[symbol.name] = symbol
        absent = set()
        for number, own in sorted(sections.items()):
            name, parent = section_of(obj, number)
            is_second_copy = own[0].is_public and own[0].name in self._addresses
            if is_second_copy or parent in absent or not self._add_section(obj, number, name, own, owners):
                absent.add(number)

    def finish(self) -> None:
        """Name what no object defines: aliases, common symbols and imports."""
        wanted = [symbol for name, symbol in self._undefined.items() if name not in self._addresses]
        for symbol in wanted:
            if symbol.default in self._addresses:
                self._name_at(symbol.name, self._addresses[symbol.default])
        for symbol in reversed(wanted):
            if symbol.value:
                lines = [line for line in self._spelled_like(symbol.name) if line.owner == encode(COMMON)]
                self._name_first(symbol.name, lines, lines)
        for name in dict.fromkeys(symbol.name.removeprefix(SLOT_PREFIX) for symbol in wanted if not symbol.value):
            for prefix in (b"", SLOT_PREFIX, STUB_PREFIX):
                self._name_import(prefix + name)

    def _add_section(
        self, obj: Sections, number: int, name: bytes, symbols: list[Symbol], owners: Iterable[bytes]
    ) -> bool:
        first, group = symbols[0], self._groups.get(name)
        lines = [
            line
            for line in self._spelled_like(first.name)
            if line.owner in owners
            and (group is None or group.start <= line.rva <= group.stop)
            and fits(obj, number, line.rva - first.value)
        ]
        if (line := self._name_first(first.name, lines, lines)) is None:
            return False
        for symbol in symbols:
            rva = line.rva - first.value + symbol.value
            if symbol is not first:
                self._name_at(symbol.name, rva)
            if symbol.is_public:
                self._addresses[symbol.name] = rva
        return True

    def _name_import(self, name: bytes) -> None:
        """The image's import table has the true name, though on x86 without its decoration."""
        lines = self._spelled_like(name)
        if len(lines) > 1:
            entries = {line: self._tables.import_at(line.rva) for line in lines}
            lines = [line for line, entry in entries.items() if entry and self._tables.imported_name(entry) in name]
        if sum(not line.name for line in lines) > 1:
            raise self._undecided(name)
        self._name_first(name, lines, ())

    def _name_at(self, name: bytes, rva: int) -> None:
        self._name_first(name, [line for line in self._spelled_like(name) if line.rva == rva], ())

    def _name_first(self, name: bytes, lines: Iterable[Line], rivals: Iterable[Line]) -> Line | None:
        """Give the name to the first of `lines` that has none.

        If none is left and one of `rivals` has another name, it cannot be told which of the two the linker dropped.
        """
        if line := next((line for line in lines if not line.name), None):
            line.name = name
        elif any(rival.name != name for rival in rivals):
            raise self._undecided(name)
        return line

    def _spelled_like(self, name: bytes) -> list[Line]:
        """By address. Where the code page is UTF-8, a name is spelled as it is."""
        if name.isascii() or name in self._lines[len(name)]:
            return self._lines[len(name)].get(name, [])
        pattern, alike = _pattern(name), self._lines[len(b"".join(map(_in_ansi, decode(name))))]
        lines = (line for spelling in filter(pattern.fullmatch, alike) for line in alike[spelling])
        return sorted(lines, key=lambda line: line.rva)

    def _undecided(self, name: bytes) -> InputError:
        return InputError(
            f"{self._path}: '{decode(name)}' cannot be told from another symbol, as link.exe's code page spells both"
            " alike; link with /opt:noref, or rename one"
        )


@cache
def _in_ansi(character: str) -> bytes:
    """Windows counts a character beyond 16 bits as two."""
    return b"??" if character > "\uffff" else character.encode(_ANSI, "replace")


def _pattern(name: bytes) -> re.Pattern[bytes]:
    parts = (
        b"."
        if "\x7f" < character < _END_OF_LOOKALIKES and _in_ansi(character) == b"?"
        else re.escape(_in_ansi(character))
        for character in decode(name)
    )
    return re.compile(b"".join(parts))
