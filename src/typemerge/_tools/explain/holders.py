"""Which inputs hold chosen records, and in what language they were written."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from typemerge._base.errors import faults_in
from typemerge._base.files import Buffer, InputFile
from typemerge._inputs.objects import InputObject
from typemerge._merge.old_definitions import named_entries
from typemerge._tools.explain._decode import language_in
from typemerge._tools.explain.catalog import Array, Catalog, Lookup, SourceLine, entry_of
from typemerge._tools.explain.loading import Holder
from typemerge._tools.verify._symbols import find_subsections
from typemerge.codeview._kinds import Subsection
from typemerge.codeview.index_map import IndexMap, Space
from typemerge.codeview.references import C13_SIGNATURE
from typemerge.pdb.reader import PdbReader


def find_holders(catalog: Catalog, holders: Sequence[Holder], wanted: Array) -> Lookup:
    """From each of the `wanted` map entries to positions in `holders`."""
    mask = np.zeros(catalog.entry_limit, np.bool_)
    mask[wanted] = True

    def hits(buffer: Buffer) -> Array:
        entries = np.frombuffer(buffer, np.uint32)
        return entries[mask.take(entries)]

    shared = {id(holder.borrowed): holder.borrowed for holder in holders}
    borrowed = {key: hits(buffer) for key, buffer in shared.items()}
    found = [np.unique(np.concatenate([borrowed[id(h.borrowed)], *map(hits, h.own)])) for h in holders]
    return Lookup(np.concatenate(found), np.repeat(np.arange(len(found)), list(map(len, found))))


class Definers:
    """Traces definitions to objects. Symbols are read only when asked, which is when a conflict has been found."""

    def __init__(self, holders: Sequence[Holder], definitions: Array, merged: bool) -> None:
        self._holders = holders
        self._definitions = definitions
        self._merged = merged
        self._modules = cache(_read_modules)
        self._language = cache(_read_language)
        self._users = cache(self._find_users)

    def of(self, position: int, definition: int, lines: Sequence[SourceLine]) -> list[tuple[str, set[int]]]:
        """As near as can be told: the objects behind a definition in a holder, or else the holder itself.

        Each has its name, and the languages that it has code in.
        """
        holder = self._holders[position]
        if holder.pdb and (users := self._users(position).get(definition)):
            return [(obj.name, {self._language(obj)}) for obj in users]
        if holder.objs or not holder.pdb:
            return [(holder.name, set(map(self._language, holder.objs)))]
        modules = self._modules(holder.pdb)
        # Microsoft's linker notes which module first had each definition. Merging does not keep the numbers.
        named = [modules[line.module - 1] for line in lines if not self._merged and 0 < line.module <= len(modules)]
        return [(name, {language}) for name, language in named] or [(holder.name, {each for _, each in modules})]

    def _find_users(self, position: int) -> dict[int, list[InputObject]]:
        """A type server pools the types of its objects, but their symbols still say who uses which."""
        holder = self._holders[position]
        definitions = entry_of(self._definitions)
        users: dict[int, list[InputObject]] = {}
        for obj in holder.objs:
            for entry in np.intersect1d(definitions, read_named_entries(holder, obj)).tolist():
                users.setdefault(entry // 2, []).append(obj)
        return users


def read_named_entries(server: Holder, obj: InputObject) -> Array:
    index_map = IndexMap(Space(b"", server.own[0]), Space(b"", server.own[-1]))
    return np.frombuffer(named_entries(obj, index_map), np.uint32)


def _read_language(obj: InputObject) -> int:
    for section in obj.symbols:
        if (data := obj.view(section))[: len(C13_SIGNATURE)] == C13_SIGNATURE:
            with faults_in(obj.name, section.name):
                for start, end in find_subsections(data, len(C13_SIGNATURE), Subsection.DEBUG_S_SYMBOLS):
                    if (language := language_in(data[:end], start)) >= 0:
                        return language
    return -1


def _read_modules(file: InputFile) -> list[tuple[str, int]]:
    """The name and language of each module of a PDB."""
    pdb = PdbReader(file.path, file.view())
    found = []
    for module in pdb.modules():
        part = f"module {module.name}"
        symbols = pdb.parse(module.stream, part, module.split).symbols
        name = module.name if module.library in ("", module.name) else f"{module.library}({module.name})"
        with faults_in(file.path, part):
            found.append((name, language_in(symbols, len(C13_SIGNATURE))))
    return found
