"""The linked program: its image and map, which of the inputs are in it, and where their sections went."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from typemerge._base.errors import InputError, Malformed
from typemerge._base.files import file_identity
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._base.text import decode, some
from typemerge._inputs.units import Scan, Unit
from typemerge.coff._layout import ImageLayout
from typemerge.coff._map import MapIndex, MapPart
from typemerge.coff._object import ObjectFile
from typemerge.coff._placement import Placement
from typemerge.coff.identify import MACHINES
from typemerge.coff.image import Image
from typemerge.coff.linker_map import Owners, Part, open_map, owner_key
from typemerge.pdb._gsi import SymbolRecords
from typemerge.pdb.linker_module import PROCESSORS

# Owners in a map that stand for no object with debug info: the linker itself, imports, exports and resources.
_NOT_AN_OBJECT = re.compile(r"^:(<.*>)?$|\.(dll|exe|sys|drv|ocx|cpl|pyd|exp|res)$")
_LTO_OBJECT = re.compile(r"^:.*(\.lto\.|^:lto\.tmp)")
_THUNK_TABLE = b"\xcc\xcc\xcc\xcc\xcc\xe9"  # How link.exe starts the code of an incremental link.
_NO_OWNER = 0xFFFFFFFE


class Program:
    def __init__(self, session: Session, image: Image, map_path: str) -> None:
        if image.machine not in PROCESSORS:
            machine = MACHINES.get(image.machine, f"machine {image.machine:#x}")
            raise InputError(f"{image.name}: an image for {machine}; only x64, x86 and ARM64 are supported")
        self.publics = SymbolRecords()
        self._image = image
        self._map = open_map(map_path, image)
        self._layout = ImageLayout(image)
        self._index = MapIndex()
        self._owners = Owners()
        self._owner_of: dict[Unit, int] = {}
        self._placed_early: dict[Unit, bytes] = {}
        self._incremental = any(
            section.name == b".textbss" or image.file.view(section.raw_offset, len(_THUNK_TABLE)) == _THUNK_TABLE
            for section in image.sections[:2]
        )
        session.run("read map", self._map.parts, self._read_part, ("parse", "index"), self._map.file.size)
        if self._incremental:
            raise InputError(f"{image.name}: linked incrementally, which is not supported; link with /incremental:no")
        if self.publics.shortened:
            session.warn(f"{map_path}: {self.publics.shortened:,} of its names had to be cut to fit a record")

    def libraries(self) -> set[str]:
        """Those that gave the image a member, by base name without extension."""
        return {owner.partition(":")[0] for owner in self._owners.spellings if ":" in owner}

    def choose(self, scan: Scan, on_gap: Callable[[str], None]) -> list[Unit]:
        """The objects that are in the image: each loose one once, and the members that the linker took."""
        for unit, error in scan.unusable:
            if self._owner(unit) != _NO_OWNER:
                raise error
        groups: dict[int, list[Unit]] = {}
        units = distinct(scan.objects)
        for unit in units:
            owner = self._owner_of[unit] = self._owner(unit)
            if owner != _NO_OWNER:
                groups.setdefault(owner, []).append(unit)
        self._check_absent_owners({*groups, *map(self._owner, scan.imports)}, on_gap)
        unused = {unit for group in groups.values() if len(group) > 1 for unit in self._place_namesakes(group)}
        chosen = [u for u in units if not u.library or (self._owner_of[u] != _NO_OWNER and u not in unused)]
        for unit in chosen:
            if unit.machine not in (0, self._image.machine):
                machines = [MACHINES.get(machine, hex(machine)) for machine in (unit.machine, self._image.machine)]
                raise InputError(f"{unit.name}: compiled for {machines[0]}, but {self._image.name} is {machines[1]}")
        return chosen

    def place(self, unit: Unit) -> Placement:
        """Any thread may call this: an object changes only its own entries of the index."""
        placement = self._placement(unit, shared=False)
        if unit in self._placed_early:
            placement.restore(self._placed_early[unit])
        else:
            self._run_placement(unit, placement)
            self._check_explained([unit])
        return placement

    def _read_part(self, part: Part) -> Task:
        try:
            lines = MapPart(self._map.file.view(part.offset, part.size), part.statics, self._layout)
        except Malformed as fault:
            raise fault.within(part.name, base=part.offset) from None
        yield
        self._index.add(lines, self._owners)
        self._incremental |= lines.has_thunks
        if not part.statics:
            self.publics.add_publics(lines)

    def _owner(self, unit: Unit) -> int:
        numbers = self._owners.numbers
        owner = numbers.get(owner_key(unit.library, unit.member), _NO_OWNER)
        if owner == _NO_OWNER and unit.library and unit.file.path != unit.library:
            return numbers.get(owner_key(None, unit.member), _NO_OWNER)  # lld lists a thin archive's members as loose.
        return owner

    def _check_absent_owners(self, known: set[int], on_gap: Callable[[str], None]) -> None:
        absent: dict[str, None] = {}
        for key, owner in self._owners.numbers.items():
            if owner not in known and not _NOT_AN_OBJECT.search(key):
                if _LTO_OBJECT.search(key):
                    raise InputError(
                        f"{self._image.name}: has code from link-time optimization, which no input describes;"
                        " compile without -flto or /GL, and link without /ltcg"
                    )
                absent[self._owners.spellings[owner].partition(":")[0]] = None
        if absent:
            on_gap(
                f"{self._image.name}: only public symbols for the libraries and objects that were not passed:"
                f" {some(list(absent), 20)}"
            )

    def _place_namesakes(self, group: Sequence[Unit]) -> list[Unit]:
        """Place objects that the map cannot tell apart, one by one, and return the members that it does not hold.

        Symbols that only one of them can have defined show the linker's order. Members without any come last.
        """
        for unit in group:
            self._survey(unit, claim=True)
        anchors = {unit: self._survey(unit)[0] for unit in group}
        anchored = iter(sorted((unit for unit in group if anchors[unit] is not None), key=lambda u: anchors[u] or 0))
        ordered = [unit if anchors[unit] is None else next(anchored) for unit in group]
        unused = []
        for unit in sorted(ordered, key=lambda unit: bool(unit.library) and anchors[unit] is None):
            _, possible, ruled_out = self._survey(unit)
            if unit.library and anchors[unit] is None and (ruled_out or not possible):
                unused.append(unit)
                continue
            placement = self._placement(unit, shared=True)
            self._run_placement(unit, placement)
            self._placed_early[unit] = placement.save()
        self._check_explained(group)
        return unused

    def _placement(self, unit: Unit, shared: bool) -> Placement:
        try:
            return Placement(ObjectFile(unit.view()), self._layout, self._index, self._owner_of[unit], shared)
        except Malformed as fault:
            raise fault.within(unit.name) from None

    def _survey(self, unit: Unit, claim: bool = False) -> tuple[int | None, bool, bool]:
        try:
            return self._placement(unit, shared=True).survey(claim)
        except Malformed as fault:
            raise fault.within(unit.name) from None

    def _run_placement(self, unit: Unit, placement: Placement) -> None:
        try:
            placement.place()
        except Malformed as fault:
            raise fault.within(unit.name) from None
        if placement.mismatch:
            symbol, cause = placement.mismatch
            raise InputError(f"{unit.name}: from another build than {self._image.name}: '{decode(symbol)}' {cause}")

    def _check_explained(self, group: Sequence[Unit]) -> None:
        if (rva := self._index.unexplained(self._owner_of[group[0]])) is not None:
            raise InputError(
                f"{some([unit.name for unit in group])}: from another build than {self._image.name}, or another object"
                f" of that name was not passed: the map has a symbol of it at {self._image.base + rva:#x} that it lacks"
            )


def distinct(units: Sequence[Unit]) -> list[Unit]:
    """A linker reads a file once, however often it is named."""
    identities = {path: file_identity(path) for path in {unit.file.path for unit in units}}
    first: dict[object, Unit] = {}
    for unit in units:
        first.setdefault((identities[unit.file.path], unit.offset), unit)
    return list(first.values())
