"""`typemerge stats`: where the bytes of the types go, before and after merging."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from typing import NamedTuple

from typemerge._base.errors import UsageError
from typemerge._base.files import InputFile, StrPath
from typemerge._base.results import JobResult
from typemerge._base.session import Session
from typemerge._merge.types import MergedInput
from typemerge._tools.explain.breakdown import Breakdown, Row, Table, Tally
from typemerge._tools.explain.loading import load
from typemerge._tools.info.contents import Stream, list_streams
from typemerge.codeview._kinds import FIRST_INDEX
from typemerge.pdb import limits
from typemerge.pdb.reader import PdbReader

GROUPINGS = ("kind", "name", "template", "header", "object", "stream")
DEFAULT_TOP = 10


class Limit(NamedTuple):
    name: str
    used: int
    limit: int
    left: int


class PdbRoom(NamedTuple):
    """The streams of a PDB, and how far it is from each limit of the format."""

    path: str
    bytes: int
    page_size: int
    module_bytes: int  # Of all modules' streams together, which hold their symbols and lines.
    streams: tuple[Stream, ...]  # The largest first.
    total_streams: int  # Before `top` cut them short.
    limits: tuple[Limit, ...]


def _limit(name: str, used: int, limit: int) -> Limit:
    return Limit(name, used, limit, limit - used)


def measure(file: InputFile, top: int | None) -> PdbRoom:
    pdb = PdbReader(file.path, file.view())
    sizes, modules = pdb.msf.sizes, pdb.modules()
    counts = [
        _limit(f"{name} records", found[0].end_index - FIRST_INDEX, limits.LAST_INDEX + 1 - FIRST_INDEX)
        for name, found in (("TPI", pdb.tpi()), ("IPI", pdb.ipi()))
        if found
    ]
    streams = sorted(list_streams(pdb), key=lambda stream: -stream.bytes)
    return PdbRoom(
        path=file.path,
        bytes=file.size,
        page_size=pdb.msf.page_size,
        module_bytes=sum(sizes[module.stream] for module in modules if module.stream < len(sizes)),
        streams=tuple(streams[:top]),
        total_streams=len(streams),
        limits=(
            _limit("bytes at this page size", pdb.msf.page_count * pdb.msf.page_size, limits.PAGES * pdb.msf.page_size),
            _limit("bytes in one stream", max(sizes), limits.STREAM_BYTES),
            _limit("streams", len(sizes), limits.STREAMS),
            _limit("modules", len(modules), limits.MODULES),
            _limit("files in one module", max((m.file_count for m in modules), default=0), limits.FILES_PER_MODULE),
            *counts,
        ),
    )


class StatsResult(JobResult):
    input_records: int
    input_bytes: int
    merged_records: int
    merged_bytes: int
    tables: dict[str, Table] = field(repr=False)  # By grouping.
    pdbs: tuple[PdbRoom, ...] = field(repr=False)  # The grouping by stream.

    _IN_JSON = ("input_records", "input_bytes", "merged_records", "merged_bytes", "tables", "pdbs", "warnings")


def stats(
    inputs: StrPath | Iterable[StrPath],
    *,
    by: str | Iterable[str] = (),
    top: int | None = DEFAULT_TOP,
    search_paths: StrPath | Iterable[StrPath] = (),
    strict: bool = False,
    jobs: int | None = None,
    on_warning: Callable[[str], None] | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> StatsResult:
    """Say where the bytes of the types in `inputs` go.

    Args:
        inputs: Objects, libraries and PDBs, with wildcards and `@file` as on the command line.
        by: The groupings to make, of "kind", "name", "template", "header", "object" and "stream"; by default all.
        top: The rows to keep in each; 0 or None keeps all.
        search_paths, strict, jobs, on_warning, on_progress: As for `link`.
    """
    asked = [by] if isinstance(by, str) else list(by)
    if unknown := [name for name in asked if name not in GROUPINGS]:
        raise UsageError(f"cannot group by '{unknown[0]}'; choose from {', '.join(GROUPINGS)}")
    if top is not None and top < 0:
        raise UsageError(f"the number of rows cannot be {top}")
    groupings, top = dict.fromkeys(asked or GROUPINGS), top or None
    session = Session(jobs, strict, on_warning, on_progress)
    tally = Tally()
    loaded = load(session, inputs, search_paths, tally.add, keep_lone_pdb=False)
    if "stream" in asked and not loaded.pdbs:
        raise UsageError("only a PDB has streams, and no input is one")
    catalog = loaded.catalog
    breakdown = Breakdown(catalog, tally.copies(catalog), top)
    makers: dict[str, Callable[[], Table]] = {
        "kind": breakdown.by_kind,
        "name": breakdown.by_name,
        "template": breakdown.by_template,
        "header": breakdown.by_header,
        "object": lambda: _by_object(loaded.inputs, top),
    }
    return StatsResult(
        input_records=sum(merged.records for merged in loaded.inputs),
        input_bytes=sum(merged.bytes for merged in loaded.inputs),
        merged_records=catalog.types.count + catalog.items.count,
        merged_bytes=len(catalog.types.data) + len(catalog.items.data),
        tables={name: makers[name]() for name in groupings if name in makers},
        pdbs=tuple(measure(file, top) for file in loaded.pdbs if "stream" in groupings),
        **session.outcome(),
    )


def _by_object(inputs: Sequence[MergedInput], top: int | None) -> Table:
    """A merged record counts for the first input that holds it."""
    ranked = sorted(inputs, key=lambda merged: (-merged.new_bytes, -merged.bytes))[:top]
    return Table(tuple(Row(m.name, m.records, m.bytes, None, m.new_bytes) for m in ranked), len(inputs))
