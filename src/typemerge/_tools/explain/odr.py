"""`typemerge odr`: finds types that have one name and different layouts.

numpy narrows all definitions down to the *suspects*: those with one key and different fingerprints. Python compares
only these, and sorts them into *sides* that agree.

A class names an unnamed member's type through a forward reference, so its record can be the same in two objects while
the member differs. What is compared is therefore a *variant*: a definition with the unnamed types that came with it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from xxhash import xxh64_intdigest

from typemerge._base.files import StrPath
from typemerge._base.results import JobResult
from typemerge._base.session import Session
from typemerge._base.text import encode
from typemerge._tools.explain.catalog import Array, Lookup, Source, SourceLine, entry_of
from typemerge._tools.explain.compare import LayoutComparison, MemberDifference, outline
from typemerge._tools.explain.holders import Definers, find_holders
from typemerge._tools.explain.loading import Holder, Loaded, load
from typemerge._tools.explain.names import enclosing_name, is_private, matcher
from typemerge._tools.explain.superseded import without_old_definitions
from typemerge._tools.explain.view import View
from typemerge.codeview._kinds import SCOPED, Leaf

# Agreement has to be tested pair by pair. Each variant is compared with at most this many sides of the same outline,
# and with this many layouts on each, so that thousands of layouts of one name take linear time.
_MOST_COMPARED = 8
_CV_CFL_C, _CV_CFL_CXX, _NO_LANGUAGE = 0, 1, -1
_MEMBERS_IN_C = (Leaf.LF_MEMBER, Leaf.LF_ENUMERATE, Leaf.LF_NESTTYPE)


class Side(NamedTuple):
    """One of the layouts of a name."""

    keyword: str
    size: int | None
    # The first member in which this side and the first differ, described as it is here, or None if it is absent.
    # The first side has those of all the others.
    members: dict[str, str | None]
    sources: tuple[Source, ...]
    objects: tuple[str, ...]
    indices: tuple[int, ...]  # For `dump` on the same inputs.


class Conflict(NamedTuple):
    name: str
    sides: tuple[Side, ...]


class _Variant(NamedTuple):
    definition: int
    parts: frozenset[int]  # The definitions of unnamed types in it.
    holders: list[int]


class ConflictSearch:
    def __init__(self, loaded: Loaded, holders: Sequence[Holder]) -> None:
        self._catalog = loaded.catalog
        self._merged = loaded.merged
        self._holders = holders
        self._view = cache(self._new_view)

    def conflicts(self) -> Iterator[tuple[Conflict, bool]]:
        """Each with whether C++ has at least two of its sides."""
        catalog = self._catalog
        if not (suspects := self._suspects()):
            return
        types = np.array([index for group in suspects for indices in group for index in indices])
        lines = catalog.lines["index"][np.isin(catalog.lines["type"], types)]
        self._held = find_holders(catalog, self._holders, np.concatenate([entry_of(types), entry_of(lines, True)]))
        self._definers = Definers(self._holders, types, self._merged)
        for definitions, parts in suspects:
            sides = self._sides(self._variants(definitions, parts))
            if differences := [self._difference(sides[0], side[0]) for side in sides[1:]]:
                members = [{d.member: d.left for d in differences}, *({d.member: d.right} for d in differences)]
                described = list(map(self._describe, sides, members))
                name = catalog.tag(sides[0][0].definition).name
                conflict = Conflict(name=name, sides=tuple(side for side, _ in described))
                yield conflict, sum(in_cxx for _, in_cxx in described) > 1

    def _suspects(self) -> list[tuple[list[int], list[int]]]:
        """Groups of definitions, each with the definitions of those unnamed types in them that vary."""
        catalog = self._catalog
        rows = np.flatnonzero(catalog.defined & (catalog.tags["properties"] & SCOPED == 0))
        tags, keys, indices = catalog.tags[rows], catalog.keys[rows], catalog.tag_indices[rows]
        by_key = Lookup(keys, indices)
        unnamed = tags["unnamed"] != 0
        varying = _varying(keys, catalog.fingerprints[rows])
        parts: dict[int, list[int]] = {}
        for index in indices[varying & unnamed & (tags["identity"] != 0)].tolist():
            # MSVC gives all the anonymous unions and structures of a class that one unique name.
            if "<unnamed-tag>" not in (tag := catalog.tag(index)).unique_name:
                parts.setdefault(xxh64_intdigest(encode(enclosing_name(tag.name))), []).append(index)
        suspect = (varying | np.isin(tags["name"], np.array(list(parts), np.uint64))) & ~unnamed
        groups = []
        for key in np.unique(keys[suspect]).tolist():
            if public := [index for index in by_key.all(key) if not is_private(catalog.tag(index))]:
                names = dict.fromkeys(catalog.tags["name"][catalog.row_of(index)] for index in public)
                groups.append((public, [part for name in names for part in parts.get(name, ())]))
        return groups

    def _variants(self, definitions: list[int], parts: list[int]) -> list[_Variant]:
        parts_of: dict[int, dict[str, list[int]]] = {}
        for part in parts:
            for holder in self._held.all(entry_of(part)):
                parts_of.setdefault(holder, {}).setdefault(self._catalog.tag(part).unique_name, []).append(part)
        found: dict[tuple[int, frozenset[int]], list[int]] = {}
        for index in definitions:
            for holder in self._held.all(entry_of(index)):
                # An object has one version of each part. A PDB may have several, and each must get its turn.
                versions = parts_of.get(holder, {}).values()
                for turn in range(max(map(len, versions), default=1)):
                    chosen = frozenset(options[turn % len(options)] for options in versions)
                    found.setdefault((index, chosen), []).append(holder)
        return sorted((_Variant(*key, holders) for key, holders in found.items()), key=lambda v: v.holders[0])

    def _sides(self, variants: list[_Variant]) -> list[list[_Variant]]:
        alike: dict[tuple[int, frozenset[int]], list[_Variant]] = {}
        for variant in variants:
            fingerprint = self._catalog.fingerprints[self._catalog.row_of(variant.definition)]
            alike.setdefault((fingerprint, variant.parts), []).append(variant)
        sides: list[list[list[_Variant]]] = []
        by_outline: dict[object, list[list[list[_Variant]]]] = {}
        for group in alike.values():
            new = group[0]
            similar = by_outline.setdefault(outline(self._view(new.parts), new.definition), [])
            for side in similar[:_MOST_COMPARED]:
                # Agreement is not transitive, since `void *` agrees with any pointer, so one on the side is not enough.
                layouts = (layout[0] for layout in side[:_MOST_COMPARED])
                if all(self._comparison(old, new).agree(old.definition, new.definition) for old in layouts):
                    side.append(group)
                    break
            else:
                sides.append([group])
                similar.append(sides[-1])
        return [[variant for group in side for variant in group] for side in sides]

    def _difference(self, side: list[_Variant], new: _Variant) -> MemberDifference:
        for old in side[:_MOST_COMPARED]:
            if found := self._comparison(old, new).definitions(old.definition, new.definition):
                return found
        return MemberDifference(None)

    def _comparison(self, left: _Variant, right: _Variant) -> LayoutComparison:
        return LayoutComparison(self._view(left.parts), self._view(right.parts))

    def _new_view(self, parts: frozenset[int]) -> View:
        def choose(candidates: list[int]) -> int | None:
            own = parts.intersection(candidates)
            return min(own) if len(own) == 1 else None

        return View(self._catalog, choose)

    def _describe(self, variants: list[_Variant], members: dict[str | None, str | None]) -> tuple[Side, bool]:
        """The side, and whether any C++ code has it."""
        catalog = self._catalog
        sources: set[Source] = set()
        objects: list[tuple[int, str]] = []
        in_cxx = False
        for variant in variants:
            lines = catalog.source_lines(variant.definition)
            holders_of = {line: set(self._held.all(entry_of(line.item, True))) for line in lines}
            for position in variant.holders:
                own = [line for line in lines if position in holders_of[line]]
                sources.update(line.source for line in own)
                for name, languages in self._definers.of(position, variant.definition, own):
                    objects.append((position, name))
                    in_cxx = in_cxx or self._is_cxx(variant.definition, languages, own)
        side = Side(
            keyword=catalog.tag(variants[0].definition).keyword,
            size=self._view(variants[0].parts).size(variants[0].definition),
            members={name: text for name, text in members.items() if name is not None},
            sources=tuple(sorted(sources)),
            objects=tuple(dict.fromkeys(name for _, name in sorted(objects, key=lambda pair: pair[0]))),
            indices=tuple(sorted({variant.definition for variant in variants})),
        )
        return side, in_cxx

    def _is_cxx(self, definition: int, languages: set[int], lines: list[SourceLine]) -> bool:
        if languages - {_NO_LANGUAGE} and not languages >= {_CV_CFL_C, _CV_CFL_CXX}:
            return _CV_CFL_CXX in languages
        # The holder mixes the two or does not say. A C++ type has a unique name, except that for MinGW clang omits it
        # from a class whose vtable it writes.
        tag = self._catalog.tag(definition)
        if any(member.kind not in _MEMBERS_IN_C for member in self._catalog.members(tag.fields)):
            return True
        return bool(tag.unique_name) and not any(line.source.file.lower().endswith(".c") for line in lines)


def _varying(keys: Array, values: Array) -> Array:
    """Which elements have a key that goes with more than one value."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    varies = np.zeros(len(first), np.bool_)
    varies[group[values != values[first][group]]] = True
    mask: Array = varies[group]
    return mask


class OdrResult(JobResult):
    conflicts: tuple[Conflict, ...]
    c_namesakes: tuple[Conflict, ...]  # C allows these.
    ignored: tuple[str, ...]
    definitions: int
    old_definitions: int  # Those that type servers keep from before an edit. They are not compared.

    _IN_JSON = ("definitions", "old_definitions", "conflicts", "c_namesakes", "ignored", "warnings")


def odr(
    inputs: StrPath | Iterable[StrPath],
    *,
    ignore: str | Iterable[str] = (),
    search_paths: StrPath | Iterable[StrPath] = (),
    strict: bool = False,
    jobs: int | None = None,
    on_warning: Callable[[str], None] | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> OdrResult:
    """Find the types in `inputs` that have one name and different layouts. Conflicts are returned, not raised.

    Args:
        inputs: Objects, libraries and PDBs, with wildcards and `@file` as on the command line.
        ignore: Leave out the types with such names, in which * and ? are wild.
        search_paths, strict, jobs, on_warning, on_progress: As for `link`.
    """
    session = Session(jobs, strict, on_warning, on_progress)
    is_ignored = matcher(ignore)
    holders: list[Holder] = []
    loaded = load(session, inputs, search_paths, holders.append, keep_lone_pdb=True)
    holders, old = without_old_definitions(loaded.catalog, holders)
    found = sorted(ConflictSearch(loaded, holders).conflicts(), key=lambda pair: pair[0].name)
    reported = [(conflict, fails) for conflict, fails in found if not is_ignored(conflict.name)]
    return OdrResult(
        conflicts=tuple(conflict for conflict, fails in reported if fails),
        c_namesakes=tuple(conflict for conflict, fails in reported if not fails),
        ignored=tuple(conflict.name for conflict, _ in found if is_ignored(conflict.name)),
        definitions=int(loaded.catalog.defined.sum()),
        old_definitions=loaded.old_definitions + len(old),
        **session.outcome(),
    )
