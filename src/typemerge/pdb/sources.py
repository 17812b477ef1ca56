"""The source files that a PDB's lines refer to."""

from typing import NamedTuple

from typemerge._base.text import decode
from typemerge.pdb._sources import file_checksums
from typemerge.pdb.reader import PdbReader

ALGORITHMS = {1: "md5", 2: "sha1", 3: "sha256", 4: "sha384", 5: "sha512"}  # By the kind of checksum.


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
