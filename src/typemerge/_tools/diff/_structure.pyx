"""Describes a PDB's symbols by their names and the digests of their types, so that numbering plays no part.

Types and ids share one run of *positions*, the types first. A digest stops at a forward declaration, which is what
keeps it finite. So `tags` follows declarations to their definitions by name, as a debugger does.
"""

cimport cython

from typemerge._base.native.buffers cimport (
    Bytes, borrow, fault, load16, load32, load64, start_of, store32, u8, u16, u32, u64,
)
from typemerge._base.native.xxh64 cimport xxh64_merge
from typemerge._tools.diff.places cimport (
    address_offset, describes_the_program, has_two_addresses, hash_of, hash_of_fields, hash_of_file, name_at,
    name_offset, record_name, tag_key,
)
from typemerge.codeview._kinds cimport FIRST_INDEX, FORWARD_REFERENCE, Subsection, Sym
from typemerge.codeview._types cimport TypeRecords, record_at
from typemerge.codeview.indices cimport (
    CUT_SHORT, ITEM, MOST_FIELDS, UNKNOWN_KIND, checked_size, record_kind, record_size,
)
from typemerge.codeview.leaves cimport Tag, is_function_id, read_tag, type_fields
from typemerge.codeview.subsections cimport (
    BLOCK_HEADER, BLOCK_LINES, INLINEE_FILE, INLINEE_LINE, LINES_HEADER, SubsectionSpan, next_subsection, skip_block,
    skip_inlinee, subsections_from,
)
from typemerge.codeview.symbols cimport closes_scope, opens_scope, symbol_fields

# An offset is multiplied by this and added to a hash, and not hashed, so that it can be exchanged for another.
OFFSET_FACTOR = 0x9E3779B185EBCA87
cdef u64 offset_factor = OFFSET_FACTOR

cdef enum:
    SITE_INLINEE = 12  # In both kinds of inline site.
    SWITCH_BASE = 4  # S_ARMSWITCHTABLE has a third address, from which the table's entries count.
    LINES_SECTION = 4
    LINE_ENTRY = 8  # An offset in the code, and a word whose low bits are the line's number. Any columns follow all.
    LINE_NUMBER = 0xFFFFFF
    # What `position` gives if an index names no record.
    BUILT_IN = -1
    UNRESOLVED = -2


cpdef enum Part:  # What a row stands for, and what its `place` is then.
    SYMBOL  # Its offset in the stream.
    INLINEE  # The index of its id.
    LINE  # Its number.
    FRAME  # Its address.
    SECTION  # Its number, from 0.
    TYPE  # Its index.
    ID  # Its index.


cdef struct Row:  # ROW in contents.py mirrors this.
    u64 identity  # What it is called, and where.
    u64 value  # That, and all else that is compared.
    u32 place
    u32 scope  # Its procedure's offset, or 0. For a tag, whether it is a declaration; for a line, its file in /names.
    u32 offset
    int shift  # It is compared as if this were added to its offset.
    u16 section  # 0 unless addresses are compared and it has one.
    u16 kind  # Of a symbol; otherwise 0.
    u16 stream  # Which holds the symbol, inlinee or line.
    u16 part


cdef inline Row new_row(u16 part, u64 identity, size_t place, size_t scope=0) noexcept:
    return Row(identity, identity, <u32>place, <u32>scope, 0, 0, 0, 0, 0, part)


@cython.final
cdef class Structure:
    cdef readonly size_t unresolved  # Indices in symbols that name no record.
    cdef readonly size_t unknown  # Symbols of unknown kinds.
    cdef readonly size_t erased  # Symbols that a linker has overwritten with S_SKIP.
    cdef TypeRecords types, items
    cdef list held, pending
    cdef Bytes digests, names
    cdef size_t count, item_base, sections
    cdef bytearray rows, reached
    cdef u32 fields[MOST_FIELDS]

    def __cinit__(self, TypeRecords types not None, TypeRecords items, digests, names, size_t sections):
        """`items` is None if the PDB has no IPI. `digests` holds 8 bytes for each position, and `names` is /names.

        Addresses are compared unless `sections`, the number in the image, is 0. Then rows are for all that describes
        the program and is not outside those sections, and take in every field.
        """
        self.types, self.items, self.held, self.sections = types, items, [], sections
        self.item_base = 0 if items is None else types.count
        self.count = types.count + (0 if items is None else items.count)
        self.digests, self.names = borrow(digests, self.held), borrow(names, self.held)
        if self.digests.size != 8 * self.count:
            raise ValueError("one digest is needed for each record")
        self.rows, self.reached, self.pending = bytearray(), bytearray(self.count), []

    def module_symbols(self, data):
        """A row for each symbol that holds an index. `data` starts with the signature."""
        held = []
        cdef Bytes records = borrow(data, held)
        cdef size_t at = 4, depth = 0, scope = 0
        cdef bint dead = False  # Whether the outermost scope has no real address.
        cdef dict seen = {}
        cdef Sym kind
        cdef u64 identity, outer = 0
        cdef const u8* record
        cdef int count
        while at < records.size:
            record, count = records.data + at, self.read_fields(records, at)
            kind = <Sym>record_kind(record)
            self.erased += kind == Sym.S_SKIP
            if not (depth and dead) and self.is_compared(record, count):
                identity = self.identity(record)
                if depth:  # Namesakes within one procedure are told apart by their order.
                    seen[identity] = ordinal = seen.get(identity, 0) + 1
                    identity = xxh64_merge(xxh64_merge(identity, outer), ordinal)
                self.add_symbol(new_row(Part.SYMBOL, identity, at, scope if depth else 0), record, count)
            if kind in (Sym.S_INLINESITE, Sym.S_INLINESITE2, Sym.S_INLINESITE_END) or (
                kind == Sym.S_SEPCODE and not depth
            ):
                pass  # lld erases some of these and keeps their ends, and only the outermost procedure matters here.
            elif opens_scope(kind):
                if not depth:
                    scope, outer, dead, seen = at, self.identity(record), self.is_dead(record), {}
                depth += 1
            elif depth and closes_scope(kind):
                depth -= 1
            at += record_size(record)
        return self.take_rows()

    def global_symbols(self, entries, data):
        """The same for the records that the entries of a hash table name, each with an offset plus 1 and a count."""
        held = []
        cdef Bytes records = borrow(data, held), table = borrow(entries, held)
        cdef size_t number, at
        cdef int count
        for number in range(table.size // 8):
            at = <u32>(load32(table.data + 8 * number) - 1)
            if at >= records.size:
                fault(at, "entry {} of the table of globals names a record past the end", number)
            count = self.read_fields(records, at)
            if self.is_compared(records.data + at, count):
                self.add_symbol(new_row(Part.SYMBOL, self.identity(records.data + at), at), records.data + at, count)
        return self.take_rows()

    def module_lines(self, c13):
        """A row for each inlinee among a module's subsections, and for each line in one of the image's sections."""
        held = []
        cdef Bytes data = borrow(c13, held), checksums = Bytes(data.data, 0)
        cdef SubsectionSpan span = subsections_from(0)
        while next_subsection(data, &span):
            if span.kind == Subsection.DEBUG_S_FILECHKSMS:
                checksums = Bytes(data.data + span.start, span.end - span.start)
        span = subsections_from(0)
        while next_subsection(data, &span):
            if span.kind == Subsection.DEBUG_S_INLINEELINES:
                self.add_inlinees(data, span, checksums)
            elif span.kind == Subsection.DEBUG_S_LINES and span.end - span.start >= LINES_HEADER:
                self.add_lines(data.data, span, checksums)
        return self.take_rows()

    def named_records(self):
        """A row for each definition and function id, whether or not anything refers to it."""
        cdef size_t position
        cdef const u8* record
        cdef Tag tag
        for position in range(self.count):
            record = self.record(position)
            if is_function_id(record):
                self.add_record(~hash_of(record_name(record)), position, 0)
            elif read_tag(record, record_size(record), &tag) and not tag.properties & FORWARD_REFERENCE:
                self.add_record(tag_key(record, &tag), position, 0)
        return self.take_rows()

    def tags(self):
        """A row for each declaration and definition that the symbols seen so far lead to."""
        cdef dict definitions = {}
        cdef size_t position
        cdef const u8* record
        cdef int which
        cdef Tag tag
        for position in reversed(range(self.types.count)):
            record = self.record(position)
            if read_tag(record, record_size(record), &tag) and not tag.properties & FORWARD_REFERENCE:
                definitions.setdefault(tag_key(record, &tag), []).append(position)
        while self.pending:
            position = self.pending.pop()
            record = self.record(position)
            for which in range(type_fields(record, record_size(record), self.fields)):
                self.reach(self.position(load32(record + (self.fields[which] >> 1)), self.fields[which] & ITEM))
            if position < self.types.count and read_tag(record, record_size(record), &tag):
                self.add_record(tag_key(record, &tag), position, tag.properties & FORWARD_REFERENCE)
                for other in definitions.pop(tag_key(record, &tag), ()) if tag.properties & FORWARD_REFERENCE else ():
                    self.reach(other)
        return self.take_rows()

    def describe_symbol(self, data, size_t at):
        """The kind and name of the symbol at `at`, and its references: see `referent`."""
        held = []
        cdef Bytes records = borrow(data, held)
        if at >= records.size:
            raise IndexError(at)
        cdef const u8* record = records.data + at
        references = self.references(record, symbol_fields(record, checked_size(records, at), self.fields))
        return record_kind(record), self.name_of(record), references

    def describe_record(self, size_t position):
        if position >= self.count:
            raise IndexError(position)
        cdef const u8* record = self.record(position)
        references = self.references(record, type_fields(record, record_size(record), self.fields))
        return record_kind(record), record_name(record), references

    def referent(self, u32 index, bint item):
        """(index, position or None, digest)."""
        cdef Py_ssize_t position = self.position(index, item)
        return index, position if position >= 0 else None, self.digest(index, position)

    cdef list references(self, const u8* record, int count):
        return [self.referent(load32(record + (self.fields[n] >> 1)), self.fields[n] & ITEM) for n in range(count)]

    cdef bytearray take_rows(self):
        rows, self.rows = self.rows, bytearray()
        return rows

    cdef inline const u8* record(self, size_t position) noexcept:
        if position < self.types.count:
            return record_at(self.types, position)
        return record_at(self.items, position - self.types.count)

    cdef inline Py_ssize_t position(self, u32 index, u32 stream) noexcept:
        cdef u64 position = <u64>index - FIRST_INDEX + (self.item_base if stream else 0)
        if index < FIRST_INDEX:
            return BUILT_IN
        return <Py_ssize_t>position if position < (self.count if stream else self.types.count) else UNRESOLVED

    cdef inline u64 digest(self, u32 index, Py_ssize_t position) noexcept:
        return load64(self.digests.data + 8 * position) if position >= 0 else min(index, <u32>FIRST_INDEX)

    cdef inline void reach(self, Py_ssize_t position):
        if position >= 0 and not self.reached[position]:
            self.reached[position] = True
            self.pending.append(position)

    cdef u64 use(self, u32 index, u32 stream):
        """Note that a symbol refers to the record, and return its digest."""
        cdef Py_ssize_t position = self.position(index, stream)
        self.unresolved += position == UNRESOLVED
        self.reach(position)
        return self.digest(index, position)

    cdef bytes id_name(self, u32 index):
        cdef Py_ssize_t position = self.position(index, ITEM)
        return record_name(self.record(position)) if position >= 0 else b""

    cdef bytes name_of(self, const u8* record):
        cdef Sym kind = <Sym>record_kind(record)
        if kind in (Sym.S_INLINESITE, Sym.S_INLINESITE2) and record_size(record) >= SITE_INLINEE + 4:
            return self.id_name(load32(record + SITE_INLINEE))
        return name_at(record, name_offset(record))

    cdef inline u64 identity(self, const u8* record):
        return xxh64_merge(hash_of(self.name_of(record)), record_kind(record))

    cdef int read_fields(self, Bytes records, size_t at) except CUT_SHORT:
        cdef int count = symbol_fields(records.data + at, checked_size(records, at), self.fields)
        if count == CUT_SHORT:
            fault(at, "the fields of this symbol of kind {:#06x} do not fit its length", record_kind(records.data + at))
        self.unknown += count == UNKNOWN_KIND
        return count

    cdef size_t section_offset(self, const u8* record) noexcept:
        """Where the symbol has the number of its section, or 0 if it has no address to compare."""
        cdef Sym kind = <Sym>record_kind(record)
        cdef size_t at = address_offset(kind) + (8 if has_two_addresses(kind) else 4)
        return at if self.sections and address_offset(kind) and at + 2 <= record_size(record) else 0

    cdef bint is_dead(self, const u8* record) noexcept:
        """lld keeps what it discarded in section 0, and what is absolute or undefined in one past the last."""
        cdef size_t at = self.section_offset(record)
        return at and not 0 < load16(record + at) <= self.sections

    cdef bint is_compared(self, const u8* record, int count):
        if not self.sections or count == UNKNOWN_KIND:
            return count > 0
        # MASM marks where an object's unwind data would start, also if that section is empty and so is nowhere.
        if self.name_of(record) == b"$xdatasym":
            return False
        return describes_the_program(<Sym>record_kind(record)) and not self.is_dead(record)

    cdef void add_symbol(self, Row row, const u8* record, int count):
        cdef Sym kind = <Sym>record_kind(record)
        cdef size_t offset = address_offset(kind), section = self.section_offset(record)
        cdef int which
        row.kind = kind
        if self.sections:
            copy = bytearray(record[:record_size(record)])
            if section and has_two_addresses(kind) and section + 4 <= record_size(record):
                if kind == Sym.S_ARMSWITCHTABLE:
                    self.add_further_address(row, copy, SWITCH_BASE, SWITCH_BASE + 4)
                self.add_further_address(row, copy, offset + 4, section + 2)
            if section:
                row.offset, row.section = load32(record + offset), load16(record + section)
                store32(start_of(copy) + offset, 0)
            row.value = xxh64_merge(row.value, hash_of_fields(copy, name_offset(record), self.fields, count))
        for which in range(count):
            row.value = xxh64_merge(
                row.value, self.use(load32(record + (self.fields[which] >> 1)), self.fields[which] & ITEM)
            )
        self.add(row)

    cdef void add_further_address(self, Row row, u8* copy, size_t offset, size_t section):
        """It gets a row of its own, and is blanked in `copy`."""
        row.identity = row.value = xxh64_merge(row.identity, offset)
        row.offset, row.section = load32(copy + offset), load16(copy + section)
        store32(copy + offset, 0)
        self.add(row)

    cdef void add_inlinees(self, Bytes data, SubsectionSpan span, Bytes checksums):
        cdef size_t at = span.start + 4, end
        cdef u64 file
        cdef Row row
        while at < span.end:
            end = skip_inlinee(data, &span, at)
            row = new_row(Part.INLINEE, hash_of(self.id_name(load32(data.data + at))), load32(data.data + at))
            if self.sections:
                file = hash_of_file(checksums, self.names, load32(data.data + at + INLINEE_FILE), at)
                row.value ^= xxh64_merge(file, load32(data.data + at + INLINEE_LINE))
            row.value = xxh64_merge(row.value, self.use(row.place, ITEM))
            self.add(row)
            at = end

    cdef void add_lines(self, const u8* data, SubsectionSpan span, Bytes checksums):
        """Lines go by their address alone."""
        cdef size_t start = span.start, at = start + LINES_HEADER, end, number
        cdef const u8* entry
        cdef u64 file
        cdef Row row = new_row(Part.LINE, 0, 0)
        row.section = load16(data + start + LINES_SECTION)
        while at < span.end and 0 < row.section <= self.sections:
            end = skip_block(data, &span, at)
            file = hash_of_file(checksums, self.names, load32(data + at), at)
            row.scope = load32(checksums.data + load32(data + at))
            for number in range(load32(data + at + BLOCK_LINES)):
                entry = data + at + BLOCK_HEADER + LINE_ENTRY * number
                row.offset, row.place = load32(data + start) + load32(entry), load32(entry + 4) & LINE_NUMBER
                row.identity = row.section + row.offset * offset_factor
                row.value = xxh64_merge(xxh64_merge(file, row.section), row.place)
                self.add(row)
            at = end

    cdef void add_record(self, u64 identity, size_t position, u32 declaration):
        cdef bint is_id = position >= self.types.count
        cdef size_t index = FIRST_INDEX + position - is_id * self.item_base
        cdef Row row = new_row(Part.ID if is_id else Part.TYPE, identity, index, declaration)
        row.value = self.digest(row.place, position)
        self.add(row)

    cdef void add(self, Row row):
        row.value += row.offset * offset_factor
        self.rows += (<char*>&row)[:sizeof(Row)]
