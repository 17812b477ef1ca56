"""The passes that every link has, with or without an image."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from typemerge._base.errors import LimitError
from typemerge._base.files import InputFile, StrPath
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._base.text import some
from typemerge._inputs.dependencies import resolve_dependencies
from typemerge._inputs.paths import expand_inputs
from typemerge._inputs.servers import ServerFinder
from typemerge._inputs.objects import Scan, InputObject, scan_inputs, warn_of_missing_types
from typemerge._merge.digest_sources import DigestSources
from typemerge._link.options import LinkOptions
from typemerge._link.result import LinkResult
from typemerge._merge.types import OnMerged, TypeMerge
from typemerge._link.modules.objects import Modules
from typemerge.pdb import gsi
from typemerge.pdb._gsi import SymbolRecords
from typemerge.pdb.info import format_guid
from typemerge.pdb.tpi import TooManyTypes
from typemerge.pdb.writer import PdbWriter


class _Table(NamedTuple):
    name: str
    records: SymbolRecords
    offset: int


def scan(session: Session, inputs: StrPath | Iterable[StrPath], every_member: bool) -> Scan:
    with session.phase("scan inputs"):
        given = expand_inputs(inputs)
        found = scan_inputs(given.paths, every_member, keep_small=True)
        session.has_read([*given.response_files, *found.files])
    return found


class Link:
    def __init__(self, session: Session, options: LinkOptions, sources: DigestSources, pdb: PdbWriter) -> None:
        self.session = session
        self.pdb = pdb
        self.modules = Modules(session, pdb, options.source_path)
        self._options = options
        self._sources = sources
        self._finder = ServerFinder(options.output, options.search_paths)
        self._types = TypeMerge(session, (pdb.tpi, pdb.ipi), pdb.names, sources, options.exact)
        self._objects: list[InputObject] = []

    def attach_files(self) -> None:
        if self._options.natvis or self._options.source_links or self._options.streams:
            from typemerge._link.attachments import attach_files

            attach_files(self.session, self.pdb, self._options)

    def merge_types(
        self, objects: Sequence[InputObject], pdbs: Sequence[InputFile], pch_objects: Sequence[InputObject], then: OnMerged | None
    ) -> None:
        self._objects += objects
        with self.session.phase("find dependencies"):
            warn = self.session.warn if self._options.warn_of_missing_files else lambda message: None
            dependencies = resolve_dependencies(objects, pdbs, pch_objects, self._finder, warn)
            self.session.has_read(server.name for server in dependencies.servers)
        with self.session.phase("merge types"):
            try:
                self._types.merge(objects, dependencies, then)
            except TooManyTypes as error:
                largest = sorted(self._types.inputs, key=lambda merged: -merged.new_bytes)[:3]
                shares = [f"{merged.name} ({merged.new_bytes:,} bytes)" for merged in largest if merged.new_bytes]
                if not shares:
                    raise
                raise LimitError(f"{error}; the largest contributors are {some(shares)}") from None

    def warn_of_missing_types(self) -> None:
        warn_of_missing_types(self.session.warn, self._objects, self.pdb.tpi.count + self.pdb.ipi.count)

    def write_symbol_tables(self, publics: SymbolRecords) -> None:
        """The publics' records come first, so that their tables serve a stripped PDB too."""
        pdb = self.pdb

        def build(table: _Table) -> Task:
            pdb.symbol_records.write(table.offset, memoryview(table.records))
            hash_table = gsi.pack_hash_table(*table.records.hash_table(table.offset))
            if table.records is publics:
                pdb.publics = gsi.pack_publics(hash_table, publics.address_map())
            else:
                pdb.globals = hash_table
            yield

        tables = [
            _Table(name, records, pdb.symbol_records.reserve(len(memoryview(records))))
            for name, records in (("public symbols", publics), ("global symbols", self.modules.globals))
            if records.count
        ]
        self.session.run("symbol tables", tables, build, ("sort", "done"), pdb.symbol_records.size)

    def finish(self, guid: bytes | None = None, age: int = 1, salt: bytes = b"") -> None:
        with self.session.phase("write PDB"):
            self.pdb.finish(guid, age, salt)
        needed = self.pdb.page_size_needed()
        if self._options.page_size is None and needed not in (None, self.pdb.msf.page_size):
            self.session.warn(f"{self._options.output}: needs pages of {needed:,} bytes, which older debuggers lack")

    def result(self) -> LinkResult:
        pdb, session = self.pdb, self.session
        return LinkResult(
            output=self._options.output,
            output_bytes=pdb.msf.page_count * pdb.msf.page_size,
            page_size=pdb.msf.page_size,
            guid=format_guid(pdb.guid),
            objects=len(self._objects),
            type_servers=len(self._types.server_maps),
            tpi_records=pdb.tpi.count,
            tpi_bytes=pdb.tpi.size,
            ipi_records=pdb.ipi.count,
            ipi_bytes=pdb.ipi.size,
            hasher=self._sources.hasher.name,
            collisions=self._types.collisions,
            jobs=session.jobs,
            warnings=tuple(session.warnings),
            inputs=tuple(self._types.inputs),
            files_read=tuple(session.files_read),
            _timeline=session.timeline,
        )
