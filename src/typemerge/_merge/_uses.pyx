"""Which merged records the objects use, and which definitions in type servers are old. `old_definitions.py` says why.

Each record gets a *rank*: the place in the link of the first input that uses it. What a record refers to is used by the
same input. Merged records refer only backwards, so one pass from the last record to the first hands the ranks on.
"""

cimport cython
from libc.string cimport memchr, memcpy, memset

from typemerge._base.native.buffers cimport (
    Bytes, Vector, append, append32, borrow, borrow_writable, contents, extend, fault, load32, new_vector, release,
    start_of, u8, u32,
)
from typemerge.codeview._kinds cimport (
    CV_SIGNATURE_C13, FIRST_INDEX, FORWARD_REFERENCE, HAS_UNIQUE_NAME, SCOPED, Leaf, Subsection,
)
from typemerge.codeview._types cimport TypeRecords, record_at
from typemerge.codeview.indices cimport ITEM, TYPE, checked_size, record_kind, record_size, room_for_fields
from typemerge.codeview.leaves cimport SOURCE_FILE, SOURCE_TYPE, Tag, read_tag, type_fields
from typemerge.codeview.subsections cimport SubsectionSpan, next_subsection, skip_inlinee, subsections_from
from typemerge.codeview.symbols cimport symbol_fields

cpdef enum:
    SPARE = 0x7F7F7F7E  # No symbol leads to it, but it is known not to be from before an edit.
    UNUSED = 0x7F7F7F7F

cdef enum:
    KEYWORD_END = 4  # A unique name starts with ".?A" and a letter for the keyword, which an edit may change.


cdef struct Marks:  # A byte for each record of a server's TPI, and of its IPI.
    u8* data[2]
    size_t count[2]


def named_entries(data, list sections, types, items):
    held = []
    cdef Bytes whole = borrow(data, held)
    cdef Bytes maps[2]
    cdef Marks marks
    cdef Vector* found = new_vector(held)
    cdef size_t offset, size, stream
    cdef const u8* mark
    cdef u32* fields = room_for_fields(held)
    for stream in range(2):
        maps[stream] = borrow(items if stream == ITEM else types, held)
        marks.count[stream] = maps[stream].size // 4
        held.append(bytearray(marks.count[stream]))
        marks.data[stream] = start_of(held[-1])
    for _, _, offset, size in sections:
        with nogil:
            mark_section(&marks, Bytes(whole.data + offset, size), fields)
    for stream in range(2):
        mark = <const u8*>memchr(marks.data[stream], 1, marks.count[stream])
        while mark:
            offset = mark - marks.data[stream]
            append32(found, load32(maps[stream].data + 4 * offset))
            mark = <const u8*>memchr(mark + 1, 1, marks.count[stream] - offset - 1)
    return contents(found)


cdef int mark_section(Marks* marks, Bytes section, u32* fields) except -1 nogil:
    cdef SubsectionSpan span = subsections_from(4)
    cdef size_t at, end
    cdef int which
    while section.size > 4 and load32(section.data) == CV_SIGNATURE_C13 and next_subsection(section, &span):
        at = span.start
        while span.kind == <u32>Subsection.DEBUG_S_SYMBOLS and at + 4 <= span.end:
            end = at + checked_size(Bytes(section.data, span.end), at)
            for which in range(symbol_fields(section.data + at, end - at, fields)):
                mark_index(marks, load32(section.data + at + (fields[which] >> 1)), fields[which] & ITEM)
            at = end
        at += 4
        while span.kind == <u32>Subsection.DEBUG_S_INLINEELINES and at < span.end:
            end = skip_inlinee(section, &span, at)
            mark_index(marks, load32(section.data + at), ITEM)
            at = end
    return 0


cdef inline void mark_index(Marks* marks, u32 index, u32 stream) noexcept nogil:
    if number_of(index) < marks.count[stream]:
        marks.data[stream][number_of(index)] = 1


cdef inline size_t number_of(u32 index) noexcept nogil:
    """A built-in type gets a number past any record's."""
    return <u32>(index - <u32>FIRST_INDEX)


@cython.final
cdef class Uses:
    """Threads may share one, since what adds to it keeps the GIL."""

    cdef Vector vectors[2]  # Of ranks, for TYPE and for ITEM.

    def __dealloc__(self):
        release(&self.vectors[TYPE])
        release(&self.vectors[ITEM])

    cdef inline u32* ranks(self, u32 stream) noexcept nogil:
        return <u32*>self.vectors[stream].data

    cdef inline size_t count(self, u32 stream) noexcept nogil:
        return self.vectors[stream].size // 4

    cdef int make_room(self, u32 stream, size_t count) except -1:
        cdef size_t more = 4 * count - self.vectors[stream].size
        if count > self.count(stream):
            memset(extend(&self.vectors[stream], more), UNUSED & 0xFF, more)
        return 0

    cpdef int add_run(self, u32 entry, size_t count, u32 rank) except -1:
        cdef size_t number, first = number_of(entry >> 1)
        if entry >> 1 >= FIRST_INDEX:
            self.make_room(entry & ITEM, first + count)
            for number in range(first, first + count):
                self.use(entry & ITEM, number, rank)
        return 0

    def add(self, entries, u32 rank):
        held = []
        cdef Bytes given = borrow(entries, held)
        cdef size_t at
        for at in range(given.size // 4):
            self.add_run(load32(given.data + 4 * at), 1, rank)

    def add_runs(self, runs, u32 rank):
        held = []
        cdef Bytes given = borrow(runs, held)
        cdef size_t at
        for at in range(given.size // 8):
            self.add_run(load32(given.data + 8 * at), load32(given.data + 8 * at + 4), rank)

    cdef inline void use(self, u32 stream, size_t number, u32 rank) noexcept nogil:
        if number < self.count(stream):
            self.ranks(stream)[number] = min(self.ranks(stream)[number], rank)

    cdef void hand_on(self, TypeRecords records, u32 stream, u32* fields) noexcept nogil:
        cdef size_t number
        cdef const u8* record
        cdef u32 rank
        cdef int which
        for number in reversed(range(records.count)):
            record, rank = record_at(records, number), self.ranks(stream)[number]
            for which in range(type_fields(record, record_size(record), fields) if rank < SPARE else 0):
                self.use(fields[which] & ITEM, number_of(load32(record + (fields[which] >> 1))), rank)

    def complete(self, TypeRecords types, TypeRecords items):
        held = []
        cdef u32* fields = room_for_fields(held)
        cdef size_t number, subject
        cdef const u8* record
        self.make_room(TYPE, types.count)
        self.make_room(ITEM, items.count)
        with nogil:
            self.hand_on(items, ITEM, fields)
            self.hand_on(types, TYPE, fields)
            for number in range(items.count):  # Nothing refers to the line that defines a type; it goes with the type.
                record = record_at(items, number)
                if <Leaf>record_kind(record) in (Leaf.LF_UDT_SRC_LINE, Leaf.LF_UDT_MOD_SRC_LINE):
                    subject = number_of(load32(record + SOURCE_TYPE)) if record_size(record) >= SOURCE_FILE else -1
                    if subject < types.count:
                        self.use(ITEM, number, self.ranks(TYPE)[subject])
            self.hand_on(items, ITEM, fields)

    def namesakes(self, TypeRecords types):
        cdef dict first = {}, groups = {}
        cdef size_t number, size
        cdef const u8* record
        cdef Tag tag
        cdef u32 rank
        for number in range(min(types.count, self.count(TYPE))):
            record, rank = record_at(types, number), self.ranks(TYPE)[number]
            size = record_size(record)
            if not read_tag(record, size, &tag):
                continue
            # No symbol may lead to the definition of a local class, if its function was inlined.
            if tag.properties & FORWARD_REFERENCE and (rank >= SPARE or tag.properties & SCOPED):
                continue
            name, unique_name = record[tag.name:tag.name_end - 1], b""
            if name.endswith((b"<unnamed-tag>", b"__unnamed")):  # Different types share these.
                continue
            if tag.properties & HAS_UNIQUE_NAME:
                unique_name = record[tag.name_end:size].partition(b"\0")[0]
            key = name, unique_name[KEYWORD_END:] if unique_name.startswith(b".?A") else unique_name
            row = number, rank, tag.properties
            if (earliest := first.setdefault(key, row)) is not row:
                groups.setdefault(key, [earliest]).append(row)
        return groups

    def spread(self, TypeRecords types, TypeRecords items, bytearray dead_types, bint all_unused):
        dead_items = bytearray(items.count)
        cdef Marks dead
        dead.data[TYPE], dead.count[TYPE] = start_of(dead_types), min(<size_t>len(dead_types), types.count)
        dead.data[ITEM], dead.count[ITEM] = start_of(dead_items), items.count
        held = []
        cdef u32* fields = room_for_fields(held)
        cdef size_t number, other
        cdef const u8* record
        cdef u32 stream, rank
        cdef int which
        for stream in range(2):
            for number in range(min(dead.count[stream], self.count(stream))):
                record, rank = record_at(items if stream == ITEM else types, number), self.ranks(stream)[number]
                dead.data[stream][number] |= all_unused and rank == UNUSED
                for which in range(type_fields(record, record_size(record), fields) if rank >= SPARE else 0):
                    other = number_of(load32(record + (fields[which] >> 1)))
                    if other < dead.count[fields[which] & ITEM]:
                        dead.data[stream][number] |= dead.data[fields[which] & ITEM][other]
        return dead_items


def save(TypeRecords records, marks):
    held = []
    cdef Bytes chosen = borrow(marks, held)
    cdef Vector* saved = new_vector(held)
    cdef size_t number
    for number in range(min(records.count, chosen.size)):
        if chosen.data[number]:
            append32(saved, <u32>number)
            append(saved, record_at(records, number), record_size(record_at(records, number)))
    return contents(saved)


def restore(TypeRecords records, data, marks):
    held = []
    cdef Bytes saved = borrow(data, held), chosen = borrow(marks, held)
    cdef u8* writable = borrow_writable(records.data, held)
    cdef size_t at = 4, number, size
    while at <= saved.size:
        number, size = load32(saved.data + at - 4), checked_size(saved, at)
        if number >= min(records.count, chosen.size) or size != record_size(record_at(records, number)):
            fault(at, "no record {:#x} of {} bytes was blanked", FIRST_INDEX + number, size)
        if chosen.data[number]:
            memcpy(writable + records.offsets[number], saved.data + at, size)
        at += size + 4
