"""The `Placer` that needs no map. It takes the load order from the linker, and computes the rest as the linker did.

1. `kept` collects the sections: `_selection` finds those that an object keeps, and `_summaries` describes them.
2. `rules` puts the groups of those sections where the linker does, and `_arrangement` proves each against the image.
3. What the linker made itself is read from the image: its tables, and where the objects' relocations lead.

Any disagreement raises `LayoutMismatch`, before a single address has been used.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from typemerge._base.files import Buffer
from typemerge._base.pipeline import Task
from typemerge._base.session import NamedTask, Session
from typemerge._inputs.objects import InputObject, Scan, distinct
from typemerge._placement._table import SectionTable
from typemerge._placement.computed._arrangement import ABSOLUTE_NAMES, COMMON_NAMES, DATA_NAMES, NEEDED_NAMES
from typemerge._placement.computed._summaries import directives_of
from typemerge._placement.computed.kept import STEPS, KeptSections
from typemerge._placement.computed.linker_made import (
    descriptor_symbols,
    import_symbols,
    read_members,
    unreferenced_lists,
)
from typemerge._placement.computed.rules import Groups, lay_out_as_link_exe, lay_out_as_lld
from typemerge._placement.computed.walk import Walk
from typemerge._placement.load_order import LoadOrder, import_aliases
from typemerge._placement.owners import owner_key
from typemerge._placement.placer import COMMON, Group, ImageContents, LinkedImage, LinkerSymbol
from typemerge._placement.report import LayoutMismatch, LayoutRules, LoadReport
from typemerge.coff._object import IMAGE_SCN_MEM_EXECUTE, ObjectFile
from typemerge.coff.directories import SLOT_PREFIX
from typemerge.coff.image import IAT
from typemerge.pdb._gsi import HashedSymbols, SymbolRecords, public_record

_DIRECTIVE = re.compile(rb'(?i)[-/](merge|alternatename|aligncomm):"?([^\s"=,]+)"?[=,]"?([^\s"\0]+)')
_FIRST_LLD_WITH_ONE_COMMON = 22  # Earlier ones leave room for every object's copy of a common symbol.
_ANY_OTHER = "<linker>"
_SHARE = 32  # Objects whose public symbols one task makes.


class ComputedPlacer:
    def __init__(
        self,
        session: Session,
        linked: LinkedImage,
        rules: LayoutRules,
        report: LoadReport,
        ahead: KeptSections | None,
        recall: Callable[[InputObject], bytes | None],
    ) -> None:
        """`ahead` was collected while the linker ran. `recall` gives what was saved of an unchanged object."""
        self.publics = SymbolRecords()
        self._session = session
        self._linked = linked
        self._rules = rules
        self._report = report
        self._recall = recall
        self._by_link_exe = rules.lld_version is None
        self._kept = ahead or KeptSections(rules, report.removed)
        self._symbols: list[LinkerSymbol] = []
        self._libraries: dict[str, str | None] = {}

    def choose(self, scan: Scan) -> ImageContents:
        dlls = self._linked.directories.dlls
        loaded = {owner_key(library, name) for library, name, _ in self._report.loaded}
        for obj, error in scan.unusable:
            if owner_key(obj.library, obj.member) in loaded:
                raise error
        # Before version 20, lld does not say from which library it takes an import.
        imports = [obj for obj in scan.imports if owner_key(obj.library, obj.member) in loaded]
        dlls_left = set(dlls).difference(obj.member.lower() for obj in imports)
        imports += (obj for obj in scan.imports if dlls_left and obj.member.lower() in dlls_left)
        # A GNU import library has a small object for each function, which is linked as any other.
        # Other import libraries name all their members after the DLL, and the linker builds the tables itself.
        dlls = dlls.union(obj.member.lower() for obj in imports if not obj.machine)
        stubs = [obj for obj in imports if obj.machine and obj.member.lower() not in dlls]
        aliases = dict.fromkeys(import_aliases(scan.objects, dlls))
        self._aliases = [name for obj in aliases for name in sorted(obj.externals().defined)]
        order = LoadOrder([obj for obj in distinct([*scan.objects, *stubs]) if obj not in aliases], self._report)
        if order.unclear:
            raise LayoutMismatch(f"{order.unclear[0][0][0].name}: the linker does not say which of that name it loaded")
        objects = sorted(order.positions, key=order.positions.__getitem__)
        self._collect(objects)
        self._arrangement = self._kept.arrangement
        self._arrangement.use_image(self._linked.layout, self._linked.stamped_sections + 1 if self._by_link_exe else 0)
        for name in self._report.removed:  # So that no weak symbol of that name comes to stand for its default.
            self._arrangement.override(name)
        with self._session.phase("compute layout"):
            groups = self._lay_out(objects, [obj for obj in imports if not obj.machine])
        # Loose objects keep the order in which their types were merged.
        chosen = [obj for obj in scan.objects if obj in order.positions and not obj.library]
        chosen += (obj for obj in objects if obj.library)
        return ImageContents(chosen, self._by_link_exe, groups, self._symbols, self._libraries, {})

    def place(self, obj: InputObject, coff: ObjectFile) -> SectionTable:
        return self._table_of(obj)

    def place_again(self, obj: InputObject, saved: Buffer) -> SectionTable | None:
        return self._table_of(obj) if saved == self._kept.summary_of(obj) else None

    def check_gaps(self, is_in_gap: Callable[[int], bool]) -> None:
        """`choose` has seen to it that each gap is where the linker adds something."""

    def _table_of(self, obj: InputObject) -> SectionTable:
        table = self._arrangement.table_of(self._kept.positions[obj])
        table.saved = self._kept.summary_of(obj)
        return table

    def _collect(self, objects: Sequence[InputObject]) -> None:
        ahead = self._kept
        if objects[: len(ahead.positions)] != list(ahead.positions):  # As when a library precedes an object.
            self._kept = KeptSections(self._rules, self._report.removed)

        def task(obj: InputObject) -> Task:
            summary = yield from self._kept.summarize(obj, ahead.summary_of(obj) or self._recall(obj))
            yield
            self._kept.add(obj, summary)

        rest = objects[len(self._kept.positions) :]
        self._session.run("select sections", rest, task, STEPS, sum(obj.size for obj in rest))

    def _lay_out(self, objects: Sequence[InputObject], imports: Sequence[InputObject]) -> list[Group]:
        arrangement, rules, linked = self._arrangement, self._rules, self._linked
        options: dict[bytes, dict[bytes, bytes]] = {b"merge": {}, b"alternatename": {}, b"aligncomm": {}}
        directives = b" ".join([rules.options, *map(directives_of, self._kept.summaries)])
        for option, first, second in _DIRECTIVE.findall(directives):
            options[option.lower()].setdefault(first, second)
        commons = self._choose_commons(objects, options[b"aligncomm"])
        members = read_members(imports, linked.directories)
        pointers = self._drop_import_pointers({member.symbol for rivals in members.values() for member in rivals})

        walk = Walk(linked, arrangement, objects)
        groups: Groups = dict(zip(self._kept.groups, arrangement.by_group(len(self._kept.groups)), strict=True))
        if rules.lld_version is None:
            listed = lay_out_as_link_exe(walk, groups, list(commons.values()))
        else:
            lay_out_as_lld(walk, groups, options[b"merge"], rules.lld_version, rules.is_mingw)
            listed = [] if rules.is_mingw else list(self._extents(groups))  # As in lld's own PDB.
        for (name, _), sections in groups.items():  # Linkers may drop DWARF, and build the resources anew.
            lost = None if name.startswith((b".debug", b".rsrc")) else arrangement.first_unplaced(sections)
            if lost is not None:
                raise walk.mismatch(lost, 0, "is in no section of the image")

        self._symbols += (LinkerSymbol(name, arrangement.describe(own).rva, COMMON) for name, own in commons.items())
        for symbol, library in import_symbols(linked, members, arrangement, walk.thunk_areas):
            self._libraries.setdefault(symbol.owner, library)
            self._define(symbol)
        causes = (loaded.cause for loaded in self._report.loaded)
        for symbol in descriptor_symbols(linked, self._libraries, causes) if self._by_link_exe else ():
            self._define(symbol)
        self._add_publics(dict.fromkeys([*options[b"alternatename"], *self._aliases]), pointers)
        lists = unreferenced_lists(linked.directories, arrangement, walk.behind_constants) if rules.is_mingw else ()
        for name, rva in lists:
            self._define(LinkerSymbol(name, rva, _ANY_OTHER))
        return listed

    def _choose_commons(self, objects: Sequence[InputObject], alignments: dict[bytes, bytes]) -> dict[bytes, int]:
        """For each common symbol, the number of the section in the arrangement that stands for its storage.

        link.exe puts the common symbols at the end of .bss, in the order of the result.
        """
        arrangement, version = self._arrangement, self._rules.lld_version
        chosen: dict[bytes, int] = {}
        largest: dict[bytes, int] = {}
        removed = set(self._report.removed if self._by_link_exe else ())
        for name, room, size in arrangement.names(COMMON_NAMES):
            winner = arrangement.section_of(name)
            # lld keeps the room of a copy that was the best for a while, until a larger or a real definition came.
            was_best = size > largest.get(name, 0) and (winner or 0) > room
            largest[name] = max(size, largest.get(name, 0))
            if room == winner and name not in removed:
                chosen[name] = room
                if (power := alignments.get(name, b"")).isdigit():
                    arrangement.align(room, 1 << min(int(power[:4]), 13))
            elif version is None or (version >= _FIRST_LLD_WITH_ONE_COMMON and not was_best):
                arrangement.leave_out(room)
        libraries = {library: rank for rank, library in enumerate(dict.fromkeys(obj.library for obj in objects))}

        def backwards(name: bytes) -> tuple[int, int, int]:
            """Through the loose objects, then through each library's file, and through each object's symbols."""
            position = arrangement.describe(chosen[name]).position
            obj = objects[position]
            return libraries[obj.library], -(obj.offset or position), -chosen[name]

        return {name: chosen[name] for name in sorted(chosen, key=backwards)}

    def _drop_import_pointers(self, imported: set[bytes]) -> list[bytes]:
        """MinGW reaches a variable `v` through a pointer, `.refptr.v`. If `v` is in a DLL, lld uses its slot."""
        arrangement, dropped = self._arrangement, []
        for pointer, section, _ in arrangement.names(DATA_NAMES, b".refptr.") if self._rules.is_mingw else ():
            name = pointer.removeprefix(b".refptr.")
            is_imported = name in imported or arrangement.section_of(SLOT_PREFIX + name) is not None
            if is_imported and arrangement.section_of(name) is None:
                arrangement.leave_out(section)
                dropped.append(name)
        return dropped

    def _extents(self, groups: Groups) -> Iterator[Group]:
        for (name, _), sections in groups.items():
            extent = self._arrangement.extent_of(sections)
            if (address := self._linked.layout.address(extent.start))[0]:
                yield Group(*address, len(extent), name)

    def _add_publics(self, alternates: dict[bytes, None], imported_variables: Sequence[bytes]) -> None:
        arrangement, image, layout = self._arrangement, self._linked.image, self._linked.layout
        # link.exe writes no public record for a `$fo_default$` symbol. `define` keeps the symbol's address but detaches
        # it from its section, so `public_records` skips it.
        for name, *_ in arrangement.names(DATA_NAMES, b"_") if self._by_link_exe else ():
            if name.endswith(b"$fo_default$") and (address := arrangement.address_of(name)):
                arrangement.define(name, address)
        self._add_defined_publics()
        for name in imported_variables:
            for alias in (name, b".refptr." + name) if (slot := arrangement.address_of(SLOT_PREFIX + name)) else ():
                self._define(LinkerSymbol(alias, slot or 0, ""))
        numbers = {name: value for name, _, value in arrangement.names(ABSOLUTE_NAMES)}
        # Relocations have shown the addresses of alternate names and of symbols that the linker defines.
        # An address outside the image's sections is a plain number, or the image's base.
        for name in dict.fromkeys([*alternates, *(name for name, *_ in arrangement.names(NEEDED_NAMES))]):
            if (rva := arrangement.seen_at(name)) is not None and layout.address(rva)[0]:
                self._define(LinkerSymbol(name, rva, "" if name in alternates else _ANY_OTHER))
            elif rva is not None:
                arrangement.define(name, rva and rva + image.base & 0xFFFFFFFF, is_absolute=rva != 0)
                numbers |= {name: rva + image.base & 0xFFFFFFFF} if rva else {}
        for name, value in numbers.items() if self._by_link_exe else ():
            self.publics.add(HashedSymbols(public_record(name, self._linked.stamped_sections + 1, value)))
        slots = image.directories.get(IAT, range(0))  # For MinGW, a variable's name may lead to its slot.
        if unknown := [rva for rva in arrangement.unexplained() if layout.address(rva)[0] and rva not in slots]:
            raise LayoutMismatch(f"the code refers to a symbol at {min(unknown):#x} that no input defines")

    def _add_defined_publics(self) -> None:
        def task(start: int, stop: int, aliases: bool) -> Task:
            records, shortened = self._arrangement.public_records(start, stop, aliases)
            hashed = HashedSymbols(records)
            yield
            self.publics.add(hashed)
            if shortened:
                self._session.warn(f"{name}: {shortened:,} of its public names had to be cut to fit a record")

        name, count = self._linked.image.name, len(self._kept.summaries)
        shares = [NamedTask(name, task(at, at + _SHARE, False)) for at in range(0, count, _SHARE)]
        self._session.run_side_by_side("public symbols", shares, ("build", "add"), sum(map(len, self._kept.summaries)))
        for _ in chain(task(0, count, True), task(0, count, True)):  # Twice, as an alias may stand for a later one.
            pass

    def _define(self, symbol: LinkerSymbol) -> None:
        """With no owner, it is another name for something that is there already."""
        self._arrangement.define(symbol.name, symbol.rva)
        self._symbols += [symbol] * bool(symbol.owner)
        section, offset = self._linked.layout.address(symbol.rva)
        is_in_code = bool(self._linked.image.sections[section - 1].flags & IMAGE_SCN_MEM_EXECUTE)
        is_function = bool(self._linked.directories.thunk_at(symbol.rva)) if symbol.owner else is_in_code
        self.publics.add(HashedSymbols(public_record(symbol.name, section, offset, is_function)))
