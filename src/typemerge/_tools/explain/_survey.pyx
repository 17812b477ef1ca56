"""Passes over a whole TPI or IPI, each of which gives a table for numpy. The stub describes the tables.

The records may come straight from a PDB, so no index is trusted: one that does not lead backwards leads nowhere.
"""

from libc.string cimport memchr, memcmp

from typemerge._base.native.buffers cimport fault, load16, load32, start_of, u8, u16, u32, u64
from typemerge._base.native.xxh64 cimport xxh64, xxh64_merge
from typemerge.codeview._kinds cimport FIRST_INDEX, FORWARD_REFERENCE, HAS_UNIQUE_NAME, Leaf
from typemerge.codeview._types cimport TypeRecords, record_at
from typemerge.codeview.indices cimport record_kind, record_size, room_for_fields
from typemerge.codeview.leaves cimport (
    ARRAY_SIZE, ENUM_FIELDS, ENUM_UNDERLYING, POINTER_ATTRIBUTES, SOURCE_FILE, SOURCE_LINE, SOURCE_MODULE, SOURCE_TYPE,
    TAG_FIELDS, UNDERLYING_TYPE, Tag, read_tag, skip_name, skip_numeric, type_fields,
)
from typemerge.codeview.members cimport Member, low_bits, read_member

cdef enum:
    BORROWED = 0x40000000  # Marks, during `owners`, an owner that came from a record's user.


cdef struct TagRow:
    u64 name
    u64 identity
    u64 family
    u32 index
    u16 properties
    u16 unnamed


cdef struct LineRow:
    u32 index
    u32 type
    u32 file
    u32 line
    u16 module
    u16 in_names


cdef size_t template_length(const u8* name, size_t size) noexcept nogil:
    """The length of the name up to its first template arguments, or 0. In `a::<lambda_1>`, "<" starts a name."""
    cdef const u8* found = <const u8*>memchr(name, b"<", size)
    while found and (found == name or found[-1] == b":"):
        found = <const u8*>memchr(found + 1, b"<", name + size - found - 1)
    return found - name if found else 0


def template_of(bytes name):
    return name[:template_length(name, len(name))]


cdef bint is_unnamed(const u8* name, size_t size) noexcept nogil:
    cdef size_t start = size
    while start and name[start - 1] != b":":
        start -= 1
    return size - start >= 9 and memcmp(name + start, b"<unnamed-", 9) == 0


cdef u64 identity_of(const u8* name, size_t size) noexcept nogil:
    """Microsoft's unique names start with `.?A`, though not in Visual C++ 2010, and a code for the keyword.

    Both are left out, so that `struct S` and `class S` are one type.
    """
    cdef size_t skipped = 3 if size > 3 and memcmp(name, b".?A", 3) == 0 else 0
    if size > skipped + 2 and name[size - 1] == b"@":
        if name[skipped] == b"W":
            skipped += 2
        elif memchr(b"TUV", name[skipped], 3):
            skipped += 1
    return xxh64(name + skipped, size - skipped) if size else 0


def tags(TypeRecords records):
    cdef bytearray rows = bytearray()
    cdef TagRow row
    cdef Tag tag
    cdef const u8* record
    cdef size_t number, length, end
    for number in range(records.count):
        record = record_at(records, number)
        if not read_tag(record, record_size(record), &tag):
            continue
        row.index, row.properties = <u32>(FIRST_INDEX + number), <u16>tag.properties
        length = tag.name_end - 1 - tag.name
        row.name = xxh64(record + tag.name, length)
        row.unnamed = is_unnamed(record + tag.name, length)
        length = template_length(record + tag.name, length)
        row.family = xxh64(record + tag.name, length) if length else 0
        end = skip_name(record, tag.name_end, record_size(record))
        length = end - 1 - tag.name_end if tag.properties & HAS_UNIQUE_NAME and end <= record_size(record) else 0
        row.identity = identity_of(record + tag.name_end, length)
        rows += (<char*>&row)[:sizeof(TagRow)]
    return rows


def source_lines(TypeRecords items):
    cdef bytearray rows = bytearray()
    cdef LineRow row
    cdef const u8* record
    cdef size_t number
    for number in range(items.count):
        record = record_at(items, number)
        row.in_names = record_kind(record) == <u32>Leaf.LF_UDT_MOD_SRC_LINE
        if row.in_names or record_kind(record) == <u32>Leaf.LF_UDT_SRC_LINE:
            if record_size(record) < <size_t>(SOURCE_MODULE + 2 if row.in_names else SOURCE_LINE + 4):
                fault(items.offsets[number], "the record is too short for its kind")
            row.index, row.type = <u32>(FIRST_INDEX + number), load32(record + SOURCE_TYPE)
            row.file, row.line = load32(record + SOURCE_FILE), load32(record + SOURCE_LINE)
            row.module = load16(record + SOURCE_MODULE) if row.in_names else 0
            rows += (<char*>&row)[:sizeof(LineRow)]
    return rows


cdef inline size_t subject_of(const u8* record) noexcept nogil:
    """The number of the type that the record is about, or a huge one."""
    cdef Leaf kind = <Leaf>record_kind(record)
    cdef size_t at = 0
    if kind == Leaf.LF_MFUNCTION:
        at = 8
    elif kind in (Leaf.LF_POINTER, Leaf.LF_MODIFIER, Leaf.LF_ARRAY, Leaf.LF_VFTABLE, Leaf.LF_MFUNC_ID,
                  Leaf.LF_UDT_SRC_LINE, Leaf.LF_UDT_MOD_SRC_LINE):
        at = 4
    return <u32>((load32(record + at) if at and at + 4 <= record_size(record) else 0) - <u32>FIRST_INDEX)


def owners(TypeRecords types, TypeRecords items):
    result = bytearray(4 * (types.count + items.count))
    cdef u32* owner = <u32*>start_of(result)
    held = []
    cdef u32* fields = room_for_fields(held)
    cdef const u8* record
    cdef size_t number, other
    cdef u32 row = 0
    cdef int which
    cdef Tag tag
    with nogil:
        for number in range(types.count):
            record = record_at(types, number)
            if read_tag(record, record_size(record), &tag):
                row += 1
                owner[number] = row
            elif (other := subject_of(record)) < number:
                owner[number] = owner[other]
        # Backwards, so that a record has its owner before it passes it on, and the earliest user has the last word.
        for number in reversed(range(types.count)):
            owner[number] &= ~(<u32>BORROWED)
            record = record_at(types, number)
            for which in range(type_fields(record, record_size(record), fields) if owner[number] else 0):
                other = <u32>(load32(record + (fields[which] >> 1)) - <u32>FIRST_INDEX)
                if other < number and (owner[other] == 0 or owner[other] & BORROWED):
                    owner[other] = owner[number] | BORROWED
        for number in range(items.count):
            other = subject_of(record_at(items, number))
            if other < types.count:
                owner[types.count + number] = owner[other]
    return result


cdef inline u64 mix(u64 first, u64 second) noexcept nogil:
    cdef u64 mixed = xxh64_merge(first, second)
    return mixed ^ mixed >> 29


cdef inline u64 print_of(const u64* prints, size_t known, u32 index) noexcept nogil:
    return prints[index - FIRST_INDEX] if FIRST_INDEX <= index < FIRST_INDEX + known else index


cdef u64 field_list_print(const u8* record, size_t size, const u64* prints, size_t known) noexcept nogil:
    """A sum, so that it does not matter where methods have pushed the members into a continuation."""
    cdef u64 total = 0, part
    cdef size_t at = 4
    cdef Member member
    while at < size:
        at = read_member(record, at, size, &member)
        if at == 0:
            return xxh64(record, size)
        if member.kind == Leaf.LF_INDEX:
            total += print_of(prints, known, member.type)
        elif member.kind == Leaf.LF_VFUNCTAB:
            total += mix(member.kind, 0)
        elif member.value:
            part = mix(member.kind, print_of(prints, known, member.type))
            total += mix(part, xxh64(record + member.value, member.end - member.value))
    return total


cdef u64 record_print(const u8* record, const u64* prints, size_t known) noexcept nogil:
    cdef Leaf kind = <Leaf>record_kind(record)
    cdef size_t size = record_size(record)
    cdef u64 first = print_of(prints, known, load32(record + UNDERLYING_TYPE)) if size >= UNDERLYING_TYPE + 4 else 0
    cdef Tag tag
    if kind in (Leaf.LF_MFUNCTION, Leaf.LF_PROCEDURE, Leaf.LF_ARGLIST, Leaf.LF_METHODLIST):
        return kind
    elif kind == Leaf.LF_MODIFIER:
        return first
    elif kind in (Leaf.LF_POINTER, Leaf.LF_BITFIELD) and size >= POINTER_ATTRIBUTES + 4:
        return mix(mix(kind, first), load32(record + POINTER_ATTRIBUTES))
    elif kind == Leaf.LF_ARRAY and skip_numeric(record, ARRAY_SIZE, size) <= size:
        return mix(mix(kind, first), low_bits(record + ARRAY_SIZE))
    elif kind == Leaf.LF_FIELDLIST:
        return field_list_print(record, size, prints, known)
    elif read_tag(record, size, &tag):
        first = mix(kind, xxh64(record + tag.name, size - tag.name))
        if tag.properties & FORWARD_REFERENCE:
            return first
        first = mix(first, print_of(prints, known, load32(record + (TAG_FIELDS if tag.size_at else ENUM_UNDERLYING))))
        if tag.size_at:
            return mix(first, low_bits(record + tag.size_at))
        return mix(first, print_of(prints, known, load32(record + ENUM_FIELDS)))
    return xxh64(record, size)


def fingerprints(TypeRecords types):
    result = bytearray(8 * types.count)
    cdef u64* prints = <u64*>start_of(result)
    cdef size_t number
    with nogil:
        for number in range(types.count):
            prints[number] = record_print(record_at(types, number), prints, number)
    return result
