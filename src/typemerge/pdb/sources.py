"""The strings of /names that a PDB refers to: source files and others. Incremental linkers only add to that table."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from typemerge._base.text import base_name, decode
from typemerge.codeview.references import C13_SIGNATURE
from typemerge.pdb import dbi, tpi
from typemerge.pdb._addresses import FRAME_DATA_SIZE, FRAME_PROGRAM
from typemerge.pdb._sources import add_names_of_records, add_names_of_subsections, file_checksums
from typemerge.pdb.container.reader import PIECE
from typemerge.pdb.reader import PdbReader

ALGORITHMS = {1: "md5", 2: "sha1", 3: "sha256", 4: "sha384", 5: "sha512"}  # By the kind of checksum.
OVERLAP = 0x10001  # The longest record, which may start at the end of a piece.


class SourceFile(NamedTuple):
    path: str
    algorithm: str  # As hashlib names it; empty if no checksum of a known kind was recorded.
    checksum: str


def source_files(pdb: PdbReader) -> list[SourceFile]:
    """Sorted by path. A file that changed between two compiles is listed with each checksum."""
    found: set[tuple[int, int, bytes]] = set()
    for module in pdb.modules():
        start = module.symbol_bytes + module.c11_bytes
        found.update(pdb.parse(module.stream, f"module {module.name}", file_checksums, start, module.c13_bytes))
    names = pdb.names_at({offset for offset, _, _ in found})
    files = set()
    for offset, kind, checksum in found:
        algorithm = ALGORITHMS.get(kind, "") if any(checksum) else ""
        files.add(SourceFile(decode(names[offset]), algorithm, checksum.hex() if algorithm else ""))
    return sorted(files)


def used_names(pdb: PdbReader, only_lines: bool, removed: Iterable[bytes]) -> set[int]:
    """The offsets that lines and frame data hold, and unless `only_lines`, those that symbols and types do.

    link.exe lists visualizers as sources of its own module. Those whose streams are `removed` do not count.
    """
    gone = {base_name(decode(stream)).lower() for stream in removed}
    offsets = set(frame_programs(pdb.read(pdb.debug_stream(dbi.SLOT_FRAME_DATA))))

    def add_records(stream: int, part: str, at: int, end: int) -> None:
        while at < min(end, pdb.msf.size(stream)):
            at += pdb.parse(
                stream, part, partial(add_names_of_records, offsets, PIECE), at, min(end - at, PIECE + OVERLAP)
            )

    for module in pdb.modules():
        part, lines = f"module {module.name}", module.symbol_bytes + module.c11_bytes
        found: set[int] = set()
        pdb.parse(module.stream, part, partial(add_names_of_subsections, found), lines, module.c13_bytes)
        if gone and module.name == "* Linker *":
            found = {at for at, path in pdb.names_at(found).items() if base_name(decode(path)).lower() not in gone}
        offsets |= found
        if not only_lines:
            add_records(module.stream, part, len(C13_SIGNATURE), module.symbol_bytes)
    for number, header in {} if only_lines else pdb.type_headers().items():
        if number == tpi.IPI_STREAM or not pdb.info.has_ipi:
            add_records(number, "types and ids", tpi.HEADER.size, pdb.msf.size(number))
        offsets.update(name for name, _ in pdb.adjusters(header))
    return offsets


def frame_programs(frame_data: memoryview) -> memoryview:
    """A view of each entry's offset in /names."""
    whole = frame_data[: len(frame_data) - len(frame_data) % FRAME_DATA_SIZE]
    return whole.cast("I")[FRAME_PROGRAM // 4 :: FRAME_DATA_SIZE // 4]
