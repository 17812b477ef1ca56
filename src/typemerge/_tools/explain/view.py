"""Types as one object saw them: their sizes, their spelling in C, and the parts that take room in them."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, TypeAlias

from typemerge._tools.explain import _decode
from typemerge._tools.explain.catalog import Catalog, kind_name
from typemerge._tools.explain.records import ArrayOf, BitField, BuiltIn, Function, Pointer, Qualified, Tag, Type
from typemerge.codeview._kinds import FIRST_INDEX, Leaf

# Real types nest a few levels deep. The limit is for chains and cycles that no compiler wrote.
DEEPEST = 100

SlotKind: TypeAlias = Literal["vfptr", "base", "member", "virtual base"]


class Slot(NamedTuple):
    """A part of a class that takes room."""

    kind: SlotKind
    name: str  # A member's, or that of a base's type.
    type: int  # Of a bit-field, the type of its storage.
    offset: int  # Of a virtual base, that of the vbptr through which it is found.
    position: int = 0  # The first bit of a bit-field, or a virtual base's entry in the vbtable.
    width: int | None = None


class View:
    def __init__(self, catalog: Catalog, choose: Callable[[list[int]], int | None]) -> None:
        """`choose` picks one, or none, of the different definitions that a forward reference may stand for."""
        self.catalog = catalog
        self.base_sizes: dict[int, int | None] = {}  # For `layout`, by definition.
        self._choose = choose
        self._slots: dict[int, list[Slot]] = {}

    def definition(self, index: int) -> int | None:
        found = self.catalog.definitions(index)
        if len(found) > 1 and len({self.catalog.fingerprints[self.catalog.row_of(other)] for other in found}) > 1:
            return self._choose(found)
        return found[0] if found else None

    def plain(self, index: int) -> tuple[int, Type]:
        """The type without its qualifiers and aliases."""
        for _ in range(DEEPEST):
            if not isinstance(found := self.catalog.type(index), Qualified):
                break
            index = found.type
        return index, found

    def size(self, index: int) -> int | None:
        index, found = self.plain(index)
        if isinstance(found, Tag):
            defined = self.definition(index)
            tag = found if defined is None else self.catalog.tag(defined)
            if tag.keyword != "enum":
                return None if defined is None else tag.size
            found = self.plain(tag.underlying)[1]
        return found.size if isinstance(found, BuiltIn | Pointer | ArrayOf) else None

    def slots(self, tag: Tag) -> list[Slot]:
        """In the order of their offsets, with virtual bases last."""
        if tag.fields not in self._slots:
            self._slots[tag.fields] = self._read_slots(tag.fields)
        return self._slots[tag.fields]

    def _read_slots(self, field_list: int) -> list[Slot]:
        found = []
        for member in self.catalog.members(field_list):
            match member.kind:
                case Leaf.LF_VFUNCTAB:
                    found.append(Slot("vfptr", "__vfptr", member.type, 0))
                case Leaf.LF_BCLASS | Leaf.LF_BINTERFACE:
                    found.append(Slot("base", self.spell(member.type), member.type, member.value))
                case Leaf.LF_VBCLASS | Leaf.LF_IVBCLASS:
                    name = self.spell(member.type)
                    found.append(Slot("virtual base", name, member.type, member.value, member.vbtable_slot))
                case Leaf.LF_MEMBER if isinstance(bits := self.plain(member.type)[1], BitField):
                    found.append(Slot("member", member.name, bits.type, member.value, bits.position, bits.width))
                case Leaf.LF_MEMBER:
                    found.append(Slot("member", member.name, member.type, member.value))
        return sorted(found, key=lambda slot: (slot.kind == "virtual base", 8 * slot.offset + slot.position))

    def enumerators(self, tag: Tag) -> dict[str, int]:
        """Compilers write one value with different signs, so each is read as the underlying type would."""
        underlying = self.plain(tag.underlying)[1]
        values = {member.name: member.value for member in self.catalog.members(tag.fields)}
        if not isinstance(underlying, BuiltIn) or not underlying.size:
            return values
        modulus = 1 << 8 * underlying.size
        least = -modulus // 2 if underlying.category == "signed" or underlying.name == "char" else 0
        return {name: (value - least) % modulus + least for name, value in values.items()}

    def declare(self, slot: Slot) -> str:
        if slot.kind == "member":
            return self.spell(slot.type, slot.name) + ("" if slot.width is None else f" : {slot.width}")
        return slot.name if slot.kind == "vfptr" else f"{slot.kind} {slot.name}"

    def spell(self, index: int, inner: str = "", allowance: Iterator[int] | None = None) -> str:
        """A declaration of `inner` in C's syntax."""
        # All branches draw on one allowance, or parameters that repeat a type could double the text at each level.
        allowance = allowance or iter(range(DEEPEST))
        qualifiers, name = "", "..."
        for _ in allowance:
            found = self.catalog.type(index)
            if isinstance(found, ArrayOf | Function) and inner.startswith(("*", "&", "\0")):
                inner = f"({inner})"
            match found:
                case Qualified():
                    index, qualifiers = found.type, _words(qualifiers, found.qualifiers)
                case Pointer():
                    # The NUL marks a pointer to member, which like "*" needs parentheses before "[" or "(".
                    owner = f"\0{self.spell(found.member_of, '', allowance)}::" if found.member_of else ""
                    inner = owner + found.mark + _words(qualifiers, found.qualifiers, inner)
                    index, qualifiers = found.type, ""
                case ArrayOf():
                    element = self.size(found.type)
                    count = found.size // element if element else f"/* {found.size} bytes */"
                    index, inner = found.type, f"{inner}[{count if found.size else ''}]"
                case BitField():
                    index, inner = found.type, _words(inner, f": {found.width}")
                case Function():
                    index, inner = found.returns, f"{inner}({self.parameters(found.arguments, allowance)})"
                case _:
                    name = found.name if isinstance(found, BuiltIn | Tag) else f"<{kind_name(found.kind)}>"
                    break
        return _words(qualifiers, name, inner).replace("\0", "")

    def parameters(self, index: int, allowance: Iterator[int] | None = None) -> str:
        if index < FIRST_INDEX:
            return ""
        with self.catalog.reading(index) as record:
            types = _decode.references(record)[:DEEPEST]
        allowance = allowance or iter(range(DEEPEST))
        return ", ".join(self.spell(of, "", allowance) if of else "..." for of, _ in types)


def _words(*words: str) -> str:
    return " ".join(filter(None, words))
