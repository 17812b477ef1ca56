"""Checks type records, and the hash values that a PDB keeps for them."""

cimport cython

from typemerge._base.native.buffers cimport borrow, load32, start_of
from typemerge._tools.verify._findings cimport DEPARTURE, WARNING, flag, flag_as
from typemerge.codeview._kinds cimport FIRST_INDEX, FORWARD_REFERENCE, HAS_UNIQUE_NAME, SCOPED, Leaf
from typemerge.codeview._types cimport TypeRecords, record_at
from typemerge.codeview.indices cimport CUT_SHORT, ITEM, TYPE, UNKNOWN_KIND, is_record_of, record_kind, record_size
from typemerge.codeview.leaves cimport SOURCE_FILE, Tag, read_tag, stream_of, type_fields
from typemerge.pdb._hashes cimport crc32, hash_v1, type_hash

cdef enum:
    # The states of a record in the search for cycles.
    UNSEEN = 0
    OPEN = 1
    DONE = 2


cdef Run make_run(TypeRecords records, u64 elsewhere):
    if records is None:
        return Run(<u64>1 << 32, 0, NULL, NULL, NULL)
    return Run(elsewhere, records.count, records.records.data, records.offsets, records.space.own)


cdef inline size_t number_in(const Run* run, u32 index) noexcept nogil:
    """The number of the record that `index` names, or `run.count` if it is built in, elsewhere or missing."""
    if index < FIRST_INDEX + run.elsewhere:
        return run.count
    return min(<size_t>(index - FIRST_INDEX - run.elsewhere), run.count)


@cython.final
cdef class Targets:
    def __cinit__(self, TypeRecords types, TypeRecords items, u32 elsewhere=0, bint linked=False):
        self.records, self.linked = (types, items), linked
        self.runs[TYPE], self.runs[ITEM] = make_run(types, elsewhere), make_run(items, elsewhere)
        self.named = bytearray(8 * max(self.runs[TYPE].count, self.runs[ITEM].count))
        self.named_entries = <u32*>start_of(self.named)

    def set_strings(self, bytes text):
        self.text, self.strings = text, Bytes(text, text.rfind(b"\0") + 1)

    cdef int check(self, u32 index, u32 stream, place, const char* rule, size_t offset, bint by_symbol) except -1 nogil:
        cdef const Run* run = &self.runs[stream]
        cdef size_t number = number_in(run, index)
        if number < run.count:
            if by_symbol:
                self.named_entries[2 * number + stream] = index << 1 | stream
            if not is_record_of(run.entries[number], stream):
                flag(place, rule, offset, "index {:#x} names a record that is no id" if stream == ITEM
                     else "index {:#x} names a record that is no type", index)
        elif index >= FIRST_INDEX + run.elsewhere:
            flag(place, rule, offset, "id {:#x} is past the last record" if stream == ITEM
                 else "type {:#x} is past the last record", index)
        return 0


def check_types(TypeRecords records not None, Targets targets not None, place):
    cdef bint linked = targets.linked, forward = False
    cdef u32* fields = targets.fields
    cdef bint own[2]  # Whether the indices of a stream name these very records.
    cdef size_t number, at
    cdef const u8* record
    cdef u32 kind, index, stream
    cdef int count, which
    for stream in range(2):
        own[stream] = targets.runs[stream].offsets == records.offsets
    with nogil:
        for number in range(records.count):
            at = records.offsets[number]
            record = records.records.data + at
            kind = record_kind(record)
            # Recent versions of link.exe leave the padding off this one kind.
            if linked and record_size(record) % 4 and <Leaf>kind != Leaf.LF_UDT_MOD_SRC_LINE:
                flag(place, "type-records", at, "the record's {} bytes are no multiple of 4", record_size(record))
            if <Leaf>kind in (Leaf.LF_PRECOMP, Leaf.LF_ENDPRECOMP, Leaf.LF_TYPESERVER2):
                if linked or <Leaf>kind != Leaf.LF_ENDPRECOMP:
                    flag(place, "type-records", at, "kind {:#06x} refers to another file's types, and cannot stand"
                         " here", kind)
                continue
            if not own[stream_of(kind)]:
                flag(place, "type-records", at, "kind {:#06x} belongs in the other of TPI and IPI", kind)
            count = type_fields(record, record_size(record), fields)
            if count == CUT_SHORT:
                flag(place, "type-records", at, "the fields of kind {:#06x} do not fit the record", kind)
                continue
            if count == UNKNOWN_KIND:
                flag_as(WARNING, place, "type-records", at, "kind {:#06x} is unknown, and not checked", fields[0])
            for which in range(count):
                index, stream = load32(record + (fields[which] >> 1)), fields[which] & ITEM
                targets.check(index, stream, place, "type-records", at, False)
                forward |= own[stream] and number <= number_in(&targets.runs[stream], index) < records.count
            if <Leaf>kind in (Leaf.LF_STRING_ID, Leaf.LF_SUBSTR_LIST):
                check_substrings(record, fields, count, &targets.runs[ITEM], place, at)
            elif <Leaf>kind == Leaf.LF_UDT_MOD_SRC_LINE and linked:
                index = load32(record + SOURCE_FILE) if record_size(record) >= SOURCE_FILE + 4 else 0
                if index >= targets.strings.size or not targets.strings.data[index]:
                    flag_as(DEPARTURE, place, "id-strings", at, "/names has no file name at offset {:#x}", index)
    if forward:  # No cycle can do without a forward reference, and few files have any.
        find_cycles(&targets.runs[TYPE if own[TYPE] else ITEM], own, fields, place)


cdef int check_substrings(const u8* record, const u32* fields, int count, const Run* items, place,
                          size_t at) except -1 nogil:
    """A string may go on from a list, and a list holds strings."""
    cdef bint string = <Leaf>record_kind(record) == Leaf.LF_STRING_ID, wrong
    cdef Leaf wanted = Leaf.LF_SUBSTR_LIST if string else Leaf.LF_STRING_ID
    cdef size_t number
    cdef u32 index
    cdef int which
    for which in range(count):
        index = load32(record + (fields[which] >> 1))
        number = number_in(items, index)
        if number < items.count:
            wrong = <Leaf>record_kind(items.data + items.offsets[number]) != wanted
        else:
            wrong = index < FIRST_INDEX and not (string and index == 0)
        if wrong:
            flag(place, "id-strings", at, "the string goes on from {:#x}, which is no LF_SUBSTR_LIST" if string
                 else "the list holds {:#x}, which is no LF_STRING_ID", index)
    return 0


cdef int find_cycles(const Run* run, const bint* own, u32* fields, place) except -1:
    """A depth-first walk, in which the open records are the path to the current one."""
    cdef bytearray state = bytearray(run.count) + bytes([DONE])  # The last stands for all that is not in the run.
    cdef list stack = list(reversed(range(run.count)))
    cdef size_t number, named
    cdef const u8* record
    cdef u32 index
    cdef int which
    while stack:
        number = stack[-1]
        if state[number] != UNSEEN:
            state[stack.pop()] = DONE
            continue
        state[number] = OPEN
        record = run.data + run.offsets[number]
        for which in range(type_fields(record, record_size(record), fields)):
            index = load32(record + (fields[which] >> 1))
            named = number_in(run, index) if own[fields[which] & ITEM] else run.count
            if state[named] == OPEN:
                flag(place, "type-records", run.offsets[number], "index {:#x} closes a cycle", index)
            elif state[named] == UNSEEN:
                stack.append(named)
    return 0


def check_hash_values(TypeRecords records not None, data, u32 buckets, bint has_ipi, place):
    held = []
    cdef Bytes values = borrow(data, held)
    cdef size_t number, size
    cdef const u8* record
    cdef u32 stored, index
    cdef Leaf kind
    cdef Tag tag
    with nogil:
        for number in range(min(records.count, values.size // 4)):
            record = record_at(records, number)
            size, kind = record_size(record), <Leaf>record_kind(record)
            stored, index = load32(values.data + 4 * number), <u32>(FIRST_INDEX + number)
            if stored >= buckets:
                flag(place, "type-hash-range", 4 * number, "the hash value of {:#x} is {:#x}, which is past the last"
                     " bucket", index, stored)
            elif stored == type_hash(record, size) % buckets:
                pass
            elif Leaf.LF_CLASS2 <= kind <= Leaf.LF_INTERFACE2:
                pass  # Microsoft has not published the hash of these.
            elif (not has_ipi and read_tag(record, size, &tag) and tag.properties & SCOPED
                  and stored == crc32(record, size) % buckets):
                pass  # Visual Studio 2010, the last to write no IPI, did not yet hash unique names.
            elif kind == Leaf.LF_ALIAS and stored == crc32(record, size) % buckets:
                flag_as(WARNING, place, "type-hash-values", 4 * number, "the alias {:#x} is hashed by its bytes and not"
                        " by its name (lld is known to do this)", index)
            elif (read_tag(record, size, &tag) and not tag.properties & (FORWARD_REFERENCE | SCOPED | HAS_UNIQUE_NAME)
                  and stored == hash_v1(record + tag.name, tag.name_end - 1 - tag.name) % buckets):
                flag_as(WARNING, place, "type-hash-values", 4 * number, "the anonymous type {:#x} is hashed by its name"
                        " and not by its bytes (lld is known to do this)", index)
            else:
                flag(place, "type-hash-values", 4 * number, "the hash value of {:#x} should be {:#x}", index,
                     type_hash(record, size) % buckets)
