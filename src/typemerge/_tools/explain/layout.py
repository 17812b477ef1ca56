"""Where the parts of a class lie, and the holes between them."""

from typing import NamedTuple

from typemerge._tools.explain.records import Tag
from typemerge._tools.explain.view import DEEPEST, Slot, View
from typemerge.codeview._kinds import Leaf


class Field(NamedTuple):
    kind: str  # vfptr, vbptr, base, member, hole, padding or virtual base.
    name: str
    declaration: str
    offset: int | None  # In bytes. The records do not say where a virtual base is.
    size: int | None  # In bytes; None if the type has no definition here. Of a bit-field, that of its storage.
    bit_offset: int | None = None  # From `offset`. These two are for bit-fields and for holes among them.
    bit_size: int | None = None


def lay_out(view: View, tag: Tag) -> list[Field]:
    slots = view.slots(tag)
    placed = [_field(view, slot, tag.size) for slot in slots if slot.kind != "virtual base"]
    virtual = [slot for slot in slots if slot.kind == "virtual base"]
    if vbptr := _own_vbptr(view, tag, placed):
        placed = sorted([*placed, vbptr], key=_start)
    fields = []
    end: int | None = 0  # In bits. None after a part of unknown size, where no hole can be claimed.
    for field in placed:
        start, bits = _start(field), field.bit_size
        if end is not None and start > end:
            fields += _gap("hole", end, start)
        fields.append(field)
        if bits is None and field.size is not None:
            bits = 8 * field.size
        end = None if bits is None or (end is None and _start(fields[-2]) == start) else max(end or 0, start + bits)
    if end is not None and placed and not virtual:
        fields += _gap("padding", end, 8 * tag.size)
    return fields + [Field(s.kind, s.name, view.declare(s), None, _base_size(view, s.type, 0)) for s in virtual]


def _start(field: Field) -> int:
    return 8 * (field.offset or 0) + (field.bit_offset or 0)


def _field(view: View, slot: Slot, room: int) -> Field:
    size = _base_size(view, slot.type, 0) if slot.kind == "base" else view.size(slot.type)
    if size and slot.width is None and slot.offset + size > room:  # The name led to a namesake's definition.
        size = None
    position = None if slot.width is None else slot.position
    return Field(slot.kind, slot.name, view.declare(slot), slot.offset, size, position, slot.width)


def _base_size(view: View, index: int, depth: int) -> int | None:
    """As a base, an empty class takes no room, and a class leaves its virtual bases to the most derived one."""
    if not isinstance(view.catalog.type(index), Tag) or depth > DEEPEST or (defined := view.definition(index)) is None:
        return None
    if defined not in view.base_sizes:
        view.base_sizes[defined] = None  # What a class that derives from itself finds.
        view.base_sizes[defined] = _measure_base(view, view.catalog.tag(defined), depth)
    return view.base_sizes[defined]


def _measure_base(view: View, tag: Tag, depth: int) -> int | None:
    slots = view.slots(tag)
    vbptr = _vbptr(view, tag)
    if not vbptr and any(slot.kind != "base" for slot in slots):
        return tag.size
    end = (vbptr.offset or 0) + (vbptr.size or 0) if vbptr else 0
    for slot in slots:
        if slot.kind != "virtual base":
            size = _base_size(view, slot.type, depth + 1) if slot.kind == "base" else view.size(slot.type)
            if size is None:
                return None if vbptr else tag.size
            end = max(end, slot.offset + size if size else 0)
    return end if vbptr or not end else tag.size


def _vbptr(view: View, tag: Tag) -> Field | None:
    for member in view.catalog.members(tag.fields):
        if member.kind in (Leaf.LF_VBCLASS, Leaf.LF_IVBCLASS):
            return Field("vbptr", "__vbptr", "__vbptr", member.value, view.size(member.vbptr_type))
    return None


def _own_vbptr(view: View, tag: Tag, placed: list[Field]) -> Field | None:
    """None if the class shares that of a base or, as in MinGW, finds its virtual bases through the vfptr."""
    if not (vbptr := _vbptr(view, tag)):
        return None
    before = [field for field in placed if _start(field) <= _start(vbptr)]
    shared = any(field.size is None or _start(vbptr) < _start(field) + 8 * field.size for field in before)
    return None if shared else vbptr


def _gap(kind: str, start: int, end: int) -> list[Field]:
    """The bits up to the next byte, the whole bytes, and the bits after them."""
    low = min(start + -start % 8, end)
    high = max(end - end % 8, low)
    pieces = (
        (low > start, Field(kind, "", "", start // 8, 0, start % 8, low - start)),
        (high > low, Field(kind, "", "", low // 8, (high - low) // 8)),
        (end > high, Field(kind, "", "", high // 8, 0, 0, end - high)),
    )
    return [field for present, field in pieces if present]
