"""The linked program: its image and map, which of the inputs are in it, and where their sections went."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from typemerge._base.errors import InputError, Malformed
from typemerge._base.files import file_identity
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._base.text import decode, some
from typemerge._inputs.objects import InputObject, Scan, distinct
from typemerge._placement._layout import ImageLayout
from typemerge._placement._map import MapIndex, MapPart
from typemerge._placement._namesakes import claim_leftovers, survey, take_leftovers
from typemerge._placement._sections import Placement
from typemerge._placement.linker_map import Owners, Part, open_map, owner_key
from typemerge.coff._object import ObjectFile
from typemerge.coff.identify import MACHINES
from typemerge.coff.image import PROCESSORS, Image

# Owners in a map that stand for no object with debug info: the linker itself, imports, exports and resources.
_NOT_AN_OBJECT = re.compile(r"^:(<.*>)?$|\.(dll|exe|sys|drv|ocx|cpl|pyd|exp|res)$|^:internal .* \.res files$")
_LTO_OBJECT = re.compile(r"^:.*(\.lto\.|^:lto\.tmp)")
_THUNK_TABLE = b"\xcc\xcc\xcc\xcc\xcc\xe9"  # How link.exe starts the code of an incremental link.
_NO_OWNER = 0xFFFFFFFE


class Program:
    """An image and its map. `choose` picks the objects that are in it, and `place` finds their sections."""

    def __init__(self, session: Session, image: Image, map_path: str, on_publics: Callable[[MapPart], Task]) -> None:
        """`on_publics` gets each part of the map's public symbols, as a task whose first step is free."""
        if image.machine not in PROCESSORS:
            machine = MACHINES.get(image.machine, f"machine {image.machine:#x}")
            raise InputError(f"{image.name}: an image for {machine}; only x64, x86 and ARM64 are supported")
        self._on_publics = on_publics
        self._image = image
        self._map = open_map(map_path, image)
        self._layout = ImageLayout(image)
        self._index = MapIndex()
        self._owners = Owners()
        self._owner_of: dict[InputObject, int] = {}
        self._placed_early: dict[InputObject, bytes] = {}
        self._incremental = any(
            section.name == b".textbss" or image.file.view(section.raw_offset, len(_THUNK_TABLE)) == _THUNK_TABLE
            for section in image.sections[:2]
        )
        session.run(
            "read map", self._map.parts, self._read_part, ("parse", "index", "publics", "append"), self._map.file.size
        )
        if self._incremental:
            raise InputError(f"{image.name}: linked incrementally, which is not supported; link with /incremental:no")

    def libraries(self) -> set[str]:
        """Those that gave the image a member, by base name without extension."""
        return {owner.partition(":")[0] for owner in self._owners.spellings if ":" in owner}

    def choose(self, scan: Scan, on_gap: Callable[[str], None], lazy: Collection[str] = ()) -> list[InputObject]:
        """The objects that are in the image: each loose one once, and the members that the linker took.

        `lazy` are the paths of loose objects that it treated as members.
        """
        for obj, error in scan.unusable:
            if self._owner(obj) != _NO_OWNER:
                raise error
        groups: dict[int, list[InputObject]] = {}
        objs = distinct(scan.objects)
        for obj in objs:
            owner = self._owner_of[obj] = self._owner(obj)
            if owner != _NO_OWNER:
                groups.setdefault(owner, []).append(obj)
        self._check_absent_owners({*groups, *map(self._owner, scan.imports)}, on_gap)
        lazy_files = set(map(file_identity, lazy))
        members = {u for u in objs if u.library or (lazy_files and file_identity(u.file.path) in lazy_files)}
        unused = {obj for obj in members if self._owner_of[obj] == _NO_OWNER}
        for group in groups.values():
            if len(group) > 1:
                self._place_namesakes(group, members, on_gap)
                unused.update(obj for obj in group if obj not in self._placed_early)
        chosen = [obj for obj in objs if obj not in unused]
        for obj in chosen:
            if obj.machine not in (0, self._image.machine):
                machines = [MACHINES.get(machine, hex(machine)) for machine in (obj.machine, self._image.machine)]
                raise InputError(f"{obj.name}: compiled for {machines[0]}, but {self._image.name} is {machines[1]}")
        return chosen

    def place(self, obj: InputObject) -> Placement:
        """Any thread may call this: an object changes only its own entries of the index."""
        with self._placing(obj, shared=False) as placement:
            if obj in self._placed_early:
                return placement
            placement.place()
        self._check_explained([obj])
        return placement

    def _read_part(self, part: Part) -> Task:
        try:
            lines = MapPart(self._map.file.view(part.offset, part.size), part.statics, self._layout)
        except Malformed as fault:
            raise fault.within(part.name, base=part.offset) from None
        yield
        self._index.add(lines, self._owners.add)
        self._incremental |= lines.has_thunks
        if not part.statics:
            yield
            yield from self._on_publics(lines)

    def _owner(self, obj: InputObject) -> int:
        numbers = self._owners.numbers
        owner = numbers.get(owner_key(obj.library, obj.member), _NO_OWNER)
        if owner == _NO_OWNER and obj.library and obj.file.path != obj.library:
            return numbers.get(owner_key(None, obj.member), _NO_OWNER)  # lld lists a thin archive's members as loose.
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

    def _place_namesakes(
        self, group: Sequence[InputObject], members: Collection[InputObject], on_gap: Callable[[str], None]
    ) -> None:
        """Place objects that the map cannot tell apart, one by one. Members that it does not hold stay unplaced.

        Say x/util.obj defines `one`, y/util.obj defines `two`, and each has a static `helper`. The map lists all four
        for "util.obj". If `two` has the lower address, the linker took y first, so y gets the lower `helper`. A
        library member with no public symbol of its own to show its turn is tried after all the others.
        """
        for obj in group:
            self._survey(obj, claim=True)
        anchors = {obj: anchor for obj in group if (anchor := self._survey(obj)[0]) is not None}
        candidates = []
        for obj in sorted(self._in_order(group, anchors), key=lambda obj: obj in members and obj not in anchors):
            certain = obj not in members or obj in anchors
            _, possible, ruled_out = (None, True, False) if certain else self._survey(obj)
            if not ruled_out:
                candidates.append(obj)
            if possible and not ruled_out:
                with self._placing(obj) as placement:
                    placement.place()
                    self._placed_early[obj] = placement.save()
        self._share_out_leftovers(candidates, on_gap)
        self._check_explained(group)

    def _in_order(self, group: Sequence[InputObject], anchors: dict[InputObject, int]) -> list[InputObject]:
        """Addresses show the order only within one section. Otherwise the given order stays."""
        starts = [section.rva for section in self._image.sections]
        by_section: dict[int, list[InputObject]] = {}
        for obj in sorted(anchors, key=anchors.__getitem__, reverse=True):
            by_section.setdefault(bisect(starts, anchors[obj]), []).append(obj)
        return [by_section[bisect(starts, anchors[obj])].pop() if obj in anchors else obj for obj in group]

    def _share_out_leftovers(self, objs: Sequence[InputObject], on_gap: Callable[[str], None]) -> None:
        """Static symbols that nothing placed refers to. They may be all that the map shows of a member."""
        while objs := [obj for obj in objs if self._claim_leftovers(obj, reset=True)]:
            for obj in objs:
                self._claim_leftovers(obj, reset=False)
            # Each find can rule out others, so the order decides only when nothing else does.
            if not (self._take_leftovers(objs, in_order=False) or self._take_leftovers(objs, in_order=True)):
                break
        if names := [obj.name for obj in objs if obj.symbols]:
            on_gap(f"{some(names)}: static symbols left out, as the map does not show whose they are; rename an object")

    def _claim_leftovers(self, obj: InputObject, reset: bool) -> bool:
        with self._placing(obj) as placement:
            return claim_leftovers(placement, reset)

    def _take_leftovers(self, objs: Sequence[InputObject], in_order: bool) -> bool:
        found = False
        for obj in objs:
            with self._placing(obj) as placement:
                if take_leftovers(placement, obj not in self._placed_early, in_order):
                    self._placed_early[obj], found = placement.save(), True
        return found

    def _survey(self, obj: InputObject, claim: bool = False) -> tuple[int | None, bool, bool]:
        with self._placing(obj) as placement:
            return survey(placement, claim)

    @contextmanager
    def _placing(self, obj: InputObject, shared: bool = True) -> Iterator[Placement]:
        """Go on from what is known of the object, and name it in whatever goes wrong."""
        try:
            placement = Placement(ObjectFile(obj.view()), self._layout, self._index, self._owner_of[obj], shared)
            if obj in self._placed_early:
                placement.restore(self._placed_early[obj])
            yield placement
        except Malformed as fault:
            raise fault.within(obj.name) from None
        if placement.mismatch:
            symbol, cause = placement.mismatch
            raise InputError(f"{obj.name}: from another build than {self._image.name}: '{decode(symbol)}' {cause}")

    def _check_explained(self, group: Sequence[InputObject]) -> None:
        if (rva := self._index.unexplained(self._owner_of[group[0]])) is not None:
            raise InputError(
                f"{some([obj.name for obj in group])}: from another build than {self._image.name}, or another object"
                f" of that name was not passed: the map has a symbol of it at {self._image.base + rva:#x} that it lacks"
            )
