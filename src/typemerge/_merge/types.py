"""Merges the types of objects and of what they depend on. Every job that needs merged types starts here.

The order is lld's: /Yc objects, type servers, then the other objects, and within each the order of the records.
"""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from typemerge._base.errors import faults_in
from typemerge._base.files import Buffer
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._base.text import counted, some
from typemerge._inputs.dependencies import Dependencies
from typemerge._inputs.objects import InputObject
from typemerge._inputs.servers import Server
from typemerge._merge.digest_sources import DigestOrigin, DigestSources, HashSource, RecordSource
from typemerge._merge.old_definitions import Outcome, Usage, named_entries
from typemerge.codeview._ids import move_source_lines
from typemerge.codeview.index_map import NO_TYPES, IndexMap, Space
from typemerge.codeview.references import ServerReference
from typemerge.ghash.hashed import Base, read_records
from typemerge.ghash.hashers import KEY_WIDTH
from typemerge.ghash.merger import Merger, PendingRun, RecordStream
from typemerge.pdb import tpi
from typemerge.pdb.names import StringTable

# What to do with an object once its types are merged: more steps of the same task, of which the first is free. The map
# is None if the object depends on a file that is missing.
OnMerged: TypeAlias = Callable[[InputObject, IndexMap | None], Task]

_OBJECT_STEPS = ("hash", "number", "store")
_SERVER_STEPS = ("read", "name files", "hash", "number", "store")


class MergedInput(NamedTuple):
    """The figures of one object or PDB that holds type records."""

    name: str
    records: int
    bytes: int
    new_bytes: int  # Of the records that no earlier input held.
    hashes: HashSource
    reason: str  # Why its hashes were computed; empty if they were not.


class _Run(NamedTuple):
    """A run of records, with the place to name in messages."""

    pending: PendingRun
    origin: DigestOrigin
    part: str
    start: int


class TypeMerge:
    """Merges batches of inputs into one TPI and IPI, and maps each input's indices to the merged ones."""

    def __init__(
        self,
        session: Session,
        streams: tuple[RecordStream, RecordStream],
        names: StringTable,
        sources: DigestSources,
        exact: bool = False,
    ) -> None:
        """`streams` are TPI and IPI. `names` is the output's string table."""
        self.inputs: list[MergedInput] = []
        self.server_maps: dict[Server, IndexMap] = {}
        self.warned_of: set[str] = set()  # The inputs that were merged with a warning, by name.
        self._session = session
        self._streams = streams
        self._usage: Usage | None = None  # From the first type server on.
        self._names = names
        self._sources = sources
        # A digest narrower than the table's key would merge different types all the time.
        self.merger = Merger(*streams, exact=exact or sources.hasher.width < KEY_WIDTH)
        self.precompiled: dict[InputObject, tuple[IndexMap, Base]] = {}
        self._precompiled_kinds: dict[InputObject, Buffer] = {}
        self._collided: list[str] = []

    @property
    def collisions(self) -> int:
        return self.merger.collisions

    def merge(
        self,
        objects: Sequence[InputObject],
        dependencies: Dependencies,
        on_merged: OnMerged | None = None,
        later_steps: Sequence[str] = ("commit", "finish"),
    ) -> None:
        """Merge these objects after those of earlier calls. `later_steps` name those that `on_merged` adds."""
        run = self._session.run
        pch_objects = [obj for obj in dependencies.precompiled if obj not in self.precompiled]
        servers = [server for server in dependencies.servers if server not in self.server_maps]
        if servers and not self._usage:
            self._usage = Usage(self._streams)
            self._usage.add_all_so_far()
        files = [path for obj in (*pch_objects, *objects) for path in (obj.file.path, obj.library) if path]
        self._sources.begin(files + [server.name for server in servers])
        run("precompiled types", pch_objects, self._merge_pch_object, _OBJECT_STEPS, _size_of(pch_objects))
        run("type servers", servers, self._merge_server, _SERVER_STEPS, sum(server.file.size for server in servers))
        task = partial(self._merge_object, dependencies, on_merged)
        run("objects", objects, task, (*_OBJECT_STEPS, *later_steps), _size_of(objects))
        self._sources.finish(self._session.warn)
        if self._collided:
            self._session.warn(
                f"{some(self._collided)}: {counted(self.collisions, 'hash collision')}, where a record has the digest"
                " of a different one; comparing the records kept them apart"
            )
            self._collided.clear()

    def leave_out_old_definitions(self) -> Outcome | None:
        """Call this after the last batch. None if no symbol names a type server's record, so that none can be old."""
        if not (self._usage and self._usage.named_servers):
            return None
        with self._session.phase("old definitions"):
            for index_map, _ in self.precompiled.values():  # A /Yc object in a library need not be among the objects.
                self._usage.add_shared(None, index_map.types.own)
            for server, index_map in self.server_maps.items():
                for space in index_map:
                    self._usage.add_shared(server, space.own)
            return self._usage.leave_out_old()

    @staticmethod
    def used_entries(obj: InputObject, index_map: IndexMap) -> Buffer:
        """An object uses all its own records, but of a type server's only those that its symbols name."""
        return named_entries(obj, index_map) if isinstance(obj.reference, ServerReference) else index_map.types.own

    def _merge_pch_object(self, obj: InputObject) -> Task:
        run = self._look_up_object(obj, None)
        self._precompiled_kinds[obj] = run.pending.types.source.kinds()
        yield
        self._number(obj.name, [run])
        yield
        types = run.pending.types
        self.merger.store(run.pending)
        own = Space(b"", types.entries())
        self.precompiled[obj] = IndexMap(own, own), types.as_base(types.source.end_precomp)

    def _merge_server(self, server: Server) -> Task:
        from typemerge.pdb.reader import PdbReader

        pdb = PdbReader(server.name, server.file.view())
        types, items, strings = pdb.tpi()[1], pdb.ipi(), pdb.strings()
        yield
        with faults_in(server.name, "IPI" if items else "TPI", tpi.HEADER.size):
            move_source_lines(items[1] if items else types, strings, self._names.add)
        yield
        runs = [self._look_up(RecordSource(server.name), "TPI", tpi.HEADER.size, types, None)]
        if items:
            base = runs[0].pending.types.as_base(runs[0].pending.types.source.count)
            runs.append(self._look_up(RecordSource(server.name), "IPI", tpi.HEADER.size, items[1], base))
        yield
        self._number(server.name, runs)
        yield
        for run in runs:
            self.merger.store(run.pending)
        spaces = [Space(b"", run.pending.types.entries()) for run in runs]
        self.server_maps[server] = IndexMap(spaces[0], spaces[-1])

    def _merge_object(self, dependencies: Dependencies, on_merged: OnMerged | None, obj: InputObject) -> Task:
        with obj.kept_mapped():
            index_map = yield from self._merge_own_types(dependencies, obj)
            if on_merged:
                yield from on_merged(obj, index_map)

    def _merge_own_types(self, dependencies: Dependencies, obj: InputObject) -> Generator[None, None, IndexMap | None]:
        run, server, rank = None, dependencies.server_of.get(obj), 0
        index_map: IndexMap | None = NO_TYPES
        if obj in self.precompiled:
            index_map = self.precompiled[obj][0]
        elif isinstance(obj.reference, ServerReference):
            index_map = self.server_maps[server] if server else None
        elif obj.reference:
            pch_object = dependencies.pch_object_of.get(obj)
            index_map, run = None, self._look_up_object(obj, pch_object) if pch_object else None
        elif obj.types:
            run = self._look_up_object(obj, None)
        yield
        for note in obj.notes:
            self._session.warn(f"{obj.name}: {note}")
        if run:
            self._number(obj.name, [run])
        if self._usage:
            rank = self._usage.next_rank()
        yield
        if run:
            self.merger.store(run.pending)
            own = Space(run.pending.types.source.borrowed, run.pending.types.entries())
            index_map = IndexMap(own, own)
        if self._usage and index_map:
            self._usage.add_object(server, self.used_entries(obj, index_map), rank)
        return index_map

    def _look_up_object(self, obj: InputObject, pch_object: InputObject | None) -> _Run:
        assert obj.types is not None
        data, debug_h = obj.type_views()
        base = (self.precompiled[pch_object][1], self._precompiled_kinds[pch_object]) if pch_object else (None, b"")
        return self._look_up(RecordSource(obj.file.path, obj, debug_h), obj.types.name, obj.records_start, data, *base)

    def _look_up(
        self, record_source: RecordSource, part: str, start: int, data: Buffer, base: Base | None, kinds: Buffer = b""
    ) -> _Run:
        """`kinds` are those of the base's records, if strings can be among them."""
        with faults_in(record_source.obj.name if record_source.obj else record_source.path, part, start):
            records = read_records(data, base, part == "IPI", self._sources.likely_hasher(record_source))
            run = _Run(*self._sources.look_up(self.merger, records, base, record_source), part, start)
            records.check_strings(kinds)
            return run

    def _number(self, name: str, runs: Sequence[_Run]) -> None:
        collisions, warnings = self.collisions, len(self._session.warnings)
        for fault in dict.fromkeys(runs[0].origin.damaged + runs[-1].origin.damaged):
            self._session.warn(f"{name}: {fault}, so it is ignored")
        try:
            for pending, _, part, start in runs:
                if pending.types.source.names_pdb_strings and part.startswith(".debug$"):
                    self._session.warn(f"{name}: {part}: LF_UDT_MOD_SRC_LINE belongs in a PDB; its file names are lost")
                for offset, loss in pending.types.losses():
                    self._session.warn(f"{name}: {part}+{start + offset:#x}: {loss}")
                self.merger.number(pending)
                # Complete a TPI's map now: its IPI is numbered next, and names types through it.
                pending.types.entries()
        finally:  # An input that passes a limit must be named among the largest.
            self.inputs.append(_figures(name, runs))
        if len(self._session.warnings) > warnings:
            self.warned_of.add(name)
        if self.collisions > collisions:
            self._collided.append(name)


def _figures(name: str, runs: Sequence[_Run]) -> MergedInput:
    records = size = new_bytes = 0
    origin = runs[0].origin
    for pending, run_origin, _, _ in runs:
        source = pending.types.source
        records, size, new_bytes = records + source.count, size + len(source.data), new_bytes + pending.new_bytes
        origin = run_origin if run_origin.source == "computed" else origin
    return MergedInput(name, records, size, new_bytes, origin.source, origin.reason)


def _size_of(objs: Sequence[InputObject]) -> int:
    return sum(obj.records_size + sum(section.size for section in obj.symbols) for obj in objs)
