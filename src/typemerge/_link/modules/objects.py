"""Builds the modules of a PDB from their objects' symbols, and gathers what they share: globals and address tables."""

from __future__ import annotations

import ntpath
import posixpath
from array import array
from collections.abc import Callable, Mapping
from operator import attrgetter

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._base.text import counted, decode, encode, some
from typemerge._inputs.objects import InputObject
from typemerge.codeview.index_map import NO_TYPES, IndexMap
from typemerge._placement._sections import Placement
from typemerge.pdb._addresses import CONTRIBUTION_SIZE, NO_CONTRIBUTION, contributions_of, move_frame_programs
from typemerge.pdb._gsi import SymbolRecords
from typemerge._link.modules._builder import ModuleBuilder
from typemerge.pdb.dbi import Module
from typemerge.pdb.writer import PdbWriter

_LOSSES = {
    "unlocated": ("symbol or line table", "left out, as neither the map nor the image shows the address"),
    "unmapped": ("type index", "in symbols made 'not translated', as the object or its type server has no such record"),
    "unbalanced": ("scope", "with no start or no end, mended"),
    "displaced": ("object", "with debug info that describes a duplicate of the definition that the linker chose"),
    "shortened": ("name", "cut to fit a record"),
}
_count_losses = attrgetter(*_LOSSES)


class SourcePaths(dict[bytes, int]):
    """Offsets in /names for source files, with relative paths taken from `folder`, as lld's /pdbsourcepath does."""

    def __init__(self, names: Mapping[bytes, int], folder: str | None) -> None:
        super().__init__()
        self._names = names
        self._folder = folder

    def __missing__(self, name: bytes) -> int:
        self[name] = offset = self._names[encode(self.absolute(decode(name)))]
        return offset

    def absolute(self, path: str) -> str:
        if not self._folder or path.startswith(("/", "\\\\")) or path[1:3] in (":/", ":\\"):
            return path
        style = posixpath if self._folder.startswith("/") else ntpath
        return str(style.normpath(style.join(self._folder, path.replace("\\", "/"))))


class Modules:
    def __init__(self, session: Session, pdb: PdbWriter, source_path: str | None) -> None:
        self.globals = SymbolRecords()
        self.contributions = bytearray()
        self.frames = bytearray()
        self.fpo = bytearray()
        self._session = session
        self._pdb = pdb
        self._files = SourcePaths(pdb.names, source_path)
        self._waiting: dict[int, bytes] = {}
        self._losses: dict[str, dict[str, int]] = {loss: {} for loss in _LOSSES}
        self._unknown_kinds: dict[int, list[str]] = {}

    def add_empty(self, name: str, library: str | None = None) -> None:
        self._pdb.dbi.add_module(self._named(name, library))

    def add_unplaced(self, obj: InputObject, index_map: IndexMap | None) -> Task:
        """Goes on from the merge of the object's types, with the symbols that need no address."""
        if index_map is None or not obj.symbols:
            yield
            self.add_empty(obj.member, obj.library)
            return
        builder = ModuleBuilder(index_map, b"", 0)
        try:
            for section in obj.symbols:
                builder.add_unplaced(obj.view(section), section.number)
        except Malformed as fault:
            raise fault.within(obj.name, _section_name(builder)) from None
        yield
        # Types are taking pages at the same time, so these small streams wait; else the layout would vary.
        if self._commit(obj, builder, b""):
            self._waiting[len(self._pdb.dbi.modules) - 1] = builder.stream()

    def add_placed(
        self, obj: InputObject, number: int, placement: Placement, index_map: IndexMap | None, function_types: Buffer
    ) -> Task:
        """`number` is the module's, from 0. Without its types, an object keeps only its contributions."""
        builder = ModuleBuilder(index_map or NO_TYPES, function_types, number + 1)
        try:
            contributions = contributions_of(placement, number)
            if index_map is not None:
                builder.add_placed(placement)
        except Malformed as fault:
            raise fault.within(obj.name, _section_name(builder)) from None
        del placement  # Unmaps the object.
        yield
        self.contributions += contributions
        size = self._commit(obj, builder, contributions)
        frames, fpo = builder.frame_tables()
        self.frames += frames
        self.fpo += fpo
        if size:
            stream = self._pdb.add_module_stream(number)
            offset = stream.reserve(size)
            yield
            stream.write(offset, builder.stream())

    def finish(self, on_gap: Callable[[str], None]) -> None:
        """`on_gap` is told of what is missing and would not be in the linker's own PDB."""
        modules = self._pdb.dbi.modules
        streams = self._pdb.msf.add_small_streams("module", list(self._waiting.values()))
        for number, stream in zip(self._waiting, streams, strict=True):
            modules[number].stream = stream
        for loss, (noun, what) in _LOSSES.items():
            if counts := self._losses[loss]:
                tell = on_gap if loss == "unlocated" else self._session.warn
                tell(f"{some(list(counts))}: {counted(sum(counts.values()), noun)} {what}")
        for kind, names in self._unknown_kinds.items():
            self._session.warn(f"{some(names)}: symbols of the unknown kind {kind:#06x} are left out")

    def move_frame_programs(self, names: Mapping[bytes, int]) -> None:
        """Make the frame data refer to another PDB's string table."""
        move_frame_programs(self.frames, {offset: name for name, offset in self._pdb.names.items()}, names)

    def _commit(self, obj: InputObject, builder: ModuleBuilder, contributions: bytes) -> int:
        """The ordered step. Returns the size of the module's stream."""
        try:
            files = builder.finish(self._pdb.names, self._files)
        except Malformed as fault:
            raise fault.within(obj.name, ".debug$S") from None
        if records := builder.global_records():
            self.globals.add_globals(records)
        if any(lost := _count_losses(builder)):
            for counts, count in zip(self._losses.values(), lost, strict=True):
                if count:
                    counts[obj.name] = counts.get(obj.name, 0) + count
        if builder.unknown_kind:
            self._unknown_kinds.setdefault(builder.unknown_kind, []).append(obj.name)
        module = self._named(obj.member, obj.library)
        module.symbol_bytes, module.line_bytes = builder.sizes
        module.files = array("I", files) if files else ()
        module.contribution = contributions[:CONTRIBUTION_SIZE] or NO_CONTRIBUTION
        self._pdb.dbi.add_module(module)
        return module.symbol_bytes and module.symbol_bytes + module.line_bytes + 4

    def _named(self, name: str, library: str | None) -> Module:
        path = self._files.absolute(library or name)
        return Module(name if library else path, path)


def _section_name(builder: ModuleBuilder) -> str:
    return f".debug$S (section {builder.section})" if builder.section else ""
