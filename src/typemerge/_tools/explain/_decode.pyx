"""Takes single records apart for Python, by the same tables that merging uses. Faults carry offsets in the record."""

from typemerge._base.native.buffers cimport Bytes, borrow, fault, load16, load32, u8, u32
from typemerge.codeview._kinds cimport HAS_UNIQUE_NAME, Leaf, Sym
from typemerge.codeview.indices cimport CUT_SHORT, ITEM, checked_size, record_kind, room_for_fields
from typemerge.codeview.leaves cimport LF_NUMERIC, Tag, read_tag, skip_numeric, type_fields
from typemerge.codeview.members cimport LF_CHAR, LF_LONG, LF_OCTWORD, LF_QUADWORD, LF_SHORT, Member, read_member


def numeric(bytes record, size_t at):
    """The integer in the numeric leaf at `at`, and the offset after it."""
    cdef const u8* data = record
    cdef size_t end = skip_numeric(data, at, len(record))
    cdef u32 tag
    if end > <size_t>len(record):
        fault(at, "a number is cut short")
    tag = load16(data + at)
    if tag < LF_NUMERIC:
        return tag, end
    signed = tag in (LF_CHAR, LF_SHORT, LF_LONG, LF_QUADWORD, LF_OCTWORD)
    return int.from_bytes(record[at + 2:end], "little", signed=signed), end


def references(bytes record):
    cdef const u8* data = record
    held = []
    cdef u32* fields = room_for_fields(held)
    cdef int count = type_fields(data, checked_size(Bytes(record, len(record)), 0), fields), which
    if count == CUT_SHORT:
        fault(0, "the record is too short for its kind")
    return [(load32(data + (fields[which] >> 1)), <bint>(fields[which] & ITEM)) for which in range(count)]


def tag_parts(bytes record):
    cdef Tag tag
    if not read_tag(record, checked_size(Bytes(record, len(record)), 0), &tag):
        return None
    unique_name = record[tag.name_end:].partition(b"\0")[0] if tag.properties & HAS_UNIQUE_NAME else b""
    size = numeric(record, tag.size_at)[0] if tag.size_at else 0
    return tag.properties, size, record[tag.name:tag.name_end - 1], unique_name


def members(bytes record):
    cdef const u8* data = record
    cdef size_t at = 4, size = len(record), following
    cdef Member member
    found = []
    while at < size:
        following = read_member(data, at, size, &member)
        if following == 0:
            fault(at, "a member is cut short or of an unknown kind")
        value, after = numeric(record, member.value) if member.value else (0, 0)
        virtual = member.kind in (Leaf.LF_VBCLASS, Leaf.LF_IVBCLASS)
        pointer, slot = (load32(data + at + 8), numeric(record, after)[0]) if virtual else (0, 0)
        name = record[member.name:member.end - 1] if member.name else b""
        found.append((<u32>member.kind, member.type, value, name, pointer, slot))
        at = following
    return found


def language_in(data, size_t at):
    held = []
    cdef Bytes symbols = borrow(data, held)
    cdef size_t size
    cdef Sym kind
    while at + 4 <= symbols.size:
        size = checked_size(symbols, at)
        kind = <Sym>record_kind(symbols.data + at)
        if size >= 8 and kind in (Sym.S_COMPILE, Sym.S_COMPILE2, Sym.S_COMPILE3):
            return symbols.data[at + (5 if kind == Sym.S_COMPILE else 4)]
        at += size
    return -1
