"""Picks what a reduced PDB keeps of a module's symbols and of their types, and repairs offsets and indices."""

cimport cython
from libc.string cimport memcpy, memset

from typemerge._base.native.buffers cimport (
    Bytes, Vector, align4, append, borrow, borrow_writable, contents, count_up_to, extend, fault, load16, load32,
    new_vector, start_of, store16, store32, u8, u16, u32, u64,
)
from typemerge.codeview._kinds cimport (
    FIRST_INDEX, FORWARD_REFERENCE, HAS_UNIQUE_NAME, NOT_TRANSLATED, Leaf, Subsection, Sym,
)
from typemerge.codeview._types cimport TypeRecords, record_at
from typemerge.codeview.indices cimport ITEM, MOST_FIELDS, TYPE, checked_size, record_kind, record_size
from typemerge.codeview.leaves cimport (
    ENUM_UNDERLYING, TAG2_PROPERTIES, TAG_PROPERTIES, Tag, read_tag, skip_name, type_fields,
)
from typemerge.codeview.subsections cimport SubsectionSpan, next_subsection, skip_inlinee, subsections_from
from typemerge.codeview.symbols cimport (
    PROC_LENGTH, PROC_NAME, PROC_OFFSET, PROC_SECTION, PROC_TYPE, SCOPE_END, SCOPE_PARENT, closes_scope, is_procedure,
    opens_scope, symbol_fields,
)
from typemerge.pdb._gsi cimport add_named_record

cdef enum:
    SCOPE_NEXT = 12  # In procedures and thunks.
    # In S_SEPCODE, a part of a function that was moved away from the rest.
    SEPCODE_LENGTH = 12
    SEPCODE_OFFSET = 20
    SEPCODE_SECTION = 28
    TAG_COUNT = 4  # The number of members, in the kinds that do not end in 2.
    EXPORT_SIZE = 8  # An entry of DEBUG_S_CROSSSCOPEEXPORTS: the module's own index, and the PDB's.
    # What the map of a type stream holds for a record that has no new index yet.
    UNSEEN = 0
    OPEN = 1

cdef bytes PRIVATE_NAME = b"<private>"


cdef inline u32 moved_to(const u32* moved, size_t size, u32 offset) noexcept nogil:
    """`moved` has an entry for every fourth of `size` bytes."""
    return moved[offset // 4] if offset < size and offset % 4 == 0 else 0


cdef inline bint is_public(Sym kind) noexcept nogil:
    """What a linker says of the image, which the image itself shows too. S_ENVBLOCK has its paths and command line."""
    return closes_scope(kind) or kind in (Sym.S_OBJNAME, Sym.S_COMPILE, Sym.S_COMPILE2, Sym.S_COMPILE3, Sym.S_SECTION,
                                          Sym.S_COFFGROUP, Sym.S_EXPORT, Sym.S_THUNK32, Sym.S_TRAMPOLINE)


cdef inline bint describes_code(Sym kind) noexcept nogil:
    return is_public(kind) or opens_scope(kind) or kind in (Sym.S_FRAMEPROC, Sym.S_FRAMECOOKIE, Sym.S_LABEL32)


def keep_symbols(data, KeptTypes types, u16 module):
    """A module's symbols that describe code, and the global references to its procedures. `module` counts from 1.

    With no `types`, only what is public is kept. `data` starts with the signature, and so does the result.
    """
    held = []
    cdef Bytes symbols = borrow(data, held)
    cdef Vector* kept = new_vector(held)
    cdef Vector* references = new_vector(held)
    cdef size_t at = 4, size, dropped_scopes = 0
    storage = bytearray(symbols.size + 4)
    cdef u32* moved = <u32*>start_of(storage)
    cdef u8* record
    cdef Sym kind
    append(kept, symbols.data, min(symbols.size, at))
    while at < symbols.size:
        size, kind = checked_size(symbols, at), <Sym>record_kind(symbols.data + at)
        if size % 4 or opens_scope(kind) and size < SCOPE_NEXT + 4:
            fault(at, "{} bytes are not a possible size for kind {:#06x}", size, kind)
        if dropped_scopes or not (is_public(kind) if types is None else describes_code(kind)):
            dropped_scopes = dropped_scopes + opens_scope(kind) - closes_scope(kind)
        else:
            moved[at // 4] = <u32>kept.size
            append(kept, symbols.data + at, size)
            if types is not None:
                types.renumber_symbol(kept.data + kept.size - size, at)
            if is_procedure(kind):
                add_reference(references, symbols.data + at, at, moved[at // 4], module)
        at += size
    at = 4
    while at < kept.size:
        record = kept.data + at
        kind = <Sym>record_kind(record)
        if opens_scope(kind):
            store32(record + SCOPE_PARENT, moved_to(moved, symbols.size, load32(record + SCOPE_PARENT)))
            store32(record + SCOPE_END, moved_to(moved, symbols.size, load32(record + SCOPE_END)))
        if is_procedure(kind) or kind == Sym.S_THUNK32:
            store32(record + SCOPE_NEXT, moved_to(moved, symbols.size, load32(record + SCOPE_NEXT)))
        at += record_size(record)
    return contents(kept), contents(references)


def keep_private_ranges(data, bytes publics, u16 module):
    """As `keep_symbols`, but only the ranges of code that a reader would credit to the public symbol before them.

    They are those that start at none of the sorted addresses in `publics`, and all get one name. With no `publics` they
    are, as link.exe has it, the static functions under their own names.
    """
    held = []
    cdef Bytes symbols = borrow(data, held)
    cdef Vector* kept = new_vector(held)
    cdef Vector* references = new_vector(held)
    cdef size_t at = 4, size, start
    cdef const u8* record
    cdef Sym kind
    append(kept, symbols.data, min(symbols.size, at))
    while at < symbols.size:
        size, record, start = checked_size(symbols, at), symbols.data + at, kept.size
        kind = <Sym>record_kind(record)
        if publics is None:
            if kind == Sym.S_LPROC32:
                add_reference(references, record, at, <u32>start, module)
                memcpy(add_procedure(kept, size) + PROC_LENGTH, record + PROC_LENGTH, size - PROC_LENGTH)
                store32(kept.data + start + PROC_TYPE, 0)
        elif is_procedure(kind) and size > PROC_NAME:
            add_range(kept, publics, record + PROC_SECTION, record + PROC_OFFSET, record + PROC_LENGTH)
        elif kind == Sym.S_SEPCODE and size >= SEPCODE_SECTION + 2:
            add_range(kept, publics, record + SEPCODE_SECTION, record + SEPCODE_OFFSET, record + SEPCODE_LENGTH)
        at += size
    return contents(kept), contents(references)


cdef int add_range(Vector* kept, bytes publics, const u8* section, const u8* offset, const u8* length) except -1:
    cdef Vector addresses = Vector(<u8*>publics, len(publics), 0)
    cdef u64 address = <u64>load16(section) << 32 | load32(offset)
    cdef size_t count = count_up_to(&addresses, sizeof(u64), address)
    cdef u8* record
    if load16(section) and not (count and (<const u64*>addresses.data)[count - 1] == address):
        record = add_procedure(kept, PROC_NAME + len(PRIVATE_NAME) + 1)
        store16(record + PROC_SECTION, load16(section))
        store32(record + PROC_OFFSET, load32(offset))
        store32(record + PROC_LENGTH, load32(length))
        memcpy(record + PROC_NAME, <const char*>PRIVATE_NAME, len(PRIVATE_NAME))
    return 0


cdef u8* add_procedure(Vector* kept, size_t size) except NULL:
    """Append a blank S_LPROC32 of at least this size, and its S_END."""
    size = align4(size)
    cdef u8* record = <u8*>memset(extend(kept, size + 4), 0, size + 4)
    store32(record, <u32>Sym.S_LPROC32 << 16 | <u16>(size - 2))
    store32(record + SCOPE_END, <u32>(kept.size - 4))
    store32(record + size, <u32>Sym.S_END << 16 | 2)
    return record


cdef int add_reference(Vector* references, const u8* procedure, size_t at, u32 offset, u16 module) except -1:
    cdef size_t size = record_size(procedure), end = skip_name(procedure, PROC_NAME, size)
    cdef bint is_global = <Sym>record_kind(procedure) in (Sym.S_GPROC32, Sym.S_GPROC32_ID)
    if end > size:
        fault(at, "a procedure's name is cut short")
    return add_named_record(references, Sym.S_PROCREF if is_global else Sym.S_LPROCREF, 0, offset, module,
                            procedure + PROC_NAME, end - 1 - PROC_NAME)


@cython.final
cdef class KeptTypes:
    """The types and ids that functions need for their names and signatures, copied when they are first named.

    A class, union or enum becomes a forward reference, so its members are never reached. It keeps its size, from which
    readers work out the length of an array in a signature.
    """

    cdef list streams, kept, storage  # All by TYPE and ITEM.
    cdef u32* indices[2]  # For each record its new index, UNSEEN or OPEN.
    cdef u32 counts[2]  # Of the kept records.
    cdef u32 fields[MOST_FIELDS]
    cdef u32 symbol_fields[MOST_FIELDS]

    def __cinit__(self, types, ids):
        self.streams, self.kept = [TypeRecords(types), TypeRecords(ids)], [bytearray(), bytearray()]
        self.storage = [bytearray(4 * stream.count) for stream in self.streams]
        self.indices = [<u32*>start_of(self.storage[TYPE]), <u32*>start_of(self.storage[ITEM])]
        lead_to_definitions(self.streams[TYPE])

    def records(self, bint ids):
        """The number of kept records, and their bytes."""
        return self.counts[ids], self.kept[ids]

    def renumber_lines(self, data):
        """Change the indices in a module's writable subsections."""
        held = []
        cdef Bytes section = borrow(data, held)
        cdef u8* writable = borrow_writable(data, held)
        cdef SubsectionSpan span = subsections_from(0)
        cdef size_t at, end
        while next_subsection(section, &span):
            if span.kind == Subsection.DEBUG_S_INLINEELINES:
                at = span.start + 4
                while at < span.end:
                    end = skip_inlinee(section, &span, at)
                    self.renumber(writable + at, ITEM, at)
                    at = end
            elif span.kind == Subsection.DEBUG_S_CROSSSCOPEEXPORTS:
                at = span.start
                while at + EXPORT_SIZE <= span.end:  # The module's own index has bit 31 set if it is an id's.
                    self.renumber(writable + at + 4, load32(writable + at) >> 31, at)
                    at += EXPORT_SIZE

    cdef int renumber_symbol(self, u8* record, size_t at) except -1:
        cdef int count = symbol_fields(record, record_size(record), self.symbol_fields), which
        if count < 0:
            fault(at, "the fields of kind {:#06x} do not fit the record", record_kind(record))
        for which in range(count):
            self.renumber(record + (self.symbol_fields[which] >> 1), self.symbol_fields[which] & ITEM, at)
        return 0

    cdef int renumber(self, u8* field, u32 stream, size_t at) except -1:
        """Keep the record that the field names, after all that it needs. Faults are laid at `at`, which led to them."""
        cdef u32* index = self.index_of(load32(field), stream, at)
        if index != NULL:
            stack = [load32(field) << 1 | stream] if index[0] == UNSEEN else None
            while stack:
                self.visit(stack, at)
            store32(field, index[0])
        return 0

    cdef u32* index_of(self, u32 index, u32 stream, size_t at) except? NULL:
        """NULL for a built-in type, and for an index with bit 31, which goes through the module's imports."""
        if index < FIRST_INDEX or index >> 31:
            return NULL
        if index - FIRST_INDEX >= (<TypeRecords>self.streams[stream]).count:
            fault(at, "the record leads to index {:#x}, which does not exist", index)
        return self.indices[stream] + (index - FIRST_INDEX)

    cdef int visit(self, list stack, size_t at) except -1:
        """On its first visit the top record stacks itself again and those that it names. On its second it is copied."""
        cdef u32 top = stack.pop(), index = top >> 1, stream = top & ITEM
        cdef u32* own = self.index_of(index, stream, at)
        cdef u32* named
        cdef u8* field
        cdef int which
        if own[0] > OPEN:
            return 0
        cdef TypeRecords records = self.streams[stream]
        cdef const u8* source = record_at(records, index - FIRST_INDEX)
        cdef bytearray record = bytearray(source[:record_size(source)])
        cdef int count = type_fields(source, len(record), self.fields)
        if count < 0:
            fault(at, "the record leads to index {:#x}, whose kind {:#06x} is unknown or cut short", index,
                  record_kind(source))
        make_forward_reference(start_of(record), self.fields, count)
        if own[0] == UNSEEN:
            stack.append(top)
        for which in range(count):
            field = start_of(record) + (self.fields[which] >> 1)
            named = self.index_of(load32(field), self.fields[which] & ITEM, at)
            if named != NULL and own[0] == OPEN:
                store32(field, named[0] if named[0] > OPEN else <u32>NOT_TRANSLATED)  # A cycle is cut.
            elif named != NULL and named[0] == UNSEEN and named != own:
                stack.append(load32(field) << 1 | self.fields[which] & ITEM)
        if own[0] == OPEN:
            self.kept[stream] += record
            own[0] = FIRST_INDEX + self.counts[stream]
            self.counts[stream] += 1
        else:
            own[0] = OPEN
        return 0


cdef int lead_to_definitions(TypeRecords types) except -1:
    """Give each forward reference the offset of its definition, which has the size."""
    cdef const u8* record
    cdef size_t number, size, end
    cdef Tag tag
    definitions, forward = {}, []
    for number in range(types.count):
        record = record_at(types, number)
        size = record_size(record)
        if read_tag(record, size, &tag) and tag.size_at:
            end = skip_name(record, tag.name_end, size) if tag.properties & HAS_UNIQUE_NAME else tag.name_end
            names = record[tag.name:min(end, size)]
            if tag.properties & FORWARD_REFERENCE:
                forward.append((number, names))
            else:
                definitions[names] = types.offsets[number]
    for number, names in forward:
        types.offsets[number] = definitions.get(names, types.offsets[number])
    return 0


cdef void make_forward_reference(u8* record, const u32* fields, int count) noexcept:
    """If it is a class, union or enum."""
    cdef Leaf kind = <Leaf>record_kind(record)
    cdef size_t properties = TAG_PROPERTIES
    cdef int which
    cdef Tag tag
    if read_tag(record, record_size(record), &tag):
        if kind in (Leaf.LF_CLASS2, Leaf.LF_STRUCTURE2, Leaf.LF_INTERFACE2, Leaf.LF_UNION2):
            properties = TAG2_PROPERTIES
        else:
            store16(record + TAG_COUNT, 0)
        store16(record + properties, tag.properties | FORWARD_REFERENCE)
        for which in range(count):
            if kind != Leaf.LF_ENUM or fields[which] >> 1 != ENUM_UNDERLYING:
                store32(record + (fields[which] >> 1), 0)
