"""`typemerge dump`: single records, and classes as layouts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from typemerge._base.errors import InputError, UsageError
from typemerge._base.files import StrPath
from typemerge._base.results import JobResult, plain
from typemerge._base.session import Session
from typemerge._base.text import decode, some
from typemerge._tools.explain import _decode
from typemerge._tools.explain.catalog import Array, Catalog, Source, entry_of, kind_name
from typemerge._tools.explain.layout import Field, lay_out
from typemerge._tools.explain.loading import Holder, load
from typemerge._tools.explain.names import matcher
from typemerge._tools.explain.records import Other, Tag, kind_of
from typemerge._tools.explain.superseded import without_old_definitions
from typemerge._tools.explain.view import View
from typemerge.codeview._kinds import FIRST_INDEX, FORWARD_REFERENCE, Leaf


class Record(NamedTuple):
    type_index: int
    kind: str
    data: bytes  # The whole record; nothing for a built-in type.
    text: str  # The type as C spells it, or an id's name.
    references: tuple[int, ...] = ()
    size: int | None = None  # Of a value of the type.
    unique_name: str = ""
    sources: tuple[Source, ...] = ()
    fields: tuple[Field, ...] | None = None  # Of the definition of a class or union.
    enumerators: dict[str, int] | None = None  # Of the definition of an enum.
    members: tuple[str, ...] = ()  # Of a field list, each with its kind.


class DumpResult(JobResult):
    """Iterating over it gives the records, each decoded when its turn comes."""

    indices: Sequence[int] = field(repr=False)
    ids: bool
    _describe: Callable[[int], Record] = field(repr=False)

    def __iter__(self) -> Iterator[Record]:
        return map(self._describe, self.indices)

    def __len__(self) -> int:
        return len(self.indices)

    def as_json(self) -> dict[str, Any]:
        records = {"stream": "IPI" if self.ids else "TPI", "records": list(map(plain, self))}
        return super().as_json() | records | {"warnings": list(self.warnings)}


def dump(
    inputs: StrPath | Iterable[StrPath],
    *,
    indices: int | Iterable[int] = (),
    names: str | Iterable[str] = (),
    ids: bool = False,
    search_paths: StrPath | Iterable[StrPath] = (),
    strict: bool = False,
    jobs: int | None = None,
    on_warning: Callable[[str], None] | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> DumpResult:
    """Select records of `inputs`, or with no `indices` or `names` all.

    Args:
        inputs: Objects, libraries and PDBs, with wildcards and `@file` as on the command line.
        indices: Select the records with these indices.
        names: Select the types with such names, in which * and ? are wild.
        ids: Read the ids (IPI) and not the types.
        search_paths, strict, jobs, on_warning, on_progress: As for `link`.

    A PDB that is the only input keeps its indices. Other inputs have those that `link` would give them.
    """
    patterns = [names] if isinstance(names, str) else list(names)
    session = Session(jobs, strict, on_warning, on_progress)
    holders: list[Holder] = []
    catalog = load(session, inputs, search_paths, holders.append, keep_lone_pdb=True).catalog
    old = without_old_definitions(catalog, holders)[1]
    chosen = []
    for index in [indices] if isinstance(indices, int) else indices:
        if index < 0:
            raise UsageError(f"an index cannot be {index}")
        if ids or index >= FIRST_INDEX:
            catalog.record(index, ids)  # Fails now, and not half way through the output.
        chosen.append(index)
    everything = range(FIRST_INDEX, FIRST_INDEX + (catalog.items if ids else catalog.types).count)
    if patterns:
        matches = matcher(patterns)
        named = [i for i in everything if matches(catalog.item_name(i))] if ids else _find_tags(catalog, matches, old)
        if not named:
            quoted = some([f"'{pattern}'" for pattern in patterns])
            raise InputError(f"no {'id' if ids else 'type'} is named {quoted}; a pattern must match the whole name")
        chosen += named
    describer = _Describer(catalog, holders, old)
    return DumpResult(
        indices=list(dict.fromkeys(chosen)) or everything,
        ids=ids,
        **session.outcome(),
        _describe=describer.item if ids else describer.type,
    )


def _find_tags(catalog: Catalog, matches: Callable[[str], object], old: set[int]) -> list[int]:
    """Definitions that are in use, and forward references to what has none."""
    tags = map(_decode.tag_parts, map(catalog.types.record, (catalog.tag_indices - FIRST_INDEX).tolist()))
    rows = np.flatnonzero([bool(parts and matches(decode(parts[2]))) for parts in tags])
    undefined = ~np.isin(catalog.keys[rows], catalog.keys[catalog.defined])
    found: list[int] = catalog.tag_indices[rows[catalog.defined[rows] | undefined]].tolist()
    return [index for index in found if index not in old]


class _Describer:
    def __init__(self, catalog: Catalog, holders: Sequence[Holder], old: set[int]) -> None:
        self._catalog = catalog
        self._old = old
        self._holders = holders

    @cached_property
    def _maps(self) -> list[tuple[int, Array]]:
        """Each holder's highest type and its map, sorted so that the one that brought a record in comes early."""
        maps = (np.frombuffer(holder.own[0], np.uint32) for holder in self._holders)
        return sorted(((int(entries[entries % 2 == 0].max(initial=0)), entries) for entries in maps), key=itemgetter(0))

    def _view(self, index: int) -> View:
        """Of several definitions, a type means the one in its own object. In a PDB the nearest is the best guess."""

        def choose(candidates: list[int]) -> int:
            if index in self._old:
                return self._as_it_was(index, candidates)
            candidates = [other for other in candidates if other not in self._old] or candidates
            if len(self._holders) > 1:
                entry = entry_of(index)
                own = next((entries for highest, entries in self._maps if highest >= entry and entry in entries), ())
                candidates = [other for other in candidates if entry_of(other) in own] or candidates
            return min(candidates, key=lambda candidate: abs(candidate - index))

        return View(self._catalog, choose)

    def _as_it_was(self, index: int, candidates: list[int]) -> int:
        """cl.exe writes the types of members after their class, unless the server has them already."""
        catalog = self._catalog
        successor = min((other for other in catalog.versions(index) if other > index), default=max(candidates) + 1)
        with_it = (other for other in candidates if index < other < successor)
        return min(with_it, default=max((other for other in candidates if other < index), default=min(candidates)))

    def type(self, index: int) -> Record:
        catalog, view = self._catalog, self._view(index)
        if index < FIRST_INDEX:
            return Record(index, "built-in", b"", view.spell(index), size=view.size(index))
        record = self._bare(index, False)
        found = catalog.type(index)
        if isinstance(found, Other):
            if found.kind == Leaf.LF_FIELDLIST:
                return record._replace(members=tuple(self._members(index, view)))
            return record._replace(text=f"({view.parameters(index)})") if found.kind == Leaf.LF_ARGLIST else record
        if not isinstance(found, Tag):
            return record._replace(text=view.spell(index), size=view.size(index))
        record = record._replace(text=f"{found.keyword} {found.name}", unique_name=found.unique_name)
        if found.properties & FORWARD_REFERENCE:
            return record
        sources = tuple(dict.fromkeys(line.source for line in catalog.source_lines(index)))
        record = record._replace(size=view.size(index), sources=sources)
        if found.keyword == "enum":
            text = f"{record.text} : {view.spell(found.underlying)}"
            return record._replace(text=text, enumerators=view.enumerators(found))
        return record._replace(fields=tuple(lay_out(view, found)))

    def _members(self, index: int, view: View) -> Iterator[str]:
        for member in self._catalog.members(index):
            if member.kind == Leaf.LF_ENUMERATE:
                text = f"{member.name} = {member.value}"
            elif member.kind == Leaf.LF_METHOD:
                text = f"{member.name}, overloads in {member.type:#06x}"
            else:
                placed = member.kind in (Leaf.LF_MEMBER, Leaf.LF_BCLASS)
                text = view.spell(member.type, member.name) + (f" at offset {member.value}" if placed else "")
            yield f"{kind_name(member.kind)} {text}"

    def item(self, index: int) -> Record:
        catalog = self._catalog
        record = self._bare(index, True)
        match kind_of(record.data):
            case Leaf.LF_STRING_ID:
                return record._replace(text=catalog.string(index))
            case Leaf.LF_FUNC_ID | Leaf.LF_MFUNC_ID:
                of = record.references[-1]
                return record._replace(text=self._view(of).spell(of, catalog.item_name(index)))
            case Leaf.LF_UDT_SRC_LINE | Leaf.LF_UDT_MOD_SRC_LINE:
                of = record.references[0]
                sources = tuple(line.source for line in catalog.source_lines(of) if line.item == index)
                return record._replace(text=self._view(of).spell(of), sources=sources)
        return record

    def _bare(self, index: int, item: bool) -> Record:
        with self._catalog.reading(index, item) as data:
            references = tuple(other for other, _ in _decode.references(data))
        return Record(index, kind_name(kind_of(data)), data, "", references)
