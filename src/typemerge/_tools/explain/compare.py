"""Decides whether two definitions lay their bytes out alike, and if not, where they first part.

Only what would make a debugger or the program misread the bytes counts. So `long` is `int`, `wchar_t` is `unsigned
short`, `void *` is any pointer, and qualifiers, access and the keyword `class` or `struct` are nothing. Whatever cannot
be known, such as a type that was not translated, is taken to agree.
"""

from itertools import zip_longest
from typing import NamedTuple

from typemerge._tools.explain.names import is_private
from typemerge._tools.explain.records import ArrayOf, BuiltIn, Function, Pointer, Tag, Type
from typemerge._tools.explain.view import DEEPEST, Slot, View

_SIGNLESS = {"signed", "unsigned", "character"}


class MemberDifference(NamedTuple):
    """Each side has a description of the member, or None if it lacks it."""

    member: str | None  # None if only the sizes or the keywords differ.
    left: str | None = None
    right: str | None = None


class LayoutComparison:
    def __init__(self, left: View, right: View) -> None:
        self._left, self._right = left, right
        self._catalog = left.catalog
        self._known: dict[tuple[int, int], MemberDifference | None] = {}

    def agree(self, left: int, right: int) -> bool:
        return self._left.size(left) == self._right.size(right) and not self.definitions(left, right)

    def definitions(self, left: int, right: int, depth: int = 0) -> MemberDifference | None:
        if (left, right) not in self._known:
            self._known[left, right] = None  # What a type that holds itself finds.
            self._known[left, right] = self._definitions(left, right, depth)
        return self._known[left, right]

    def _definitions(self, left: int, right: int, depth: int) -> MemberDifference | None:
        one, other = self._catalog.tag(left), self._catalog.tag(right)
        if (one.keyword == "enum") != (other.keyword == "enum"):
            return MemberDifference(None)
        found = self._enumerators(one, other) if one.keyword == "enum" else self._slots(one, other, depth)
        return found or (None if self._left.size(left) == self._right.size(right) else MemberDifference(None))

    def _enumerators(self, one: Tag, other: Tag) -> MemberDifference | None:
        left, right = self._left.enumerators(one), self._right.enumerators(other)
        if not left or not right:  # `enum E : int;` is complete, and says nothing of the enumerators.
            return None
        # C and C++ give one enum underlying types of different signs.
        modulus = 1 << 8 * max(self._left.size(one.underlying) or 16, self._right.size(other.underlying) or 16)
        for pair in zip_longest(left, right):
            for name in sorted(filter(None, pair), key=lambda name: name in left and name in right):
                if name not in left or name not in right or (left[name] - right[name]) % modulus:
                    return MemberDifference(
                        name, *(f"{name} = {s[name]}" if name in s else None for s in (left, right))
                    )
        return None

    def _slots(self, one: Tag, other: Tag, depth: int) -> MemberDifference | None:
        left, right = _by_name(self._left.slots(one)), _by_name(self._right.slots(other))
        # Bases are paired by their types, since compilers spell those differently.
        for key, slot in left.items():
            if slot.kind in ("base", "virtual base") and key not in right:
                for spelled, candidate in right.items():
                    if spelled not in left and not self._slot(slot, candidate, depth):
                        right = {key if name == spelled else name: value for name, value in right.items()}
                        break
        for pair in zip_longest(left, right):
            if pair[0] and pair[1] and pair[0] not in right and pair[1] not in left:  # One stands for the other.
                return self._slot_difference(left[pair[0]], right[pair[1]])
            # A member that one side lacks is the cause, and those that it pushed along are the effect.
            for key in sorted(filter(None, pair), key=lambda key: key in left and key in right):
                if found := self._slot(left.get(key), right.get(key), depth):
                    return found
        return None

    def _slot(self, left: Slot | None, right: Slot | None, depth: int) -> MemberDifference | None:
        if left and right and _place(left) == _place(right):
            if left.kind == "vfptr" or not (found := self._types(left.type, right.type, depth + 1, True)):
                return None
            if found.member:
                inside = (text and f"in {left.name}: {text}" for text in found[1:])
                return MemberDifference(f"{left.name}.{found.member}", *inside)
        return self._slot_difference(left, right)

    def _slot_difference(self, left: Slot | None, right: Slot | None) -> MemberDifference:
        slot = left or right
        assert slot is not None
        return MemberDifference(slot.name, _describe(self._left, left), _describe(self._right, right))

    def _types(self, left: int, right: int, depth: int, by_value: bool) -> MemberDifference | None:
        if left == right and self._left is self._right:
            return None
        (left, one), (right, other) = self._left.plain(left), self._right.plain(right)
        if depth > DEEPEST or _is_opaque(one) or _is_opaque(other):
            return None
        match one, other:
            case Pointer(), Pointer() if not one.member_of and not other.member_of:
                if one.size == other.size:
                    return self._types(one.type, other.type, depth + 1, False)
                same = False
            case Pointer(), Pointer():
                same = bool(one.member_of and other.member_of)
            case ArrayOf(), ArrayOf():
                if one.size == other.size or not one.size or not other.size:
                    return self._types(one.type, other.type, depth + 1, by_value)
                same = False
            case Tag(), Tag() if is_private(one) or is_private(other):
                return self._unnamed(left, right, depth) if by_value else None
            case Tag(), Tag():
                same = self._same_tag(left, right)
            case BuiltIn(), BuiltIn():
                categories = {one.category, other.category}
                same = one.size == other.size and (len(categories) == 1 or "character" in categories <= _SIGNLESS)
            case (Tag(keyword="enum"), BuiltIn(category=category)) | (BuiltIn(category=category), Tag(keyword="enum")):
                same = category in _SIGNLESS and self._left.size(left) == self._right.size(right)
            case _:
                same = (isinstance(one, Function) and isinstance(other, Function)) or one == other
        return None if same else MemberDifference(None)

    def _unnamed(self, left: int, right: int, depth: int) -> MemberDifference | None:
        """A name that means nothing outside its object is no guide, so the contents are compared."""
        one, other = self._left.definition(left), self._right.definition(right)
        return None if one is None or other is None else self.definitions(one, other, depth + 1)

    def _same_tag(self, left: int, right: int) -> bool:
        catalog = self._catalog
        one, other = catalog.tag(left), catalog.tag(right)
        if one.name == other.name or catalog.keys[catalog.row_of(left)] == catalog.keys[catalog.row_of(right)]:
            return True
        # C has no scopes: what C++ calls Outer::Inner is Inner there.
        return one.name.endswith(f"::{other.name}") or other.name.endswith(f"::{one.name}")


def outline(view: View, definition: int) -> object:
    """What all definitions that agree have in common: their size, and the names and places of their data members."""
    tag = view.catalog.tag(definition)
    slots = {} if tag.keyword == "enum" else _by_name(view.slots(tag))
    return view.size(definition), frozenset((key, _place(slot)) for key, slot in slots.items() if slot.kind == "member")


def _is_opaque(found: Type) -> bool:
    return isinstance(found, BuiltIn) and found.category in ("void", "unknown")


def _by_name(slots: list[Slot]) -> dict[tuple[str, str, int], Slot]:
    """Bit-fields without a name are padding, which only some compilers list. A name may repeat: `_` does in C++26."""
    found: dict[tuple[str, str, int], Slot] = {}
    counts: dict[str, int] = {}
    for slot in slots:
        if slot.name or slot.width is None:
            counts[slot.name] = counts.get(slot.name, 0) + 1
            found[slot.kind, slot.name, counts[slot.name]] = slot
    return found


def _place(slot: Slot) -> tuple[object, ...]:
    if slot.kind == "virtual base":
        return slot.kind, slot.offset, slot.position
    return slot.kind, 8 * slot.offset + slot.position, slot.width


def _describe(view: View, slot: Slot | None) -> str | None:
    if slot is None:
        return None
    if slot.kind == "virtual base":
        return f"{view.declare(slot)}, entry {slot.position} of the vbptr at offset {slot.offset}"
    return f"{view.declare(slot)} at offset {slot.offset}" + ("" if slot.width is None else f", bit {slot.position}")
