"""Which inputs hold chosen records, and in what language they were written."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer, InputFile
from typemerge._inputs.units import Unit
from typemerge._jobs.explain.catalog import Array, Catalog, Lookup, entry_of
from typemerge._jobs.explain.loading import Holder
from typemerge.codeview._decode import module_language, section_language
from typemerge.codeview.index_map import FIRST_INDEX
from typemerge.pdb import dbi
from typemerge.pdb.dbi_reader import read_dbi
from typemerge.pdb.reader import PdbReader

CV_CFL_C = 0
CV_CFL_CXX = 1


def find_holders(catalog: Catalog, holders: Sequence[Holder], wanted: Array) -> Lookup:
    """From each of the `wanted` map entries to positions in `holders`."""
    mask = np.zeros(entry_of(FIRST_INDEX + max(catalog.types.count, catalog.items.count)), np.bool_)
    mask[wanted] = True

    def hits(buffer: Buffer) -> Array:
        entries = np.frombuffer(buffer, np.uint32)
        return entries[mask.take(entries)]

    shared = {id(holder.borrowed): holder.borrowed for holder in holders}
    borrowed = {key: hits(buffer) for key, buffer in shared.items()}
    found = [np.unique(np.concatenate([borrowed[id(h.borrowed)], *map(hits, h.own)])) for h in holders]
    return Lookup(np.concatenate(found), np.repeat(np.arange(len(found)), list(map(len, found))))


class Languages:
    """Reads languages only when asked, which is when a conflict has been found."""

    def __init__(self) -> None:
        self.modules = cache(_read_modules)
        self._of_unit = cache(_read_language)

    def of(self, holder: Holder) -> set[int]:
        """Which of C and C++ the holder has code in, or else what other language; none if it does not say."""
        found: Iterable[int] = map(self._of_unit, holder.units)
        if holder.pdb and not holder.units:
            found = (language for _, language in self.modules(holder.pdb))
        known = set(found) - {-1}
        return known & {CV_CFL_C, CV_CFL_CXX} or known


def _read_language(unit: Unit) -> int:
    for section in unit.symbols:
        try:
            if (language := section_language(unit.view(section))) >= 0:
                return language
        except Malformed as fault:
            raise fault.within(unit.name, section.name) from None
    return -1


def _read_modules(file: InputFile) -> list[tuple[str, int]]:
    """The name and language of each module of a PDB."""
    pdb = PdbReader(file.path, file.view())
    stream = pdb.parse(dbi.STREAM, "DBI", read_dbi)
    found = []
    for module in stream.modules if stream else ():
        part = f"module {module.name}"
        symbols = pdb.parse(module.stream, part, module.split).symbols
        name = module.name if module.library in ("", module.name) else f"{module.library}({module.name})"
        try:
            found.append((name, module_language(symbols)))
        except Malformed as fault:
            raise fault.within(file.path, part) from None
    return found
