"""The `Placer` that goes by a map: the map says which objects are in the image, and `_search` finds their sections."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

from typemerge._base.errors import InputError, faults_in
from typemerge._base.files import Buffer
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._base.text import decode, some
from typemerge._inputs.objects import InputObject, Scan, distinct
from typemerge._placement._table import SectionTable
from typemerge._placement.from_map._index import MapIndex, OwnerStatics
from typemerge._placement.from_map._lines import MapPart
from typemerge._placement.from_map._search import Mismatch, place
from typemerge._placement.from_map._sections import Sections
from typemerge._placement.from_map._tables import table_from_saved, table_of
from typemerge._placement.from_map.link_exe_extras import absolute_publics, export_files
from typemerge._placement.from_map.linker_map import Owners, Part, open_map
from typemerge._placement.from_map.namesakes import Namesakes
from typemerge._placement.from_map.true_names import find_spelling
from typemerge._placement.load_order import LoadOrder, follow_references, import_aliases
from typemerge._placement.owners import key_of_name, owner_key, split_owner
from typemerge._placement.placer import COMMON, ImageContents, LinkedImage, LinkerSymbol
from typemerge._placement.report import LoadReport
from typemerge.coff._object import ObjectFile
from typemerge.coff.image import LOAD_CONFIG
from typemerge.pdb._gsi import HashedSymbols, SymbolRecords, public_record

# Owners in a map that stand for no object with debug info: the linker itself, imports, exports and resources.
_NOT_AN_OBJECT = re.compile(
    r"^:(<.*>|\* linker .*\*|internal .* \.res files|lnk\{.*\}\.tmp)?$|\.(dll|exe|sys|drv|ocx|cpl|pyd|exp|res)$"
)
_LTO_OBJECT = re.compile(r"^:.*(\.lto\.|^:lto\.tmp)|\* cil module \*$")
_THUNK_TABLE = b"\xcc\xcc\xcc\xcc\xcc\xe9"  # How link.exe starts the code of an incremental link.
_NO_OWNER = 0xFFFFFFFE


class MapPlacer:
    def __init__(
        self,
        session: Session,
        linked: LinkedImage,
        map_path: str,
        report: LoadReport | None,
        on_gap: Callable[[str], None],
        scan_more: Callable[[list[str]], None],
    ) -> None:
        """`on_gap` is told what the PDB will lack. `scan_more` adds files to the scan that `choose` is given."""
        self._session = session
        self._linked = linked
        self._layout = linked.layout
        self._image = image = linked.image
        self._report = report
        self._on_gap = on_gap
        self._scan_more = scan_more
        self._map = open_map(map_path, image)
        self._owner_of: dict[InputObject, int] = {}
        # For the objects that share their owner with another: how far their search has come.
        self._namesakes: dict[InputObject, Sections] = {}
        # Symbols that an object names and the map lacks, each with the address that its code gives it, or 0.
        self._unlisted: dict[InputObject, list[tuple[bytes, int]]] = {}
        # It must not refer to `self`: a cycle would keep the image mapped, and Windows could then not replace it.
        self._is_linkers = cache(partial(_is_linkers, linked.directories.dlls))
        self._incremental = any(
            section.name == b".textbss" or image.file.view(section.raw_offset, len(_THUNK_TABLE)) == _THUNK_TABLE
            for section in image.sections[:2]
        )
        self._read_map(None)
        if self._incremental:
            raise InputError(f"{image.name}: linked incrementally, which is not supported; link with /incremental:no")

    def owners(self) -> list[str]:
        return self._owners.spellings

    def choose(self, scan: Scan) -> ImageContents:
        if self._map.by_link_exe:
            folders = [os.path.dirname(path) for path in (self._image.name, self._map.file.path)]
            self._scan_more(export_files(self._owners.spellings, scan, folders, self._linked.directories))
            if respell := find_spelling(self._session, scan, self._map, list(self._owners.all_spellings), self._linked):
                self._read_map(respell)
        if self._shortened:
            self._session.warn(f"{self._map.file.path}: {self._shortened:,} of its names had to be cut to fit a record")
        objects, not_passed = self._choose_objects(scan)
        self._unlisted = {obj: [] for obj in objects}  # In their order, whichever thread places them.
        for symbol in absolute_publics(self._map.absolutes, partial(self._holder_of_load_config, objects)):
            self.publics.add(HashedSymbols(public_record(symbol.name, self._linked.stamped_sections + 1, symbol.value)))
        paths = {self._owner(member): member.library for member in scan.imports}
        owners = {symbol.owner for symbol in self._linker_symbols}
        import_libraries = {owner: paths.get(self._owners.numbers[key_of_name(owner)]) for owner in owners}
        return ImageContents(
            objects, self._map.by_link_exe, self._map.groups, self._linker_symbols, import_libraries, not_passed
        )

    def place(self, obj: InputObject, coff: ObjectFile) -> SectionTable:
        """Threads do not meet: an object marks only its own owner's entries of the index, and namesakes are done."""
        is_placed = obj in self._namesakes
        with self._opened(obj, coff) as known:
            if not is_placed:
                place(known)
                self._check_explained([obj], known.unlisted)
            table = table_of(known)
        if known.unlisted or is_placed:
            self._unlisted[obj], table.saved = known.unlisted, None
        return table

    def place_again(self, obj: InputObject, saved: Buffer) -> SectionTable | None:
        if obj in self._namesakes:
            return None
        return table_from_saved(saved, self._layout, self._index, self._owner_of[obj])

    def check_gaps(self, is_in_gap: Callable[[int], bool]) -> None:
        unlisted = {name: rva for symbols in self._unlisted.values() for name, rva in symbols}
        if lost := [decode(name) for name, rva in unlisted.items() if not rva or is_in_gap(rva)]:
            self._on_gap(
                f"{self._map.file.path}: no line for {some(lost)}, which the program defines or uses; link again to get"
                " a whole map"
            )

    def _choose_objects(self, scan: Scan) -> tuple[list[InputObject], dict[str, list[int]]]:
        """The objects that are in the image, and the addresses of the owners that no input stands for."""
        for obj, error in scan.unusable:
            if self._owner(obj) != _NO_OWNER:
                raise error
        # A MinGW import library has a small object for each function, which is linked as any other.
        dlls = self._linked.directories.dlls
        stubs = [o for o in scan.imports if o.machine and not _is_no_object(dlls, owner_key(o.library, o.member))]
        aliases = set(import_aliases(scan.objects, dlls))
        objects = [obj for obj in distinct([*scan.objects, *stubs]) if obj not in aliases]
        groups: dict[int, list[InputObject]] = {}
        for obj in objects:
            owner = self._owner_of[obj] = self._owner(obj)
            if owner != _NO_OWNER:
                groups.setdefault(owner, []).append(obj)
        not_passed = self._absent_owners({*groups, *map(self._owner, scan.imports)})

        order = LoadOrder(objects, self._report)
        unused = {obj for obj in order.optional if self._owner_of[obj] == _NO_OWNER}
        for group in groups.values():
            if len(group) > 1:
                unused.update(set(group) - self._place_namesakes(group, order))
        # A member that /opt:ref has emptied has no line in the map, and may still hold a type's only definition.
        unused -= order.positions.keys() - stubs
        for group, count in order.unclear:
            if count == len(group):
                unused -= {obj for obj in group if obj.types}
            elif count > len(set(group) - unused) and (names := [o.name for o in group if o.types and o in unused]):
                self._on_gap(f"{some(names)}: the linker has loaded a member of that name, and nothing shows which")
        unused -= self._loaded_for_commons(objects, unused)
        chosen = [obj for obj in objects if obj not in unused]
        # Of folded functions, the linker keeps the first that it loaded. So does the table of contributions.
        if self._map.by_link_exe and not self._report:
            order.positions.update(follow_references(chosen, self._owner_of, self._referenced_owners))
        chosen.sort(key=lambda obj: (1, order.positions.get(obj, len(objects))) if obj.library else (0, 0))
        return chosen, not_passed

    def _owner(self, obj: InputObject) -> int:
        if obj in self._owner_of:
            return self._owner_of[obj]
        numbers = self._owners.numbers
        owner = numbers.get(owner_key(obj.library, obj.member), _NO_OWNER)
        if owner == _NO_OWNER and obj.library and obj.file.path != obj.library:
            return numbers.get(owner_key(None, obj.member), _NO_OWNER)  # lld lists a thin archive's members as loose.
        return owner

    def _holder_of_load_config(self, objects: Sequence[InputObject]) -> InputObject | None:
        config = self._image.directories.get(LOAD_CONFIG)
        small_first = sorted(objects, key=lambda obj: obj.size) if config else []
        return next((o for o in small_first if config and config.start in self._index.addresses(self._owner(o))), None)

    def _read_map(self, respell: Callable[[Part, MapPart], None] | None) -> None:
        """A second call, with what mends link.exe's spelling of the names, starts afresh."""
        self.publics = SymbolRecords()
        self._shortened = 0
        self._index = MapIndex()
        self._linker_symbols: list[LinkerSymbol] = []
        self._owners = Owners()
        for name, value, is_address in self._map.absolutes:  # A PDB puts plain numbers in the section after the last.
            self._index.add_absolute(name, 0 if is_address else self._linked.stamped_sections + 1, value)
        steps = ("parse", "index", "publics", "append")
        self._session.run("read map", self._map.parts, partial(self._read_part, respell), steps, self._map.file.size)

    def _read_part(self, respell: Callable[[Part, MapPart], None] | None, part: Part) -> Task:
        with faults_in(part.name, base=part.offset):
            text = self._map.file.view(part.offset, part.size)
            lines = MapPart(text, part.statics, self._layout, self._map.by_link_exe)
        if respell:
            respell(part, lines)
        yield
        self._index.add(lines, self._owners.add)
        self._incremental |= lines.has_thunks
        if not part.statics:
            found = lines.lines_of(self._is_linkers)
            self._linker_symbols += (LinkerSymbol(name, rva, decode(owner)) for name, rva, owner in found)
            yield
            records, shortened = lines.public_records()
            hashed = HashedSymbols(records)
            yield
            self.publics.add(hashed)
            self._shortened += shortened

    def _absent_owners(self, known: set[int]) -> dict[str, list[int]]:
        not_passed = {}
        for key, owner in self._owners.numbers.items():
            if owner not in known and not _is_no_object(self._linked.directories.dlls, key):
                if _LTO_OBJECT.search(key):
                    raise InputError(
                        f"{self._image.name}: has code from link-time optimization, which no input describes; pass"
                        " the objects that lld's /lldsavetemps keeps, or compile without -flto or /GL and link"
                        " without /ltcg"
                    )
                not_passed[self._owners.spellings[owner]] = self._index.addresses(owner)
        if absent := list(dict.fromkeys(spelling.partition(":")[0] for spelling in not_passed)):
            self._on_gap(
                f"{self._image.name}: only public symbols for the libraries and objects that were not passed:"
                f" {some(absent, 20)}"
            )
        return not_passed

    def _loaded_for_commons(self, objects: Sequence[InputObject], unused: Collection[InputObject]) -> set[InputObject]:
        """The map gives a common symbol, such as C's `int count;`, no owner. If no other object declares one, the
        linker took the first member that does."""
        commons = {symbol.name for symbol in self._linker_symbols if symbol.owner == COMMON}
        members = [obj for obj in objects if obj in unused and obj.symbols] if commons else []
        declared = {obj: names for obj in members if (names := commons.intersection(obj.externals().common))}
        for obj in objects if declared else ():
            commons.difference_update(() if obj in unused else obj.externals().common)
        loaded = set()
        for obj, names in declared.items():
            if names & commons:
                commons -= names
                loaded.add(obj)
                # Any symbols that the map lists under this member's name belong to other objects of that name.
                self._owner_of[obj] = _NO_OWNER
        return loaded

    def _referenced_owners(self, obj: InputObject) -> list[int]:
        with self._opened(obj) as known:
            return known.referenced_owners()

    def _place_namesakes(self, group: Sequence[InputObject], order: LoadOrder) -> set[InputObject]:
        owner = self._owner_of[group[0]]
        namesakes = Namesakes(group, order, partial(self._opened, shared=OwnerStatics(self._index, owner)))
        namesakes.place()
        for obj in set(group) - namesakes.loaded:
            self._namesakes.pop(obj, None)
        if names := [obj.name for obj in group if obj in namesakes.undecided and obj.symbols]:
            self._on_gap(
                f"{some(names)}: some static symbols or inline functions are left out, as the map does not show whose"
                " they are; give the objects different base names"
            )
        self._check_explained(group, [symbol for obj in namesakes.loaded for symbol in self._namesakes[obj].unlisted])
        return namesakes.loaded

    @contextmanager
    def _opened(
        self, obj: InputObject, coff: ObjectFile | None = None, shared: OwnerStatics | None = None
    ) -> Iterator[Sections]:
        """Go on from what is known of the object, and name it in whatever goes wrong."""
        with faults_in(obj.name):
            coff = coff or obj.open()
            known = self._namesakes.get(obj) or Sections(coff, self._layout, self._index, self._owner_of[obj], shared)
            if shared:
                self._namesakes[obj] = known
            known.reopen(coff)
            try:
                yield known
            except Mismatch as mismatch:
                raise self._stale([obj], str(mismatch)) from None
            finally:
                known.close()

    def _stale(self, group: Sequence[InputObject], cause: str) -> InputError:
        """The map gives a library only its base name, so it may be speaking of one that we were not given."""
        doubt = " (or another library of that name was not passed)" if any(obj.library for obj in group) else ""
        names = some([obj.name for obj in group])
        return InputError(f"{names}: from another build than {self._image.name}: {cause}{doubt}")

    def _check_explained(self, group: Sequence[InputObject], unlisted: Sequence[tuple[bytes, int]]) -> None:
        """A symbol that the map lacks is no sign of another build if all else fits: /wrap can do that."""
        owner = self._owner_of[group[0]]
        rva = self._index.unexplained(owner)
        missing = next((decode(name) for name, target in unlisted if not target), None)
        if missing is not None and (rva is not None or owner == _NO_OWNER):
            raise self._stale(group, f"'{missing}' is not in the map")
        if rva is not None:
            raise InputError(
                f"{some([obj.name for obj in group])}: from another build than {self._image.name}, or another object"
                f" of that name was not passed: the map has a symbol of it at {self._image.base + rva:#x} that it lacks"
            )


def _is_no_object(dlls: Collection[str], key: str) -> bool:
    return bool(_NOT_AN_OBJECT.search(key)) or key.partition(":")[2] in dlls


def _is_linkers(dlls: Collection[str], owner: bytes) -> bool:
    return _is_no_object(dlls, owner_key(*split_owner(decode(owner))))
