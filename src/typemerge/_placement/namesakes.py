"""Places objects that a map calls by one name, such as x/util.obj and y/util.obj.

Their public symbols have names of their own. Their static ones do not: each may have an `init`, and the map lists both
for "util.obj". Most are found through the relocations of public functions. For the rest, evidence that fits two places
decides nothing. A section takes a symbol of the map if no other section could be it, or if it is known to be in the
image and fits nowhere else. Only sections that nothing tells apart go by the order of the link.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from typemerge._inputs.objects import InputObject
from typemerge._placement._namesakes import open_statics, place_in_sequence, settle, survey
from typemerge._placement._sections import Placement

# Opens an object with what is known of its places so far. With True, what the block finds is kept.
Opener: TypeAlias = Callable[[InputObject, bool], AbstractContextManager[Placement]]


class _Survey(NamedTuple):
    turn: int | None  # The address of code that only this object can have defined.
    is_loaded: bool  # It alone can have defined one of the public symbols.
    is_possible: bool
    is_ruled_out: bool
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
    """One group of such objects. `members` are those that the linker took only if it needed them."""

    def __init__(self, group: Sequence[InputObject], members: Collection[InputObject], opened: Opener) -> None:
        self._group = group
        self._members = members
        self._opened = opened
        self._position = {obj: position for position, obj in enumerate(group)}
        self._surveys: dict[InputObject, _Survey] = {}
        self._loaded: set[InputObject] = set()
        self._has_left = False

    def place(self) -> tuple[set[InputObject], list[InputObject]]:
        """Return the objects that are in the image, and those whose static symbols could not be told apart."""
        for obj in self._group:
            self._survey(obj, claim=True)
        self._surveys = {obj: self._survey(obj) for obj in self._group}
        order = self._in_turn(self._group)
        is_known = order == list(self._group) and not any(obj in self._members for obj in order)
        candidates = self._place_publics(Placement.place if is_known else place_in_sequence, order)
        if self._has_left:  # What no later object took is the first one's after all, as under /order.
            self._place_publics(Placement.place, candidates)
        undecided = self._place_statics(candidates)
        return self._loaded, undecided

    def _survey(self, obj: InputObject, claim: bool = False) -> _Survey:
        with self._opened(obj, False) as placement:
            return _Survey._make(survey(placement, claim))

    def _is_certain(self, obj: InputObject) -> bool:
        return obj not in self._members or obj in self._loaded or self._surveys[obj].is_loaded

    def _in_turn(self, objects: Sequence[InputObject]) -> list[InputObject]:
        """Sort those whose code shows their turn. The others keep their positions."""
        turns = {obj: turn for obj in objects if (turn := self._surveys[obj].turn) is not None}
        shown = iter(sorted(turns, key=turns.__getitem__))
        return [next(shown) if obj in turns else obj for obj in objects]

    def _place_publics(self, place: Callable[[Placement], object], objects: Sequence[InputObject]) -> list[InputObject]:
        """The first object with a COMDAT gets it, as in the linker. Members that may not be loaded come last."""
        candidates = []
        for obj in sorted(objects, key=lambda obj: not self._is_certain(obj)):
            now = None if self._is_certain(obj) else self._survey(obj)
            if now is None or not now.is_ruled_out:
                candidates.append(obj)
                if now is None or now.is_possible:
                    self._loaded.add(obj)
                    with self._opened(obj, True) as placement:
                        self._has_left |= bool(place(placement))
        return candidates

    def _place_statics(self, objects: Sequence[InputObject]) -> list[InputObject]:
        while True:  # Each find can rule out other candidates, so the order is asked only when nothing else decides.
            places: dict[int, list[tuple[int, int]]] = {}
            alike: dict[int, list[_Open]] = {}
            for obj in objects:
                with self._opened(obj, False) as placement:
                    for signature, section, live, associated, bounds in open_statics(placement, places):
                        found = _Open(obj, section, live and obj in self._loaded, associated, bounds)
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
                undecided = {section.obj for group in alike.values() for section in group if not section.is_associated}
                return sorted(undecided, key=self._position.__getitem__)
            # A section may have a second name in the map, which a member that was never loaded must not take.
            self._settle([choice for choice in choices if choice[0].obj in self._loaded] or choices)

    def _by_order(self, sections: list[_Open], places: list[int], exclusive: list[int]) -> Iterator[_Choice]:
        """As many places as sections, which no other section fits: the linker filled them in the order of the link."""
        if len(exclusive) != len(sections) and exclusive == places:  # Then those that may be discarded, were.
            sections = [section for section in sections if section.is_live]
        if len(exclusive) != len(sections):
            return
        by_object = {section.obj: section for section in sections}
        given = sorted(by_object, key=self._position.__getitem__)
        order = self._in_turn(given)
        if len(order) != len(sections):
            return
        choices = list(zip(map(by_object.__getitem__, order), exclusive, strict=True))
        # A member with no public symbol can only have come with its whole library, and so in the library's order.
        pulled_in = [obj for obj in given if obj in self._members and self._surveys[obj].has_publics]
        if (order == given and not pulled_in) or self._is_in_sequence(choices):
            yield from choices

    def _is_in_sequence(self, choices: Sequence[_Choice]) -> bool:
        """Whether each object's code stays together and in its order, with at most one whose turn nothing shows."""
        spans = []
        for section, rva in choices:
            if section.bounds is None or not section.bounds[0] <= rva <= section.bounds[1]:
                return False
            addresses = [rva, *(bound for bound in section.bounds if 0 < bound < 0xFFFFFFFF)]
            spans.append((min(addresses), max(addresses)))
        unknown = sum(low == high for low, high in spans)
        return unknown <= 1 and all(before[1] < after[0] for before, after in pairwise(spans))

    def _settle(self, choices: Sequence[_Choice]) -> None:
        by_object: dict[InputObject, list[tuple[int, int]]] = {}
        for section, rva in sorted(choices, key=lambda choice: choice[0].bounds is None):  # Code leads to its data.
            by_object.setdefault(section.obj, []).append((section.section, rva))
        for obj, sections in by_object.items():
            with self._opened(obj, True) as placement:
                if obj not in self._loaded:
                    self._loaded.add(obj)
                    placement.place()
                settle(placement, sections)


def _by_evidence(sections: list[_Open], places: list[int], exclusive: list[int]) -> Iterator[_Choice]:
    """`exclusive` are the places that no other kind of section fits. Folded functions have one address."""
    if len(exclusive) == len(sections) and exclusive[0] == exclusive[-1]:
        return ((section, exclusive[0]) for section in sections)
    return ((section, places[0]) for section in sections if section.is_live and places[0] == places[-1])
