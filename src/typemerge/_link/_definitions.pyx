"""Gives each type's definition line the form in which Microsoft's reader finds it."""

from libc.string cimport memcpy

from typemerge._base.native.buffers cimport (
    Vector, append, contents, extend, load32, new_vector, store32, u8, u16, u32, u64,
)
from typemerge.codeview._kinds cimport FIRST_INDEX, Leaf
from typemerge.codeview._types cimport TypeRecords, record_at
from typemerge.codeview.indices cimport record_kind, record_size
from typemerge.codeview.leaves cimport SOURCE_FILE, SOURCE_MODULE, skip_name

cdef enum:
    MOD_SRC_LINE_SIZE = 20
    PADDING = 0xF1F2
    # In LF_STRING_ID.
    STRING_PARTS = 4
    STRING_TEXT = 8


def with_modules(TypeRecords ids not None, locate_name, locate_offset):
    """The merged ids, with each LF_UDT_SRC_LINE made an LF_UDT_MOD_SRC_LINE, and each of those given its module.

    The first kind names its file by a string id, whose text goes to `locate_name`. The second has an offset in /names,
    which goes to `locate_offset`. Both return the file's offset and the number, from 1, of a module that lists it; or
    None to leave the record as it is.
    """
    held, known = [], {}
    cdef Vector* result = new_vector(held)
    cdef size_t number
    for number in range(ids.count):
        record = record_at(ids, number)
        kind = <Leaf>record_kind(record)
        if kind in (Leaf.LF_UDT_SRC_LINE, Leaf.LF_UDT_MOD_SRC_LINE) and record_size(record) >= SOURCE_MODULE:
            file, in_names = load32(record + SOURCE_FILE), kind == Leaf.LF_UDT_MOD_SRC_LINE
            if (key := <u64>file << 1 | in_names) not in known:
                name = b"" if in_names else string_of(ids, file, number)
                known[key] = locate_offset(file) if in_names else name and locate_name(name)
            if place := known[key]:
                put_line(extend(result, MOD_SRC_LINE_SIZE), record, place[0], place[1])
                continue
        append(result, record, record_size(record))
    return contents(result)


cdef void put_line(u8* out, const u8* record, u32 file, u16 module) noexcept:
    memcpy(out, record, SOURCE_MODULE)
    store32(out, <u32>Leaf.LF_UDT_MOD_SRC_LINE << 16 | MOD_SRC_LINE_SIZE - 2)
    store32(out + SOURCE_FILE, file)
    store32(out + SOURCE_MODULE, <u32>PADDING << 16 | module)


cdef bytes string_of(TypeRecords ids, u32 index, size_t before):
    """The text of an earlier string id, unless it is made of parts."""
    if not FIRST_INDEX <= index < FIRST_INDEX + before:
        return b""
    cdef const u8* record = record_at(ids, index - FIRST_INDEX)
    cdef size_t size = record_size(record), end = skip_name(record, STRING_TEXT, size)
    if <Leaf>record_kind(record) != Leaf.LF_STRING_ID or end > size or load32(record + STRING_PARTS):
        return b""
    return record[STRING_TEXT:end - 1]
