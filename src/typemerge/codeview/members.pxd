# The values in numeric leaves and in the members of a field list. leaves.pxd knows their sizes.

from typemerge._base.native.buffers cimport load16, load32, load64, u8, u32, u64
from typemerge.codeview._kinds cimport Leaf
from typemerge.codeview.leaves cimport (
    ENUMERATOR_VALUE, LF_NUMERIC, MEMBER_ATTRIBUTES, MEMBER_REST, MEMBER_TYPE, VBCLASS_POINTER_OFFSET, skip_member,
    skip_numeric, skip_padding, vtable_offset_size,
)

cdef enum:
    LF_CHAR = 0x8000
    LF_SHORT = 0x8001
    LF_USHORT = 0x8002
    LF_LONG = 0x8003
    LF_ULONG = 0x8004
    LF_QUADWORD = 0x8009
    LF_UQUADWORD = 0x800A
    LF_OCTWORD = 0x8017
    LF_UOCTWORD = 0x8018


cdef inline u64 low_bits(const u8* numeric) noexcept nogil:
    """The low 64 bits of a whole numeric leaf, with its sign extended; 0 if it is no integer."""
    cdef u32 tag = load16(numeric)
    if tag < LF_NUMERIC:
        return tag
    elif tag == LF_CHAR:
        return <u64><signed char>numeric[2]
    elif tag == LF_SHORT:
        return <u64><short>load16(numeric + 2)
    elif tag == LF_USHORT:
        return load16(numeric + 2)
    elif tag == LF_LONG:
        return <u64><int>load32(numeric + 2)
    elif tag == LF_ULONG:
        return load32(numeric + 2)
    return load64(numeric + 2) if tag in (LF_QUADWORD, LF_UQUADWORD, LF_OCTWORD, LF_UOCTWORD) else 0


# Offsets in the record, with 0 for a part that the kind lacks.
cdef struct Member:
    Leaf kind
    u32 type
    size_t value  # The numeric: an offset, an enumerator's value, or a virtual base's vbptr offset.
    size_t name
    size_t end


cdef inline size_t read_member(const u8* record, size_t at, size_t size, Member* member) noexcept nogil:
    """Describe the member at `at` and return where the next starts, or 0 if it is cut short or of an unknown kind."""
    cdef Leaf kind
    member.kind = Leaf.LF_NULL
    member.value = member.name = member.type = 0
    member.end = skip_member(record, at, size) if at + 4 <= size else 0
    if member.end == 0 or member.end > size:
        return 0
    member.kind = kind = <Leaf>load16(record + at)
    member.type = 0 if kind == Leaf.LF_ENUMERATE else load32(record + at + MEMBER_TYPE)
    if kind in (Leaf.LF_MEMBER, Leaf.LF_ENUMERATE):
        member.value = at + (MEMBER_REST if kind == Leaf.LF_MEMBER else ENUMERATOR_VALUE)
        member.name = skip_numeric(record, member.value, size)
    elif kind in (Leaf.LF_BCLASS, Leaf.LF_BINTERFACE):
        member.value = at + MEMBER_REST
    elif kind in (Leaf.LF_VBCLASS, Leaf.LF_IVBCLASS):
        member.value = at + VBCLASS_POINTER_OFFSET
    elif kind == Leaf.LF_ONEMETHOD:
        member.name = at + MEMBER_REST + vtable_offset_size(record + at + MEMBER_ATTRIBUTES)
    elif kind not in (Leaf.LF_INDEX, Leaf.LF_VFUNCTAB, Leaf.LF_FRIENDCLS, Leaf.LF_VFUNCOFF):
        member.name = at + MEMBER_REST
    return skip_padding(record, member.end, size)
