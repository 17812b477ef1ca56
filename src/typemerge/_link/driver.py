"""A link with an image and its map: the whole PDB, with symbols, lines and addresses."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Protocol

from xxhash import xxh3_128_digest

from typemerge._base.errors import InputError
from typemerge._base.files import StrPath, file_identity, replacing
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._inputs.objects import Scan, InputObject
from typemerge._merge.digest_sources import DigestSources
from typemerge._link.options import LinkOptions
from typemerge._link.context import Link, scan
from typemerge._placement.program import Program, distinct
from typemerge.codeview._ids import function_types
from typemerge.codeview.index_map import IndexMap
from typemerge.codeview.references import PrecompReference
from typemerge.coff.image import SECTION_HEADER, DebugRecord, Image, ImageSection, read_image
from typemerge.coff.stamp import Stamp, plan_stamp, write_stamped
from typemerge.pdb import dbi, linker_module
from typemerge.pdb._addresses import FPO_SIZE, FRAME_DATA_SIZE, sort_contributions, sort_frames
from typemerge.pdb._gsi import SymbolRecords
from typemerge.pdb.writer import PdbWriter, writing_pdb


class RunningLinker(Protocol):
    """A linker that is still writing the image and the map."""

    def wait(self) -> None: ...

    def inputs(self, libraries: Collection[str]) -> list[str]:
        """The files that it read. `libraries` are the base names of those that the map shows."""

    def lazy_objects(self) -> list[str]:
        """The loose objects that it takes only if it needs them."""


def link_image(
    session: Session,
    options: LinkOptions,
    inputs: StrPath | Iterable[StrPath],
    sources: DigestSources,
    linker: RunningLinker | None = None,
) -> Link:
    """Loose objects are merged before archive members, so that they can be merged while a linker still runs."""
    found = scan(session, inputs, every_member=False) if inputs or not linker else Scan()
    # The image is renamed last, when nothing maps it any more.
    with ExitStack() as stamping, writing_pdb(options.output, options.page_size) as pdb:
        link = _ImageLink(session, options, sources, pdb)
        link.attach_files()
        if linker:
            link.merge_ahead(found)
            with session.phase("wait for linker"):
                linker.wait()
        image, stamp = link.open_image(reserved=linker is not None)
        sections = stamp.sections if stamp else image.sections
        publics = link.add_modules(image, found, linker)
        link.describe_image(pdb, image, sections)
        link.write_symbol_tables(publics)
        # A linker that writes no PDB derives its GUID from the image alone, which a moved line does not change.
        record = None if linker else image.record
        age = record.age if record else 1
        link.finish(record.guid if record else None, age, b"" if record else xxh3_128_digest(image.file.view()))
        if options.stripped:
            link.write_stripped(options.stripped, image, sections, publics, age)
        if stamp and image.record != DebugRecord(pdb.guid, age, _recorded_path(options)):
            with session.phase("stamp image"):
                file = stamping.enter_context(replacing(image.name, like=os.stat(image.name)))
                write_stamped(stamp, pdb.guid, age, file)
    return link


def _refuse_gap(message: str) -> None:
    """With the linker at hand, its own PDB is better than one with something missing."""
    raise InputError(message)


def _recorded_path(options: LinkOptions) -> str:
    return options.pdb_alt_path or os.path.abspath(options.output)


class _ImageLink(Link):
    def __init__(self, session: Session, options: LinkOptions, sources: DigestSources, pdb: PdbWriter) -> None:
        super().__init__(session, options, sources, pdb)
        self._index_maps: dict[InputObject, IndexMap | None] = {}

    def merge_ahead(self, found: Scan) -> None:
        """Merge the loose objects, unless one of them needs a /Yc object that only a library can hold."""
        loose = [obj for obj in distinct(found.objects) if not obj.library]
        offered = {obj.precompiled for obj in loose}
        if all(u.reference[:2] in offered for u in loose if isinstance(u.reference, PrecompReference)):
            self._merge(loose, found)

    def open_image(self, reserved: bool) -> tuple[Image, Stamp | None]:
        options = self._options
        assert options.image and options.map
        with self.session.phase("read image"):
            self.session.has_read([options.image, options.map])
            image = read_image(options.image)
            if options.stamp:
                return image, plan_stamp(image, _recorded_path(options), reserved)
        if image.record is None or not image.record.path:
            raise InputError(f"{image.name}: no debug record names a PDB; pass --stamp to give the image one")
        return image, None

    def add_modules(self, image: Image, found: Scan, linker: RunningLinker | None) -> SymbolRecords:
        """Merge the types and symbols of the objects that are in the image, and return its public symbols."""
        assert self._options.map
        program = Program(self.session, image, self._options.map)
        on_gap = _refuse_gap if linker else self.session.warn
        if linker:
            self._scan_more(found, linker.inputs(program.libraries()))
        with self.session.phase("choose objects"):
            chosen = program.choose(found, on_gap, linker.lazy_objects() if linker else ())
            objs = sorted(chosen, key=lambda obj: bool(obj.library))
            dbi.check_module_count(len(objs) + len(found.pdbs) + 1)
        self._merge([obj for obj in objs if not obj.library], found)
        self._merge(objs, found)
        if not linker:  # Linkers say nothing of objects without CodeView, and every MinGW link has some.
            self.warn_of_missing_types()
        numbers = {obj: number for number, obj in enumerate(objs)}
        task = partial(self._add_module, program, numbers, function_types(self.pdb.ipi.records()))
        self.session.run("merge symbols", objs, task, ("build", "commit", "write"), sum(obj.size for obj in objs))
        for file in found.pdbs:
            self.modules.add_empty(file.path)
        self.modules.finish(on_gap)
        return program.publics

    def describe_image(self, pdb: PdbWriter, image: Image, sections: Sequence[ImageSection]) -> None:
        with self.session.phase("address tables"):
            pdb.dbi.machine = image.machine
            pdb.dbi.sections = [(section.flags, section.virtual_size) for section in sections]
            pdb.dbi.contributions = self.pdb.dbi.contributions or sort_contributions(self.modules.contributions)
            pdb.add_debug_stream(dbi.SLOT_SECTION_HEADERS, b"".join(SECTION_HEADER.pack(*s) for s in sections))
            for slot, entries, size in (
                (dbi.SLOT_FPO, self.modules.fpo, FPO_SIZE),
                (dbi.SLOT_FRAME_DATA, self.modules.frames, FRAME_DATA_SIZE),
            ):
                if entries:
                    pdb.add_debug_stream(slot, sort_frames(entries, size))
            symbols = linker_module.linker_symbols(image.machine, sections, image.section_alignment)
            pdb.dbi.add_module(dbi.Module(linker_module.NAME, ""))
            pdb.dbi.modules[-1].symbol_bytes = len(symbols)
            pdb.add_module_stream(len(pdb.dbi.modules) - 1).append(symbols + bytes(4))

    def write_stripped(
        self, path: str, image: Image, sections: Sequence[ImageSection], publics: SymbolRecords, age: int
    ) -> None:
        """What a stack trace needs and no more: publics, frame data, and which object each address came from."""
        with self.session.phase("write stripped PDB"), writing_pdb(path, self._options.page_size) as pdb:
            pdb.dbi.flags = dbi.FLAG_STRIPPED
            for module in self.pdb.dbi.modules[:-1]:
                pdb.dbi.add_module(dbi.Module(module.name, module.library, module.contribution))
            self.modules.move_frame_programs(pdb.names)
            self.describe_image(pdb, image, sections)
            pdb.symbol_records.append(memoryview(publics))
            pdb.publics = self.pdb.publics
            pdb.finish(self.pdb.guid, age)

    def _scan_more(self, found: Scan, paths: Iterable[str]) -> None:
        known = set(map(file_identity, found.files))
        if new := [path for path in paths if file_identity(path) not in known]:
            more = scan(self.session, new, every_member=False)
            found.objects += more.objects
            found.unusable += more.unusable
            found.imports += more.imports

    def _merge(self, objs: Sequence[InputObject], found: Scan) -> None:
        def keep_map(obj: InputObject, index_map: IndexMap | None) -> Task:
            self._index_maps[obj] = index_map
            yield from ()

        objs = [obj for obj in objs if obj not in self._index_maps]
        if objs or found.pdbs:
            self.merge_types(objs, found.pdbs, found.objects, keep_map)

    def _add_module(self, program: Program, numbers: dict[InputObject, int], types: bytes, obj: InputObject) -> Task:
        yield from self.modules.add_placed(obj, numbers[obj], program.place(obj), self._index_maps.pop(obj), types)
