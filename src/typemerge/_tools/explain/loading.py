"""Brings the types of any inputs into memory, and says which input holds which."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from typemerge._base.files import Buffer, InputFile, StrPath
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._inputs.dependencies import Dependencies, gather
from typemerge._inputs.objects import InputObject, Scan, warn_of_missing_types
from typemerge._merge.digest_sources import DigestSources
from typemerge._merge.types import MergedInput, TypeMerge
from typemerge._tools.explain.catalog import Catalog, entry_of
from typemerge.codeview._kinds import FIRST_INDEX
from typemerge.codeview.index_map import IndexMap
from typemerge.codeview.references import ServerReference
from typemerge.ghash.hashers import AUTO
from typemerge.ghash.merger import MemoryStream
from typemerge.pdb.names import StringTable
from typemerge.pdb.reader import PdbReader


class Holder(NamedTuple):
    """An object or PDB with type records. The buffers hold a map entry for each record."""

    name: str
    own: Sequence[Buffer]
    borrowed: Buffer  # From a /Yc object. All its users have the same buffer.
    objs: Sequence[InputObject]  # The object itself, or those that use the type server.
    pdb: InputFile | None


class Loaded(NamedTuple):
    catalog: Catalog
    inputs: Sequence[MergedInput]
    pdbs: Sequence[InputFile]  # Those that were given, without the type servers that were found.
    merged: bool
    old_definitions: int = 0  # Those that were left out, as in a link.


def load(
    session: Session,
    inputs: StrPath | Iterable[StrPath],
    search_paths: StrPath | Iterable[StrPath],
    visit: Callable[[Holder], None],
    *,
    keep_lone_pdb: bool,
) -> Loaded:
    """`visit` is called for one holder at a time, in an order that does not depend on the threads.

    With `keep_lone_pdb`, a PDB that is the only input is not merged, so it keeps its indices and module numbers.
    """
    with session.phase("scan inputs"):
        scan, dependencies = gather(session, inputs, search_paths)
    if keep_lone_pdb and len(scan.pdbs) == 1 and not scan.objects:
        loaded = _read_pdb(scan.pdbs[0], visit)
    else:
        with session.phase("merge types"):
            loaded = _merge(session, scan, dependencies, visit)
    warn_of_missing_types(session.warn, scan.objects, loaded.catalog.types.count + loaded.catalog.items.count)
    return loaded


def _read_pdb(file: InputFile, visit: Callable[[Holder], None]) -> Loaded:
    pdb = PdbReader(file.path, file.view())
    ipi = pdb.ipi()
    catalog = Catalog(file.path, pdb.tpi()[1], ipi[1] if ipi else b"", pdb.strings())
    entries = [
        np.arange(entry_of(FIRST_INDEX, item), entry_of(FIRST_INDEX + records.count, item), 2, dtype=np.uint32).data
        for item, records in ((False, catalog.types), (True, catalog.items))
    ]
    visit(Holder(file.path, entries, b"", (), file))
    return Loaded(catalog, (), [file], merged=False)


def _merge(session: Session, scan: Scan, dependencies: Dependencies, visit: Callable[[Holder], None]) -> Loaded:
    def then(obj: InputObject, index_map: IndexMap | None) -> Task:
        yield
        if index_map and obj.types and not isinstance(obj.reference, ServerReference):
            visit(Holder(obj.name, [index_map.types.own], index_map.types.borrowed, [obj], None))

    tpi, ipi, names = MemoryStream(), MemoryStream(), StringTable()
    merge = TypeMerge(session, (tpi, ipi), names, DigestSources(AUTO))
    merge.merge(scan.objects, dependencies, then)
    outcome = merge.leave_out_old_definitions()
    users: dict[InputFile, list[InputObject]] = {}
    for obj, server in dependencies.server_of.items():
        users.setdefault(server.file, []).append(obj)
    for server, (types, items) in merge.server_maps.items():
        own = [types.own] if items is types else [types.own, items.own]
        visit(Holder(server.name, own, b"", users.get(server.file, ()), server.file))
    catalog = Catalog("the merged records", tpi.records(), ipi.records(), names.strings())
    return Loaded(catalog, merge.inputs, scan.pdbs, True, outcome.superseded if outcome else 0)
