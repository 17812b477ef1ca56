"""Adds built modules to the PDB, one after another, and tells of what they lost."""

import ntpath
import posixpath
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from typemerge._base.errors import faults_in
from typemerge._base.text import counted, decode, encode, some
from typemerge._base.warning_kinds import Notice, WarningKind
from typemerge._inputs.objects import InputObject
from typemerge._link.modules._builder import ModuleBuilder
from typemerge._link.modules._files import SourceFiles
from typemerge._link.modules.module import Module, ModuleContent, ModuleKind
from typemerge._link.options import LinkOptions
from typemerge._placement._table import SectionTable
from typemerge.pdb._addresses import CONTRIBUTION_SIZE, NO_CONTRIBUTION
from typemerge.pdb._gsi import HashedSymbols, SymbolRecords
from typemerge.pdb.dbi import ModuleEntry
from typemerge.pdb.writer import PdbWriter

_LOSSES = {
    "unlocated": ("symbol or line table", "left out, as neither the map nor the image shows the address"),
    "unmapped": ("type index", "in symbols made 'not translated', as the object or its type server has no such record"),
    "unbalanced": ("scope", "with no start or no end, mended"),
    "shortened": ("name", "cut to fit a record"),
}
_count_losses = attrgetter(*_LOSSES)


class TableEntries:
    """The entries of the tables that span the modules. They are in the PDB's own layouts, and not yet sorted."""

    def __init__(self) -> None:
        self.globals = SymbolRecords()
        self.module_contributions: list[bytes] = []
        self.contributions = bytearray()  # `build_address_tables` joins the modules', sorts them and fills the gaps.
        self.frame_data = bytearray()
        self.fpo = bytearray()
        self.header_files: list[int] = []  # Those that define types and that no object lists, as offsets in /names.


class BuiltModule(NamedTuple):
    builder: ModuleBuilder
    content: ModuleContent
    typedefs: bytes  # With the constants. Most come from headers, so they are merged apart from the module.
    table: SectionTable | None  # None in a type library.
    files: Sequence[int] | None = None  # The offsets of its source files' names, once those are in the PDB.


class AddressedModule(NamedTuple):
    """A module whose fixups have been applied."""

    content: ModuleContent
    globals: HashedSymbols
    contributions: bytes
    is_displaced: bool  # It describes a definition, and under /force:multiple the linker chose another object's.


class ModuleWriter:
    """Its `take` and `add` methods are ordered steps: the order of the calls is that of the modules."""

    def __init__(self, pdb: PdbWriter, entries: TableEntries, options: LinkOptions) -> None:
        self._pdb = pdb
        self._entries = entries
        self._options = options
        self._files = SourceFiles(lambda name: pdb.names.add(self.source_file(name)))
        self._small_streams: dict[int, bytes] = {}
        self._losses: dict[str, dict[str, int]] = {loss: {} for loss in _LOSSES}
        self._unknown_kinds: dict[int, list[str]] = {}
        self._displaced: list[str] = []

    def take_strings(self, obj: InputObject, built: BuiltModule) -> Sequence[int]:
        """Move a new module's strings into the PDB. Returns the offsets of its source files' names there."""
        with faults_in(obj.name, ".debug$S"):
            files = built.builder.move_strings(built.content, self._pdb.names.add, self._files)
        return array("I", files) if files else ()

    def finish_module(self, obj: InputObject, built: BuiltModule) -> Sequence[int]:
        """Note what a new module has lost, and `take_strings` unless that has been done."""
        builder, files = built.builder, self.take_strings(obj, built) if built.files is None else built.files
        if any(lost := _count_losses(builder)):
            for counts, count in zip(self._losses.values(), lost, strict=True):
                if count:
                    counts[obj.name] = counts.get(obj.name, 0) + count
        if builder.unknown_kind:
            self._unknown_kinds.setdefault(builder.unknown_kind, []).append(obj.name)
        return files

    def add(self, obj: InputObject, module: AddressedModule, files: Sequence[int]) -> Callable[[], None]:
        """Returns what writes its stream, which any thread may do."""
        number, data = self._add_entries(obj, module, files), module.content.parts.stream.data
        if not data:
            return lambda: None
        stream = self._pdb.add_module_stream(number)
        return partial(stream.write, stream.reserve(len(data)), data)

    def add_beside_types(self, obj: InputObject, module: AddressedModule, files: Sequence[int]) -> None:
        """As `add`, while types are being written. The stream is held back, or the order of the pages would vary."""
        number = self._add_entries(obj, module, files)
        if data := module.content.parts.stream.data:
            self._small_streams[number] = bytes(data)

    def add_empty(self, module: Module) -> None:
        """A module that no object's debug info describes."""
        self._pdb.add_module(self._entry(module))

    def finish(self, warn: Callable[[str], None], on_gap: Callable[[str], None]) -> None:
        """`on_gap` is told of what is missing and would not be in the linker's own PDB."""
        self._pdb.add_small_module_streams(self._small_streams)
        for loss, (noun, what) in _LOSSES.items():
            if counts := self._losses[loss]:
                tell = on_gap if loss == "unlocated" else warn
                tell(f"{some(list(counts))}: {counted(sum(counts.values()), noun)} {what}")
        if names := self._displaced:
            what = "with debug info that describes a duplicate of the definition that the linker chose"
            warn(Notice(WarningKind.DUPLICATE_DEFINITION, f"{some(names)}: {counted(len(names), 'object')} {what}"))
        for kind, names in self._unknown_kinds.items():
            warn(f"{some(names)}: symbols of the unknown kind {kind:#06x} are left out")

    def source_file(self, name: bytes) -> bytes:
        """Microsoft's static runtime has relative paths. If made absolute, they would seem to be the user's files."""
        return name if self._options.as_link_exe else encode(self._absolute(decode(name)))

    def _add_entries(self, obj: InputObject, module: AddressedModule, files: Sequence[int]) -> int:
        """Enter the module in the list of modules and in the tables, and return its number."""
        (stream, _, frame_data, fpo), symbol_bytes, _ = module.content
        self._entries.globals.add(module.globals)
        self._entries.module_contributions.append(module.contributions)
        self._entries.frame_data += frame_data.data
        self._entries.fpo += fpo.data
        if module.is_displaced:
            self._displaced.append(obj.name)
        entry = self._entry(Module.of(obj))
        entry.symbol_bytes, entry.line_bytes = symbol_bytes, max(len(stream.data) - symbol_bytes - 4, 0)
        entry.files, entry.contribution = files, module.contributions[:CONTRIBUTION_SIZE] or NO_CONTRIBUTION
        return self._pdb.add_module(entry)

    def _entry(self, module: Module) -> ModuleEntry:
        if module.kind is ModuleKind.LINKER:
            return ModuleEntry(module.name, "")
        if module.kind is ModuleKind.NOT_PASSED:  # The map gives no folder.
            return ModuleEntry(module.name, module.library or module.name)
        path = self._absolute(module.library or module.name)
        return ModuleEntry(module.name if module.library else path, path)

    def _absolute(self, path: str) -> str:
        """A relative path is taken from the source path, as under lld's /pdbsourcepath."""
        folder = self._options.source_path
        if not folder or path.startswith(("/", "\\\\")) or path[1:3] in (":/", ":\\"):
            return path
        style = posixpath if folder.startswith("/") else ntpath
        return str(style.normpath(style.join(folder, path.replace("\\", "/"))))


def has_losses(builder: ModuleBuilder) -> bool:
    return bool(builder.unknown_kind) or any(_count_losses(builder))
