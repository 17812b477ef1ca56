"""Which strings of /names a PDB refers to. Incremental linkers only ever add to that table."""

from collections.abc import Iterable
from functools import partial

from typemerge._base.text import base_name, decode
from typemerge.codeview.references import C13_SIGNATURE
from typemerge.pdb import dbi, tpi
from typemerge.pdb._addresses import FRAME_DATA_SIZE, FRAME_PROGRAM
from typemerge.pdb._sources import add_names_of_records, add_names_of_subsections
from typemerge.pdb.container.msf import NO_STREAM
from typemerge.pdb.container.reader import PIECE
from typemerge.pdb.reader import PdbReader

OVERLAP = 0x10001  # The longest record, which may start at the end of a piece.


def used_names(pdb: PdbReader, only_lines: bool, removed: Iterable[bytes]) -> set[int]:
    """The offsets that lines and frame data hold, and unless `only_lines`, those that symbols and types do.

    link.exe lists visualizers as sources of its own module. Those whose streams are `removed` do not count.
    """
    gone = {base_name(decode(stream)).lower() for stream in removed}
    offsets = set(frame_programs(pdb.read(pdb.debug_streams().get(dbi.SLOT_FRAME_DATA, NO_STREAM))))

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
