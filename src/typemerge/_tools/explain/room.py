"""The streams of a PDB, and how far it is from each limit of the format."""

from typing import NamedTuple

from typemerge._base.files import InputFile
from typemerge._tools.info.contents import Stream, list_streams
from typemerge.codeview._kinds import FIRST_INDEX
from typemerge.pdb import limits
from typemerge.pdb.reader import PdbReader


class Limit(NamedTuple):
    name: str
    used: int
    limit: int
    left: int


class PdbRoom(NamedTuple):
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
    sizes, modules = pdb.msf.sizes, dbi.modules if (dbi := pdb.whole_dbi()) else []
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
