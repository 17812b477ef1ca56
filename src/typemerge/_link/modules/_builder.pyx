"""Turns an object's .debug$S sections into a module's stream, and sets aside the symbols that are global.

Symbols are remapped and padded, and their scopes are tied together. The stream is
    u32 4, symbols, C13 subsections (lines and inlinee lines, then the file checksums), u32 0.
No address is written: each relocation becomes a fixup. What the linker discarded is left out. So is whatever has an
address that cannot be found, and that is counted.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_FromStringAndSize
from libc.string cimport memcpy, memset

from typemerge._base.native.buffers cimport (
    Bytes, Vector, align4, append, append32, borrow, borrow_writable, contents, extend, fault, load16, load32, release,
    store16, store32, sweep, u8, u16, u32,
)
from typemerge._link.modules._files cimport SourceFiles
from typemerge._link.modules.fixups cimport (
    FORM_MASK, IS_EXTERNAL, MODULE_NUMBER, OFFSET_AND_SECTION, TARGET_SHIFT, TYPE_OF_FUNCTION, External, Fixup,
)
from typemerge._link.modules.relocated cimport (
    NO_OFFSET, RelocatedField, RelocationReader, read_relocations, release_reader,
)
from typemerge._placement._table cimport DISCARDED, PLACED, UNKNOWN, SectionTable, state_of
from typemerge.codeview._kinds cimport CV_SIGNATURE_C13, FIRST_INDEX, NOT_TRANSLATED, Subsection, Sym
from typemerge.codeview.indices cimport (
    CUT_SHORT, DROPPED, ITEM, UNKNOWN_KIND, Space, checked_size, entry_at, make_space, record_kind,
)
from typemerge.codeview.leaves cimport skip_name
from typemerge.codeview.subsections cimport (
    INLINEE_FILE, INLINEE_MORE_FILES, LINES_FLAGS, LINES_HEADER, SubsectionSpan, checksum_fits, next_subsection,
    skip_block, skip_checksum, skip_inlinee, subsections_from,
)
from typemerge.codeview.symbols cimport (
    NAMED_NUMBER, PROC_TYPE, SCOPE_END, SCOPE_PARENT, closes_scope, has_fixed_layout, is_left_out_of_pdb, is_procedure,
    is_typedef_or_constant, kind_in_pdb, opens_scope, string_field, symbol_fields, symbol_name,
)
from typemerge.coff._object cimport ObjectFile, has_symbols
from typemerge.coff.relocations cimport SECTION_NUMBER, SECTION_OFFSET
from typemerge.pdb._addresses cimport FPO_SIZE, FRAME_DATA_SIZE, FRAME_PROGRAM
from typemerge.pdb._gsi cimport add_named_record

from typemerge._link.modules.module import ModuleContent, Part, Parts


cdef enum:
    IGNORE_BIT = 31
    DEBUG_S_XFGHASH_TYPE = 0xFF
    DEBUG_S_XFGHASH_VIRTUAL = 0x100

cdef RelocatedField NO_FIELD = RelocatedField(NO_OFFSET, NO_OFFSET, 0, 0, DISCARDED)


# A part of the module as it grows.
cdef struct Output:
    Vector data
    Vector fixups


cdef inline bint needs_no_address(Sym kind) noexcept nogil:
    return kind in (Sym.S_UDT, Sym.S_CONSTANT, Sym.S_OBJNAME, Sym.S_COMPILE, Sym.S_COMPILE2, Sym.S_COMPILE3,
                    Sym.S_ENVBLOCK, Sym.S_BUILDINFO, Sym.S_UNAMESPACE)


cdef inline bint is_odd(const SubsectionSpan* part) noexcept nogil:
    """Whether it is of an unknown kind, or should hold symbols and is empty. lld warns of these."""
    if part.kind >> IGNORE_BIT or DEBUG_S_XFGHASH_TYPE <= part.kind <= DEBUG_S_XFGHASH_VIRTUAL:
        return False
    if part.kind == Subsection.DEBUG_S_SYMBOLS:
        return part.start == part.end
    return not Subsection.DEBUG_S_SYMBOLS < part.kind <= Subsection.DEBUG_S_COFF_SYMBOL_RVA


cdef void release_output(Output* part) noexcept nogil:
    release(&part.data)
    release(&part.fixups)


cdef take_part(Output* part):
    taken = Part(PyByteArray_FromStringAndSize(<const char*>part.data.data, part.data.size), contents(&part.fixups))
    release_output(part)
    return taken


@cython.final
cdef class ModuleBuilder:
    """Builds one module. Call an `add_` method, `finish`, and then, in the order of the modules, `move_strings`."""

    cdef readonly size_t section, unlocated, unmapped, unbalanced, shortened
    cdef readonly u32 unknown_kind
    cdef readonly bint addressed, has_odd_subsection
    cdef list held
    cdef Space spaces[2]
    cdef bint is_for_image  # Otherwise it is for a type library, which takes only what needs no address.
    cdef Output symbols, lines, globals, frames, fpo
    cdef Vector typedefs, checksums, strings, scratch
    cdef Vector scopes  # The offset of each open scope's record.
    cdef Vector string_fields  # The offset in the stream of each symbol's reference to the string table,
    cdef Vector file_fields  # and of each file checksum's.
    cdef Vector file_ids  # Those that lines name: offsets in the checksums, which may come later.
    cdef size_t skipped_depth  # How many scopes are open within one that is being left out,
    cdef size_t skipped_start  # and where that one starts in its section.
    cdef RelocationReader relocations
    cdef const RelocatedField* field  # The section's next one. The last is followed by one at the highest offset.

    def __cinit__(self, index_map):
        self.held, self.field = [], &NO_FIELD
        self.spaces[0] = make_space(index_map.types.borrowed, index_map.types.own, self.held)
        self.spaces[1] = make_space(index_map.items.borrowed, index_map.items.own, self.held)
        append32(&self.symbols.data, CV_SIGNATURE_C13)

    def __dealloc__(self):
        release_output(&self.symbols)
        release_output(&self.lines)
        release_output(&self.globals)
        release_output(&self.frames)
        release_output(&self.fpo)
        release_reader(&self.relocations)
        release(&self.typedefs)
        release(&self.checksums)
        release(&self.strings)
        release(&self.scratch)
        release(&self.scopes)
        release(&self.string_fields)
        release(&self.file_fields)
        release(&self.file_ids)

    def add_object(self, ObjectFile coff not None, SectionTable table not None):
        """Take all that describes the sections that the linker kept. Only their states are read, and no address."""
        cdef size_t index
        cdef Bytes data
        self.is_for_image = True
        with nogil:
            # Symbols name types in no order. It is quicker to fetch the whole index map in one sweep first.
            sweep(<const u8*>self.spaces[0].own, 4 * (self.spaces[0].count - self.spaces[0].split))
            for index in range(coff.section_count):
                if state_of(table, index) != DISCARDED and has_symbols(coff, index):
                    self.section = 0
                    coff.section_data(index, &data)
                    self.field = read_relocations(&self.relocations, coff, table, index)
                    self.section = index + 1
                    if coff.headers[index].Name[7] == c"S":
                        self.add_section(data)
                    else:
                        self.add_fpo(data)
            self.field = &NO_FIELD

    def add_unplaced(self, data, size_t number):
        """Take from one section only what needs no address."""
        held = []
        cdef Bytes section = borrow(data, held)
        self.section = number
        with nogil:
            self.add_section(section)

    def add_global_records(self, data):
        """Take the typedefs and constants from another PDB's stream of symbol records."""
        held = []
        cdef Bytes records = borrow(data, held)
        cdef size_t at = 0, size
        with nogil:
            while at < records.size:
                size = checked_size(records, at)
                if is_typedef_or_constant(<Sym>record_kind(records.data + at)):
                    self.add_symbol(records.data + at, size, at)
                else:
                    self.addressed = True
                at += size

    def finish(self):
        """Also returns the typedefs and constants, which are the globals that need no address."""
        cdef size_t at, symbol_bytes
        cdef u8 end[4]
        while self.scopes.size:
            self.unbalanced += 1
            store32(end, 2 | <u32>Sym.S_END << 16)
            self.add_symbol(end, 4, 0)
        self.section = 0
        with nogil:
            self.check_file_ids()
            symbol_bytes = self.symbols.data.size
            if self.checksums.size:
                self.add_subsection(Subsection.DEBUG_S_FILECHKSMS, self.checksums.data, self.checksums.size)
            at = 0
            while at < self.checksums.size:
                append32(&self.file_fields, <u32>(symbol_bytes + self.lines.data.size - self.checksums.size + at))
                at = skip_checksum(self.checksums.data, at)
            for at in range(self.lines.fixups.size // sizeof(Fixup)):
                (<Fixup*>self.lines.fixups.data)[at].at += <u32>symbol_bytes
            append(&self.symbols.fixups, self.lines.fixups.data, self.lines.fixups.size)
            append(&self.symbols.data, self.lines.data.data, self.lines.data.size)
            append32(&self.symbols.data, 0)  # The size of the list of references to globals.
            release_output(&self.lines)
            if self.symbols.data.size == 8:  # With only that and the signature, the module needs no stream.
                self.symbols.data.size = symbol_bytes = 0
            release(&self.relocations.fields)
            release(&self.file_ids)
            release(&self.checksums)
        self.held.clear()  # The index map can go, though this builder may live on until there is an image.
        parts = Parts(take_part(&self.symbols), take_part(&self.globals), take_part(&self.frames), take_part(&self.fpo))
        typedefs = contents(&self.typedefs)
        release(&self.typedefs)
        return ModuleContent(parts, symbol_bytes, contents(&self.relocations.externals)), typedefs

    def move_strings(self, content, strings, SourceFiles files not None):
        """Make what `finish` returned refer to the PDB's string table, and return its source files' offsets there.

        `strings` adds a string to that table and returns its offset.
        """
        held = []
        cdef u8* stream = borrow_writable(content.parts.stream.data, held)
        cdef u8* frames = borrow_writable(content.parts.frame_data.data, held)
        cdef u8* field
        cdef size_t at
        for at in range(0, self.string_fields.size, 4):
            self.move_string(stream + load32(self.string_fields.data + at), strings)
        for at in range(0, len(content.parts.frame_data.data), FRAME_DATA_SIZE):
            self.move_string(frames + at + FRAME_PROGRAM, strings)
        for at in range(0, self.file_fields.size, 4):
            field = stream + load32(self.file_fields.data + at)
            store32(field, files.offset_of(self.string_at(load32(field))))
            store32(self.file_fields.data + at, load32(field))
        release(&self.strings)
        return contents(&self.file_fields)

    cdef inline bint has_address(self, size_t start, size_t end, bint is_global=False) noexcept nogil:
        """Whether the target of each relocation in this stretch of the section is in the image, at a known address.

        MSVC describes many external variables that are not in the program, and a module may be built before that is
        known. With `is_global`, such a record stays for now, and `apply_fixups` drops it.
        """
        cdef bint is_missing = False, is_unknown = False
        while self.field.at < start:
            self.field += 1
        cdef const RelocatedField* field = self.field
        while field.at < end:
            if not (is_global and field.kind & IS_EXTERNAL and field.state != UNKNOWN):
                is_missing, is_unknown = is_missing or field.state != PLACED, is_unknown or field.state == UNKNOWN
                if field.kind & IS_EXTERNAL:
                    (<External*>self.relocations.externals.data)[field.kind >> TARGET_SHIFT].state = field.state
            field += 1
        self.unlocated += is_unknown
        return not is_missing

    cdef inline int forbid_addresses(self, size_t start, size_t end) except -1 nogil:
        """For a stretch of the section whose bytes we rely on. A fixup would change them after they were checked."""
        cdef const RelocatedField* field = self.field
        while field.at < end:
            if field.end > start:
                fault(field.at, "a relocation is where no address belongs")
            field += 1
        return 0

    cdef inline int add_fixups(self, size_t start, size_t end, Output* part, size_t to) except -1 nogil:
        """For the stretch that `has_address` was last asked about, which has been copied to offset `to` of the part."""
        cdef const RelocatedField* field = self.field
        cdef Fixup fixup
        cdef Fixup* last
        while field.at < end:
            if field.end > end:
                fault(field.at, "a relocation is where no address belongs")
            fixup = Fixup(<u32>(to + field.at - start), field.kind, 0)
            if fixup.kind & FORM_MASK != SECTION_NUMBER:
                fixup.addend = load32(part.data.data + fixup.at) + field.offset
            else:
                fixup.addend = load16(part.data.data + fixup.at)
                last = <Fixup*>(part.fixups.data + part.fixups.size) - 1 if part.fixups.size else NULL
                if last and not fixup.addend and last.at + 4 == fixup.at:
                    if last.kind == fixup.kind - SECTION_NUMBER + SECTION_OFFSET:
                        last.kind, field = last.kind - SECTION_OFFSET + OFFSET_AND_SECTION, field + 1
                        continue
            append(&part.fixups, &fixup, sizeof(Fixup))
            field += 1
        return 0

    cdef int check_file_ids(self) except -1 nogil:
        cdef size_t at = 0, file
        self.scratch.size = 0
        cdef u8* starts = <u8*>memset(extend(&self.scratch, self.checksums.size + 1), 0, self.checksums.size + 1)
        while at < self.checksums.size:
            starts[at] = True
            at = skip_checksum(self.checksums.data, at)
        for at in range(0, self.file_ids.size, 4):
            file = load32(self.file_ids.data + at)
            if file >= self.checksums.size or not starts[file]:
                fault(0, "the lines name a file at offset {:#x}, where no file checksum starts", file)
        return 0

    cdef Bytes string_at(self, u32 offset) except *:
        cdef size_t end = skip_name(self.strings.data, offset, self.strings.size)
        if end > self.strings.size:
            fault(0, "string offset {:#x} is outside the string table", offset)
        return Bytes(self.strings.data + offset, end - 1 - offset)

    cdef int move_string(self, u8* field, add_string) except -1:
        cdef Bytes text = self.string_at(load32(field))
        store32(field, add_string(text.data[:text.size]))
        return 0

    cdef int add_section(self, Bytes section) except -1 nogil:
        cdef SubsectionSpan part = subsections_from(4)
        cdef size_t record, size
        # Import libraries and converted resources have an older format that holds nothing of use.
        if section.size < 4 or load32(section.data) != CV_SIGNATURE_C13:
            return 0
        while next_subsection(section, &part):
            self.has_odd_subsection |= is_odd(&part)
            if part.kind == Subsection.DEBUG_S_SYMBOLS:
                record = part.start
                while record < part.end:
                    size = checked_size(Bytes(section.data, part.end), record)
                    self.sift_symbol(section.data + record, size, record)
                    record += size
            elif not self.is_for_image or part.start == part.end:
                pass
            elif part.kind == Subsection.DEBUG_S_LINES:
                self.add_lines(section, &part)
            elif part.kind == Subsection.DEBUG_S_INLINEELINES:
                self.add_inlinees(section, &part)
            elif part.kind == Subsection.DEBUG_S_FRAMEDATA:
                self.add_frames(section, &part)
            elif part.kind == Subsection.DEBUG_S_FILECHKSMS:
                self.add_checksums(section, &part)
            elif part.kind == Subsection.DEBUG_S_STRINGTABLE:
                if self.strings.size:
                    fault(part.start, "the object has a second string table")
                append(&self.strings, section.data + part.start, part.end - part.start)
        if self.skipped_depth:  # It would take the symbols of all later sections along.
            fault(self.skipped_start, "the scope that starts here has no end")
        return 0

    cdef int sift_symbol(self, const u8* record, size_t size, size_t at) except -1 nogil:
        """A scope that is left out takes all that is in it along."""
        cdef Sym kind = <Sym>record_kind(record)
        if self.skipped_depth:
            self.skipped_depth += opens_scope(kind) - closes_scope(kind)
        elif is_left_out_of_pdb(kind):
            pass
        elif (self.has_address(at, at + size, kind in (Sym.S_GDATA32, Sym.S_GTHREAD32)) if self.is_for_image
              else needs_no_address(kind)):
            self.add_symbol(record, size, at)
        else:
            self.skipped_depth, self.skipped_start = opens_scope(kind), at
        return 0

    cdef int add_symbol(self, const u8* source, size_t size, size_t at) except -1 nogil:
        """`at` is where the record was in its section."""
        self.scratch.size = 0
        cdef u32* fields = <u32*>extend(&self.scratch, size)  # The list of its indices is no longer than it is.
        cdef Sym kind = <Sym>record_kind(source)
        cdef int count = symbol_fields(source, size, fields), which
        cdef size_t offset = self.symbols.data.size, padded = align4(size), name = symbol_name(source, size)
        cdef size_t string = string_field(kind)
        cdef u8* record
        if count == UNKNOWN_KIND:
            self.unknown_kind = self.unknown_kind or kind or 0xFFFF
            return 0
        if count == CUT_SHORT or opens_scope(kind) and size < SCOPE_END + 4 or string and size < string + 4 or (
            name and skip_name(source, name, size) > size
        ):
            fault(at, "the fields of this symbol of kind {:#06x} do not fit its length", kind)
        if padded - 2 > 0xFFFF:
            fault(at, "the symbol is too long to be padded")
        if closes_scope(kind) and not self.scopes.size:
            self.unbalanced += 1
            return 0
        if self.field.at < at + size:
            self.forbid_addresses(at, at + 4 + (SCOPE_END if opens_scope(kind) else string))
            self.forbid_addresses(at + (name or size) if has_fixed_layout(kind) else at, at + size)
            for which in range(count):
                self.forbid_addresses(at + (fields[which] >> 1), at + (fields[which] >> 1) + 4)
        cdef bint is_typedef = not self.scopes.size and is_typedef_or_constant(kind)
        record = extend(&self.typedefs if is_typedef else &self.symbols.data, padded)
        store32(record + padded - 4, 0)
        memcpy(record, source, size)
        store16(record, <u16>(padded - 2))
        for which in range(count):
            self.remap(record + (fields[which] >> 1), fields[which] & ITEM)
        if is_typedef:
            return 0
        if string:
            append32(&self.string_fields, <u32>(offset + string))
        if opens_scope(kind):
            store32(record + SCOPE_PARENT, load32(self.scopes.data + self.scopes.size - 4) if self.scopes.size else 0)
            append32(&self.scopes, <u32>offset)
        elif closes_scope(kind):
            self.close_scope(record, offset)
        if is_procedure(kind):
            self.name_type(record, offset)
        if is_procedure(kind) or kind == Sym.S_ANNOTATION:
            self.add_reference(record, padded, offset)
        if kind in (Sym.S_GDATA32, Sym.S_GTHREAD32):
            self.symbols.data.size = offset
            return self.add_global(record, size, at)
        if kind in (Sym.S_LDATA32, Sym.S_LTHREAD32) and not self.scopes.size:
            self.add_global(record, size, at)
        return self.add_fixups(at, at + size, &self.symbols, offset)

    cdef int add_global(self, const u8* record, size_t size, size_t at) except -1 nogil:
        append(&self.globals.data, record, align4(size))
        return self.add_fixups(at, at + size, &self.globals, self.globals.data.size - align4(size))

    cdef int add_reference(self, const u8* symbol, size_t size, size_t offset) except -1 nogil:
        """The global record by which a debugger finds the procedure or annotation at `offset` of the module."""
        cdef Sym kind = <Sym>record_kind(symbol)
        cdef size_t name = symbol_name(symbol, size), length = skip_name(symbol, name, size) - 1 - name if name else 0
        cdef Fixup module = Fixup(<u32>self.globals.data.size + NAMED_NUMBER, MODULE_NUMBER, 0)
        kind = (Sym.S_PROCREF if kind in (Sym.S_GPROC32, Sym.S_GPROC32EX) else Sym.S_LPROCREF if name
                else Sym.S_ANNOTATIONREF)
        self.shortened += add_named_record(&self.globals.data, kind, 0, <u32>offset, 0, symbol + name, length)
        return append(&self.globals.fixups, &module, sizeof(Fixup))

    cdef void close_scope(self, u8* record, size_t offset) noexcept nogil:
        self.scopes.size -= 4
        cdef u8* opener = self.symbols.data.data + load32(self.scopes.data + self.scopes.size)
        cdef bint inlined = <Sym>record_kind(opener) in (Sym.S_INLINESITE, Sym.S_INLINESITE2)
        store32(opener + SCOPE_END, <u32>offset)
        store16(record + 2, Sym.S_INLINESITE_END if inlined else Sym.S_END)

    cdef int name_type(self, u8* record, size_t offset) except -1 nogil:
        """In an object a procedure may name its id; in a PDB it names its type. The ids may not all be stored yet."""
        cdef Sym kind = kind_in_pdb(<Sym>record_kind(record))
        cdef Fixup fixup = Fixup(<u32>offset + PROC_TYPE, TYPE_OF_FUNCTION, load32(record + PROC_TYPE))
        if kind == <Sym>record_kind(record):
            return 0
        store16(record + 2, kind)
        return append(&self.symbols.fixups, &fixup, sizeof(Fixup))

    cdef void remap(self, u8* field, u32 stream) noexcept nogil:
        cdef u32 index = load32(field), entry = DROPPED
        if index < FIRST_INDEX:
            return
        if index - FIRST_INDEX < self.spaces[stream].count:
            entry = entry_at(&self.spaces[stream], index - FIRST_INDEX)
            # A type that was dropped has had its warning.
            if entry == DROPPED or entry & ITEM == stream:
                store32(field, entry >> 1)
                return
        self.unmapped += 1
        store32(field, NOT_TRANSLATED)

    cdef u8* add_subsection(self, u32 kind, const u8* data, size_t size) except NULL nogil:
        append32(&self.lines.data, kind)
        append32(&self.lines.data, <u32>size)
        cdef u8* out = extend(&self.lines.data, align4(size))
        memset(out + size, 0, align4(size) - size)
        return <u8*>memcpy(out, data, size)

    cdef int add_lines(self, Bytes section, const SubsectionSpan* part) except -1 nogil:
        cdef size_t at = part.start + LINES_HEADER, end
        if at > part.end:
            fault(part.start, "the line table is cut short")
        if not self.has_address(part.start, at):
            return 0
        self.forbid_addresses(part.start + LINES_FLAGS, part.end)
        while at < part.end:
            end = skip_block(section.data, part, at)
            append32(&self.file_ids, load32(section.data + at))
            at = end
        at = self.add_subsection(part.kind, section.data + part.start, part.end - part.start) - self.lines.data.data
        return self.add_fixups(part.start, part.start + LINES_FLAGS, &self.lines, at)

    cdef int add_inlinees(self, Bytes section, const SubsectionSpan* part) except -1 nogil:
        cdef u8* out = self.add_subsection(part.kind, section.data + part.start, part.end - part.start)
        cdef size_t at = part.start + 4, end
        if at > part.end or load32(section.data + part.start) > 1:
            fault(part.start, "the inlinee lines have no known signature")
        while at < part.end:
            end = skip_inlinee(section, part, at)
            append32(&self.file_ids, load32(section.data + at + INLINEE_FILE))
            if end > at + INLINEE_MORE_FILES:
                append(&self.file_ids, section.data + at + INLINEE_MORE_FILES, end - at - INLINEE_MORE_FILES)
            self.remap(out + at - part.start, ITEM)
            at = end
        return 0

    cdef int add_checksums(self, Bytes section, const SubsectionSpan* part) except -1 nogil:
        """A file's id is the offset of its entry, so the layout must stay as it is."""
        cdef size_t at = part.start
        if self.checksums.size:
            fault(at, "the object has a second table of file checksums")
        while at < part.end:
            if not checksum_fits(section.data, at, part.end):
                fault(at, "the file checksum is cut short")
            at = skip_checksum(section.data, at)
        append(&self.checksums, section.data + part.start, part.end - part.start)
        memset(extend(&self.checksums, at - part.end), 0, at - part.end)
        return 0

    cdef int add_frames(self, Bytes section, const SubsectionSpan* part) except -1 nogil:
        """The entries' addresses count from the word before them."""
        cdef size_t at = part.start + 4
        cdef u8* frame
        if (part.end - part.start) % FRAME_DATA_SIZE != 4:
            fault(part.start, "the frame data is not a whole number of entries")
        if self.has_address(part.start, at):
            while at < part.end:
                frame = <u8*>memcpy(extend(&self.frames.data, FRAME_DATA_SIZE), section.data + at, FRAME_DATA_SIZE)
                store32(frame, load32(frame) + load32(section.data + part.start))
                self.add_fixups(part.start, part.start + 4, &self.frames, frame - self.frames.data.data)
                at += FRAME_DATA_SIZE
        return 0

    cdef int add_fpo(self, Bytes section) except -1 nogil:
        cdef size_t at
        if section.size % FPO_SIZE:
            fault(0, "the FPO data is not a whole number of entries")
        for at in range(section.size // FPO_SIZE):
            if self.has_address(at * FPO_SIZE, (at + 1) * FPO_SIZE):
                append(&self.fpo.data, section.data + at * FPO_SIZE, FPO_SIZE)
                self.add_fixups(at * FPO_SIZE, (at + 1) * FPO_SIZE, &self.fpo, self.fpo.data.size - FPO_SIZE)
        return 0
