"""Describes a PDB's symbols by their names and the digests of their types, so that numbering plays no part.

Types and ids share one run of *positions*, the types first. A digest stops at a forward declaration, which is what
keeps it finite. So `tags` follows declarations to their definitions by name, as a debugger does.
"""

cimport cython
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from typemerge._base.native.buffers cimport (
    Bytes, Vector, append, append32, borrow, contents, extend, fault, load32, load64, out_of_memory, release, start_of,
    u8, u32, u64,
)
from typemerge._base.native.xxh64 cimport xxh64, xxh64_merge
from typemerge.codeview._kinds cimport FIRST_INDEX, FORWARD_REFERENCE, HAS_UNIQUE_NAME, Subsection, Sym
from typemerge.codeview._types cimport TypeRecords
from typemerge.codeview.indices cimport (
    CUT_SHORT, ITEM, MOST_FIELDS, UNKNOWN_KIND, checked_size, field, record_kind, record_size, room_for_fields,
)
from typemerge.codeview.leaves cimport FUNCTION_NAME, Tag, is_function_id, read_tag, skip_name, type_fields
from typemerge.codeview.subsections cimport SubsectionSpan, read_subsection, skip_inlinee
from typemerge.codeview.symbols cimport closes_scope, opens_scope, symbol_fields, symbol_name

cdef enum:
    INLINEE = 12  # In both kinds of inline site.
    # What `position` gives if an index names no record.
    BUILT_IN = -1
    UNRESOLVED = -2


cdef struct Row:  # ROW in _jobs/diff/contents.py mirrors this.
    u64 identity  # What it is called, and where.
    u64 value  # That, and its types.
    u32 place  # An offset for a symbol, a position for a type.
    u32 scope  # The offset of its procedure, or 0. For a tag, whether it is a declaration.


cdef struct Slot:
    u64 key
    u32 value


cdef struct Table:  # From hashes to numbers, which start at 0.
    Slot* slots
    size_t mask


cdef Table make_table(size_t most) except *:
    cdef Table table
    table.mask = 1
    while table.mask < most + most // 2:
        table.mask = 2 * table.mask + 1
    table.slots = <Slot*>calloc(table.mask + 1, sizeof(Slot))
    if table.slots == NULL:
        out_of_memory()
    return table


cdef inline u32* look_up(Table table, u64 key) noexcept nogil:
    cdef size_t at = <size_t>(key >> 8) & table.mask
    key |= 1
    while table.slots[at].key and table.slots[at].key != key:
        at = (at + 1) & table.mask
    table.slots[at].key = key
    return &table.slots[at].value


cdef inline Bytes name_at(const u8* record, size_t at) noexcept nogil:
    cdef size_t size = record_size(record)
    if not 0 < at < size:
        return Bytes(<u8*>record, 0)
    return Bytes(<u8*>record + at, skip_name(record, at, size) - 1 - at)


cdef inline u64 hash_of(Bytes name) noexcept nogil:
    return xxh64(name.data, name.size)


cdef inline Bytes record_name(const u8* record) noexcept nogil:
    cdef Tag tag
    if read_tag(record, record_size(record), &tag):
        return name_at(record, tag.name)
    return name_at(record, FUNCTION_NAME if is_function_id(record) else 0)


cdef inline u64 tag_key(const u8* record, const Tag* tag) noexcept nogil:
    return hash_of(name_at(record, tag.name_end if tag.properties & HAS_UNIQUE_NAME else tag.name))


cdef inline size_t local_name(Sym kind) noexcept nogil:
    if kind in (Sym.S_LOCAL, Sym.S_REGISTER):
        return 10
    elif kind in (Sym.S_REGREL32, Sym.S_FILESTATIC):
        return 14
    return 12 if kind == Sym.S_BPREL32 else 18 if kind == Sym.S_REGREL32_INDIR else 0


@cython.final
cdef class Structure:
    cdef readonly size_t unresolved  # Indices in symbols that name no record.
    cdef readonly size_t unknown  # Symbols of unknown kinds.
    cdef TypeRecords types, items
    cdef list held
    cdef const u8* digests
    cdef size_t count, item_base
    cdef Vector rows, reached, pending
    cdef u32 fields[MOST_FIELDS]

    def __cinit__(self, TypeRecords types not None, TypeRecords items, digests):
        """`items` is None if the PDB has no IPI. `digests` holds 8 bytes for each position."""
        self.types, self.items, self.held = types, items, []
        self.item_base = 0 if items is None else types.count
        self.count = types.count + (0 if items is None else items.count)
        cdef Bytes given = borrow(digests, self.held)
        if given.size != 8 * self.count:
            raise ValueError("one digest is needed for each record")
        self.digests = given.data
        memset(extend(&self.reached, self.count), 0, self.count)

    def __dealloc__(self):
        release(&self.rows)
        release(&self.reached)
        release(&self.pending)

    def module_symbols(self, data):
        """A row for each symbol that holds an index. `data` starts with the signature."""
        held = []
        cdef Bytes records = borrow(data, held)
        cdef Table seen = make_table(records.size // 8)
        try:
            with nogil:
                self.walk_module(records, seen)
        finally:
            free(seen.slots)
        return self.take_rows()

    def global_symbols(self, data, entries):
        """The same for the records that the entries of a hash table name, each with an offset plus 1 and a count."""
        held = []
        cdef Bytes records = borrow(data, held), table = borrow(entries, held)
        field_list = room_for_fields()
        cdef u32* fields = <u32*>start_of(field_list)
        cdef size_t number, at
        cdef int count
        with nogil:
            for number in range(table.size // 8):
                at = <u32>(load32(table.data + 8 * number) - 1)
                if at >= records.size:
                    fault(at, "entry {} of the table of globals names a record past the end", number)
                count = self.fields_at(records, at, fields)
                if count:
                    self.add(self.identity(records.data + at), records.data, at, 0, fields, count)
        return self.take_rows()

    def inlinees(self, data):
        """A row for each entry of the inlinee lines among a module's subsections."""
        held = []
        cdef Bytes section = borrow(data, held)
        cdef SubsectionSpan span
        cdef size_t at = 0, entry, end
        cdef u32 first = field(0, ITEM)
        with nogil:
            while at < section.size:
                at = read_subsection(section, at, &span)
                entry = span.start + 4
                while span.kind == <u32>Subsection.DEBUG_S_INLINEELINES and entry < span.end:
                    end = skip_inlinee(section, &span, entry)
                    self.add(hash_of(self.id_name(section.data + entry)), section.data, entry, 0, &first, 1)
                    entry = end
        return self.take_rows()

    def named_records(self):
        """A row for each definition and function id, whether or not anything refers to it."""
        cdef size_t position
        cdef const u8* record
        cdef Tag tag
        with nogil:
            for position in range(self.count):
                record = self.record(position)
                if is_function_id(record):
                    self.add_record(~hash_of(record_name(record)), position, 0)
                elif read_tag(record, record_size(record), &tag) and not tag.properties & FORWARD_REFERENCE:
                    self.add_record(tag_key(record, &tag), position, 0)
        return self.take_rows()

    def tags(self):
        """A row for each declaration and definition that the symbols seen so far lead to."""
        cdef Table definitions = make_table(self.types.count)
        cdef Vector earlier = Vector(NULL, 0, 0)
        try:
            with nogil:
                self.chain_definitions(definitions, <u32*>extend(&earlier, 4 * self.types.count))
                self.follow(definitions, <u32*>earlier.data)
        finally:
            free(definitions.slots)
            release(&earlier)
        return self.take_rows()

    def describe_symbol(self, data, size_t at):
        """The kind and name of the symbol at `at`, and its references: see `referent`."""
        held = []
        cdef Bytes records = borrow(data, held), name
        field_list = room_for_fields()
        cdef u32* fields = <u32*>start_of(field_list)
        if at >= records.size:
            raise IndexError(at)
        cdef const u8* record = records.data + at
        cdef int count = symbol_fields(record, checked_size(records, at), fields)
        name = self.name_of(record)
        return record_kind(record), name.data[:name.size], self.references(record, fields, count)

    def describe_record(self, size_t position):
        if position >= self.count:
            raise IndexError(position)
        field_list = room_for_fields()
        cdef u32* fields = <u32*>start_of(field_list)
        cdef const u8* record = self.record(position)
        cdef Bytes name = record_name(record)
        cdef int count = type_fields(record, record_size(record), fields)
        return record_kind(record), name.data[:name.size], self.references(record, fields, count)

    def referent(self, u32 index, bint item):
        """(index, position or None, digest)."""
        cdef Py_ssize_t position = self.position(index, item)
        return index, position if position >= 0 else None, self.digest(index, position)

    cdef list references(self, const u8* record, const u32* fields, int count):
        return [self.referent(load32(record + (fields[n] >> 1)), fields[n] & ITEM) for n in range(count)]

    cdef bytes take_rows(self):
        rows = contents(&self.rows)
        self.rows.size = 0
        return rows

    cdef inline const u8* record(self, size_t position) noexcept nogil:
        if position < self.types.count:
            return self.types.records.data + self.types.offsets[position]
        return self.items.records.data + self.items.offsets[position - self.types.count]

    cdef inline Py_ssize_t position(self, u32 index, u32 stream) noexcept nogil:
        cdef u64 position = <u64>index - FIRST_INDEX + (self.item_base if stream else 0)
        if index < FIRST_INDEX:
            return BUILT_IN
        return <Py_ssize_t>position if position < (self.count if stream else self.types.count) else UNRESOLVED

    cdef inline u64 digest(self, u32 index, Py_ssize_t position) noexcept nogil:
        return load64(self.digests + 8 * position) if position >= 0 else min(index, <u32>FIRST_INDEX)

    cdef inline int reach(self, Py_ssize_t position) except -1 nogil:
        if position >= 0 and not self.reached.data[position]:
            self.reached.data[position] = True
            append32(&self.pending, <u32>position)
        return 0

    cdef Bytes id_name(self, const u8* index) noexcept nogil:
        cdef Py_ssize_t position = self.position(load32(index), ITEM)
        return record_name(self.record(position)) if position >= 0 else Bytes(<u8*>index, 0)

    cdef Bytes name_of(self, const u8* record) noexcept nogil:
        cdef Sym kind = <Sym>record_kind(record)
        if kind in (Sym.S_INLINESITE, Sym.S_INLINESITE2) and record_size(record) >= INLINEE + 4:
            return self.id_name(record + INLINEE)
        return name_at(record, local_name(kind) or symbol_name(record, record_size(record)))

    cdef inline u64 identity(self, const u8* record) noexcept nogil:
        return xxh64_merge(hash_of(self.name_of(record)), record_kind(record))

    cdef int fields_at(self, Bytes records, size_t at, u32* fields) except -1 nogil:
        cdef int count = symbol_fields(records.data + at, checked_size(records, at), fields)
        if count == CUT_SHORT:
            fault(at, "the fields of this symbol of kind {:#06x} do not fit its length", record_kind(records.data + at))
        self.unknown += count == UNKNOWN_KIND
        return max(count, 0)

    cdef int walk_module(self, Bytes records, Table seen) except -1 nogil:
        cdef u32* fields = self.fields
        cdef size_t at = 4, depth = 0, scope = 0
        cdef u64 identity, outer = 0
        cdef const u8* record
        cdef u32* earlier
        cdef int count
        while at < records.size:
            record = records.data + at
            count = self.fields_at(records, at, fields)
            if count:
                identity = self.identity(record)
                if depth:
                    # Namesakes within one procedure are told apart by their order.
                    earlier = look_up(seen, xxh64_merge(identity, scope))
                    identity = xxh64_merge(xxh64_merge(identity, outer), earlier[0])
                    earlier[0] += 1
                self.add(identity, records.data, at, scope if depth else 0, fields, count)
            if opens_scope(<Sym>record_kind(record)):
                if not depth:
                    scope, outer = at, self.identity(record)
                depth += 1
            elif depth and closes_scope(<Sym>record_kind(record)):
                depth -= 1
            at += record_size(record)
        return 0

    cdef int add(self, u64 identity, const u8* data, size_t at, size_t scope, u32* fields, int count) except -1 nogil:
        cdef Row row = Row(identity, identity, <u32>at, <u32>scope)
        cdef Py_ssize_t position
        cdef u32 index
        cdef int which
        for which in range(count):
            index = load32(data + at + (fields[which] >> 1))
            position = self.position(index, fields[which] & ITEM)
            self.unresolved += position == UNRESOLVED
            self.reach(position)
            row.value = xxh64_merge(row.value, self.digest(index, position))
        return append(&self.rows, &row, sizeof(Row))

    cdef int add_record(self, u64 identity, size_t position, u32 declaration) except -1 nogil:
        cdef Row row = Row(identity, load64(self.digests + 8 * position), <u32>position, declaration)
        return append(&self.rows, &row, sizeof(Row))

    cdef int chain_definitions(self, Table last, u32* earlier) except -1 nogil:
        """Each name leads to the position plus 1 of its last definition, and `earlier` on to the others."""
        cdef size_t position
        cdef u32* head
        cdef Tag tag
        for position in range(self.types.count):
            if read_tag(self.record(position), record_size(self.record(position)), &tag):
                head = look_up(last, tag_key(self.record(position), &tag))
                if not tag.properties & FORWARD_REFERENCE:
                    earlier[position], head[0] = head[0], <u32>position + 1
        return 0

    cdef int follow(self, Table last, const u32* earlier) except -1 nogil:
        cdef u32* fields = self.fields
        cdef size_t position
        cdef const u8* record
        cdef u32* head
        cdef int which
        cdef Tag tag
        while self.pending.size:
            self.pending.size -= 4
            position = load32(self.pending.data + self.pending.size)
            record = self.record(position)
            for which in range(type_fields(record, record_size(record), fields)):
                self.reach(self.position(load32(record + (fields[which] >> 1)), fields[which] & ITEM))
            if position < self.types.count and read_tag(record, record_size(record), &tag):
                self.add_record(tag_key(record, &tag), position, tag.properties & FORWARD_REFERENCE)
                head = look_up(last, tag_key(record, &tag))
                while tag.properties & FORWARD_REFERENCE and head[0]:
                    self.reach(head[0] - 1)
                    head[0] = earlier[head[0] - 1]
        return 0
