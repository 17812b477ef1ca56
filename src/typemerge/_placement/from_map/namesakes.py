"""Places objects that a map calls by one name, such as x/util.obj and y/util.obj.

Their public symbols have names of their own. Their static ones do not: each may have an `init`, and the map lists both
for "util.obj". Most are found through the relocations of public functions. For the rest, evidence that fits two places
decides nothing. A section takes a symbol of the map if no other section could be it, or if it is known to be in the
image and fits nowhere else.

Only the load order tells identical sections apart, and says whose copy of an inline function the linker kept. That
order is the linker's own report, or else what the addresses of the objects' code prove. The order of our inputs may
be a wildcard's, so it never decides alone. What stays undecided is left out.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from typemerge._inputs.objects import InputObject
from typemerge._placement.from_map._namesakes import give_up_shared_code, open_statics, survey
from typemerge._placement.from_map._search import place, place_at
from typemerge._placement.from_map._sections import Sections
from typemerge._placement.load_order import LoadOrder

# Opens an object with what is known of its places so far.
Opener: TypeAlias = Callable[[InputObject], AbstractContextManager[Sections]]


class _Survey(NamedTuple):
    """What an object's public symbols show."""

    plain_code: int | None  # The address of code that is in no COMDAT, which no option can move out of load order.
    own_code: int | None  # The address of any code that only this object can have defined.
    is_loaded: bool  # It alone can have defined one of the public symbols.
    is_possible: bool  # It could define one that no other object has taken yet.
    is_ruled_out: bool  # The map lacks one that it would have brought, or gives it to another object.
    has_publics: bool


class _Open(NamedTuple):
    """A section that is still to be placed."""

    obj: InputObject
    section: int
    is_live: bool
    is_associated: bool
    bounds: tuple[int, int] | None  # For code: the addresses of its object's placed code before and after it.


_Choice: TypeAlias = tuple[_Open, int]


class Namesakes:
    """One group of such objects. After `place`, `loaded` are in the image, and `undecided` have lost symbols."""

    def __init__(self, group: Sequence[InputObject], order: LoadOrder, opened: Opener) -> None:
        self.loaded: set[InputObject] = set()
        self.undecided: set[InputObject] = set()
        self._group = group
        self._order = order
        self._opened = opened
        self._given = {obj: position for position, obj in enumerate(group)}
        self._surveys: dict[InputObject, _Survey] = {}
        self._proven: dict[InputObject, int] = {}  # Numbers that rise with the load order, where that is certain.

    def place(self) -> None:
        if self._order.is_known(self._group):
            self._proven = {obj: self._order.positions[obj] for obj in self._group if obj in self._order.positions}
            self.loaded.update(self._proven)
            candidates = sorted(self._proven, key=self._proven.__getitem__)
        else:
            candidates = self._infer_order()
        self._place_statics(self._place_publics(candidates))

    def _infer_order(self) -> list[InputObject]:
        """Return the objects that may be in the image, as far as can be told in load order."""
        for obj in self._group:
            self._survey(obj, claims=1)
        self._surveys = {obj: self._survey(obj) for obj in self._group}
        count, optional = self._order.counts[self._group[0]], self._order.optional
        self.loaded = {obj for obj in self._group if obj not in optional or self._surveys[obj].is_loaded}
        if count == len(self._group):
            self.loaded = set(self._group)
        candidates = [
            obj
            for obj in self._group
            if obj in self.loaded or not (self._surveys[obj].is_ruled_out or count == len(self.loaded) > 0)
        ]
        if absent := set(self._group).difference(candidates):
            for obj in absent:
                self._survey(obj, claims=-1)
            self._surveys = {obj: self._survey(obj) for obj in candidates}
            self.loaded.update(obj for obj in candidates if self._surveys[obj].is_loaded)
        # /order can move COMDATs. Their addresses are believed if the order of our inputs agrees with them.
        code = [address for obj in candidates if (address := self._surveys[obj].own_code) is not None]
        is_in_order = self._order.keeps_code_in_order or (optional.isdisjoint(candidates) and code == sorted(code))
        for obj in candidates:
            found = self._surveys[obj]
            if (address := found.own_code if is_in_order else found.plain_code) is not None:
                self._proven[obj] = address
                continue
            with self._opened(obj) as known:
                if give_up_shared_code(known):
                    self.undecided.add(obj)
        return sorted(candidates, key=lambda obj: (obj not in self.loaded, self._proven.get(obj, 1 << 32)))

    def _survey(self, obj: InputObject, claims: int = 0) -> _Survey:
        with self._opened(obj) as known:
            return _Survey._make(survey(known, claims))

    def _place_publics(self, objects: Sequence[InputObject]) -> list[InputObject]:
        """The first object with a COMDAT gets it, as in the linker. Returns those that are not ruled out by now."""
        candidates = []
        for obj in objects:
            now = None if obj in self.loaded else self._survey(obj)
            if now is None or not now.is_ruled_out:
                candidates.append(obj)
                if now is None or now.is_possible:
                    self.loaded.add(obj)
                    with self._opened(obj) as known:
                        place(known)
        return candidates

    def _place_statics(self, objects: Sequence[InputObject]) -> None:
        while True:  # Each find can rule out other candidates, so the order is asked only when nothing else decides.
            places: dict[int, list[tuple[int, int]]] = {}
            by_targets: dict[int, dict[int, list[int]]] = {}
            alike: dict[int, list[_Open]] = {}
            for obj in objects:
                with self._opened(obj) as known:
                    for signature, section, live, associated, bounds in open_statics(known, places, by_targets):
                        found = _Open(obj, section, live and obj in self.loaded, associated, bounds)
                        alike.setdefault(signature, []).append(found)
            objects = list(dict.fromkeys(section.obj for sections in alike.values() for section in sections))
            rivals = Counter(entry for signature in alike for entry, _ in places[signature])
            classes = [
                (sections, [rva for _, rva in places[key]], [rva for entry, rva in places[key] if rivals[entry] == 1])
                for key, sections in alike.items()
            ]
            choices = [choice for each in classes for choice in _by_evidence(*each)]
            choices = choices or [choice for each in classes for choice in self._by_order(*each)]
            if not choices:
                self.undecided.update(each.obj for group in alike.values() for each in group if not each.is_associated)
                return
            # Loaded objects go first. Placing a section takes all its static symbols in the map, and one that was
            # left over could make a member that was never loaded seem to be in the image.
            self._place_chosen([choice for choice in choices if choice[0].obj in self.loaded] or choices)

    def _by_order(self, sections: list[_Open], places: list[int], exclusive: list[int]) -> Iterator[_Choice]:
        """As many places as sections, which no other section fits: the linker filled them in load order."""
        # If the counts differ, assume that the COMDATs to which nothing refers were discarded.
        if len(exclusive) != len(sections) and exclusive == places:
            sections = [section for section in sections if section.is_live]
        by_object = {section.obj: section for section in sections}
        if not len(exclusive) == len(sections) == len(by_object):
            return
        given = sorted(by_object, key=self._given.__getitem__)
        if all(obj in self._proven for obj in given):
            yield from zip(
                map(by_object.__getitem__, sorted(given, key=self._proven.__getitem__)), exclusive, strict=True
            )
            return
        # Sort those whose code suggests an order. The others keep their positions.
        code = {obj: address for obj in given if (address := self._surveys[obj].own_code) is not None}
        suggested = iter(sorted(code, key=code.__getitem__))
        order = [next(suggested) if obj in code else obj for obj in given]
        choices = list(zip(map(by_object.__getitem__, order), exclusive, strict=True))
        # Members with no public symbol can only have come with their whole library, and so in the library's order.
        libraries = {None if self._surveys[obj].has_publics else obj.library for obj in given}
        came_whole = len(libraries) == 1 and None not in libraries
        if came_whole or _is_in_sequence(choices):
            yield from choices

    def _place_chosen(self, choices: Sequence[_Choice]) -> None:
        by_object: dict[InputObject, list[tuple[int, int]]] = {}
        for section, rva in sorted(choices, key=lambda choice: choice[0].bounds is None):  # Code leads to its data.
            by_object.setdefault(section.obj, []).append((section.section, rva))
        for obj, sections in by_object.items():
            with self._opened(obj) as known:
                if obj not in self.loaded:
                    self.loaded.add(obj)
                    place(known)
                place_at(known, sections)


def _by_evidence(sections: list[_Open], places: list[int], exclusive: list[int]) -> Iterator[_Choice]:
    """`exclusive` are the places that no other kind of section fits. Folded functions have one address."""
    if len(exclusive) == len(sections) and exclusive[0] == exclusive[-1]:
        return ((section, exclusive[0]) for section in sections)
    return ((section, places[0]) for section in sections if section.is_live and places[0] == places[-1])


def _is_in_sequence(choices: Sequence[_Choice]) -> bool:
    """Whether each object's code stays together and in its order, with at most one that has no other code."""
    spans = []
    for section, rva in choices:
        if section.bounds is None or not section.bounds[0] <= rva <= section.bounds[1]:
            return False
        addresses = [rva, *(bound for bound in section.bounds if 0 < bound < 0xFFFFFFFF)]
        spans.append((min(addresses), max(addresses)))
    unknown = sum(low == high for low, high in spans)
    return unknown <= 1 and all(before[1] < after[0] for before, after in pairwise(spans))
