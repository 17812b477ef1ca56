"""Checks one module: an object's .debug$S sections and relocations, or a stream of a PDB.

A length that cannot be followed raises `Malformed`. Whatever else is wrong is logged, and the walk goes on.

lld turns scope openers that it does not know into S_SKIP, and leaves the end offset 0 in a scope that outlasts its
subsection. After either sign, a fault in the scopes counts as one of its departures.
"""

cimport cython

from typemerge._base.native.buffers cimport Bytes, Vector, append32, borrow, fault, load32, release, u32, u64
from typemerge._tools.verify._findings cimport DEPARTURE, ERROR, flag, flag_as
from typemerge._tools.verify._marks cimport is_marked, mark, new_marks
from typemerge.codeview._kinds cimport Subsection, Sym
from typemerge.codeview.indices cimport CUT_SHORT, ITEM, checked_size, record_kind, record_size
from typemerge.codeview.leaves cimport skip_name
from typemerge.codeview.subsections cimport (
    BLOCK_HEADER, BLOCK_LINES, BLOCK_SIZE, INLINEE_FILE, INLINEE_MORE_FILES, LINES_HEADER, SubsectionSpan,
    checksum_fits, line_size, next_subsection, skip_checksum, skip_inlinee, subsections_from,
)
from typemerge.codeview.symbols cimport (
    SCOPE_END, SCOPE_PARENT, closes_scope, is_procedure, kind_in_pdb, opens_scope, string_field, symbol_fields,
    symbol_name,
)
from typemerge.coff._object cimport ObjectFile, Relocations
from typemerge.pdb._addresses cimport FRAME_DATA_SIZE, FRAME_PROGRAM


cdef inline bint is_cross_module(u32 index) noexcept nogil:
    """Link-time code generation writes such ids. They name an entry of the module's imports, and no record."""
    return index >> 31


def find_subsections(data, size_t at, u32 kind):
    held = []
    cdef Bytes section = borrow(data, held)
    cdef SubsectionSpan span = subsections_from(at)
    found = []
    while next_subsection(section, &span):
        if span.kind == kind:
            found.append((span.start, span.end))
    return found


def check_relocations(ObjectFile coff not None, size_t number, size_t size, place):
    cdef Relocations relocations
    cdef size_t which
    cdef u32 offset
    if not 1 <= number <= coff.section_count:
        raise IndexError(number)
    coff.relocations(number - 1, &relocations)
    for which in range(relocations.count):
        offset = relocations.entries[which].VirtualAddress - coff.headers[number - 1].VirtualAddress
        if <u64>offset + 2 > size:  # The narrowest is a section number.
            flag(place, "file-format", offset, "a relocation lies outside the section")
        elif relocations.entries[which].SymbolTableIndex >= coff.symbol_count:
            flag(place, "file-format", offset, "a relocation names symbol {}, and there are {}",
                 relocations.entries[which].SymbolTableIndex, coff.symbol_count)
    return relocations.count


cdef int check_symbol(Targets targets, const u8* record, place, size_t at) except -1 nogil:
    cdef size_t size = record_size(record), name = symbol_name(record, size)
    cdef u32 kind = record_kind(record), index
    cdef size_t string = string_field(<Sym>kind)
    cdef int count = symbol_fields(record, size, targets.fields), which
    if targets.linked and size % 4:
        flag(place, "symbol-records", at, "the record's {} bytes are no multiple of 4", size)
    if count == CUT_SHORT or string + 4 > size or name and skip_name(record, name, size) > size:
        return flag(place, "symbol-records", at, "the fields of kind {:#06x} do not fit the record", kind)
    for which in range(count):
        index = load32(record + (targets.fields[which] >> 1))
        if not is_cross_module(index):
            targets.check(index, targets.fields[which] & ITEM, place, "symbol-records", at, True)
    if string and load32(record + string) >= max(targets.strings.size, <size_t>1):
        flag_as(ERROR if <Sym>kind == Sym.S_FILESTATIC else DEPARTURE, place, "symbol-records", at,
                "the string table has no string at offset {:#x}", load32(record + string))
    return 0


@cython.final
cdef class ModuleChecker:
    cdef Targets targets
    cdef list held
    cdef bint skipped  # An S_SKIP was seen.
    cdef Vector scopes  # The offsets of the open ones.
    cdef Bytes procedures, file_ids  # Marks.

    def __cinit__(self, Targets targets not None):
        self.targets, self.held = targets, []

    def __dealloc__(self):
        release(&self.scopes)

    def check_symbols(self, data, place):
        cdef Bytes symbols = borrow(data, self.held)
        self.procedures = new_marks(symbols.size, self.held)
        with nogil:
            self.walk(symbols, 4, place)
            self.leave_scopes(place)
        return self.procedures.data[:self.procedures.size]

    def read_checksums(self, data, place):
        cdef Bytes entries = borrow(data, self.held)
        cdef size_t at = 0
        cdef u32 name
        self.file_ids, names = new_marks(entries.size, self.held), []
        while at < entries.size:
            if not checksum_fits(entries.data, at, entries.size):
                flag(place, "subsections", at, "a file's checksum is cut short")
                break
            name = load32(entries.data + at)
            if name >= self.targets.strings.size:
                flag(place, "subsections", at, "the string table has no file name at offset {:#x}", name)
            mark(self.file_ids, at)
            names.append(name)
            at = skip_checksum(entries.data, at)
        return names

    def check_subsections(self, data, size_t at, place):
        cdef Bytes section = borrow(data, self.held)
        cdef SubsectionSpan span = subsections_from(at)
        with nogil:
            self.scopes.size = 0
            while next_subsection(section, &span):
                if span.kind == Subsection.DEBUG_S_SYMBOLS and not self.targets.linked:
                    self.walk(Bytes(section.data, span.end), span.start, place)
                elif span.kind == Subsection.DEBUG_S_LINES:
                    self.check_lines(section, &span, place)
                elif span.kind == Subsection.DEBUG_S_INLINEELINES:
                    self.check_inlinees(section, &span, place)
                elif span.kind == Subsection.DEBUG_S_FRAMEDATA:
                    self.check_frames(section, &span, place)
            self.leave_scopes(place)

    cdef int walk(self, Bytes symbols, size_t at, place) except -1 nogil:
        cdef size_t size
        cdef Sym kind
        while at < symbols.size:
            size = checked_size(symbols, at)
            kind = <Sym>record_kind(symbols.data + at)
            check_symbol(self.targets, symbols.data + at, place, at)
            if opens_scope(kind):
                self.open_scope(symbols, at, place)
            elif closes_scope(kind):
                self.close_scope(symbols, at, place)
            self.skipped |= kind == Sym.S_SKIP
            if self.targets.linked and (kind_in_pdb(kind) != kind or kind == Sym.S_PROC_ID_END):
                flag_as(DEPARTURE if kind == Sym.S_LPROC32_DPC_ID else ERROR, place, "scopes", at,
                        "kind {:#06x} is for objects, and a linker must convert it", kind)
            at += size
        return 0

    cdef int open_scope(self, Bytes symbols, size_t at, place) except -1 nogil:
        cdef const u8* record = symbols.data + at
        cdef Sym kind = <Sym>record_kind(record)
        cdef u32 parent = load32(self.scopes.data + self.scopes.size - 4) if self.scopes.size else 0
        cdef bint excused
        if record_size(record) < SCOPE_END + 4:
            fault(at, "the record is too short to open a scope")
        append32(&self.scopes, <u32>at)
        if not self.targets.linked:
            return 0
        if is_procedure(kind) or kind in (Sym.S_GMANPROC, Sym.S_LMANPROC):
            mark(self.procedures, at)
        # Separated code stands after its procedure's end, and still names it.
        if load32(record + SCOPE_PARENT) != parent and not (kind == Sym.S_SEPCODE and parent == 0):
            excused = self.skipped or parent != 0 and load32(symbols.data + parent + SCOPE_END) == 0
            flag_as(DEPARTURE if excused else ERROR, place, "scopes", at,
                    "the scope's parent is at {:#x}, not at {:#x}", parent, load32(record + SCOPE_PARENT))
        return 0

    cdef int close_scope(self, Bytes symbols, size_t at, place) except -1 nogil:
        cdef u32 opener, end
        cdef bint inlined
        if not self.scopes.size:
            return flag_as(DEPARTURE if self.skipped else ERROR, place, "scopes", at, "no scope is open to end")
        self.scopes.size -= 4
        opener = load32(self.scopes.data + self.scopes.size)
        inlined = <Sym>record_kind(symbols.data + opener) in (Sym.S_INLINESITE, Sym.S_INLINESITE2)
        end = load32(symbols.data + opener + SCOPE_END)
        if inlined != (<Sym>record_kind(symbols.data + at) == Sym.S_INLINESITE_END):
            flag_as(DEPARTURE if self.skipped else ERROR, place, "scopes", at,
                    "kind {:#06x} cannot end the scope at {:#x}", record_kind(symbols.data + at), opener)
        elif self.targets.linked and end != at:
            flag_as(DEPARTURE if self.skipped or end == 0 else ERROR, place, "scopes", opener,
                    "the scope ends at {:#x}, not at {:#x}", at, end)
        return 0

    cdef int leave_scopes(self, place) except -1 nogil:
        if self.scopes.size:
            flag(place, "scopes", load32(self.scopes.data + self.scopes.size - 4), "the scope never ends")
        return 0

    cdef int check_file(self, Bytes section, size_t at, place) except -1 nogil:
        if not is_marked(self.file_ids, load32(section.data + at)):
            flag(place, "subsections", at, "file id {:#x} names no checksum entry", load32(section.data + at))
        return 0

    cdef int check_lines(self, Bytes section, const SubsectionSpan* span, place) except -1 nogil:
        cdef size_t at = span.start + LINES_HEADER
        cdef u64 lines, size
        if at > span.end:
            return flag(place, "subsections", span.start, "the header of the lines is cut short")
        while at < span.end:
            if span.end - at < BLOCK_HEADER:
                return flag(place, "subsections", at, "a block of lines is cut short")
            lines, size = load32(section.data + at + BLOCK_LINES), load32(section.data + at + BLOCK_SIZE)
            if size > span.end - at or size < BLOCK_HEADER + lines * line_size(section.data + span.start):
                return flag(place, "subsections", at, "a block of {:,} lines cannot have {:,} bytes here", lines,
                            size)
            self.check_file(section, at, place)
            at += <size_t>size
        return 0

    cdef int check_inlinees(self, Bytes section, const SubsectionSpan* span, place) except -1 nogil:
        cdef size_t at = span.start + 4, end, extra
        if at > span.end or load32(section.data + span.start) > 1:
            return flag(place, "subsections", span.start, "the inlinee lines have no known signature")
        while at < span.end:
            end = skip_inlinee(section, span, at)
            if not is_cross_module(load32(section.data + at)):
                self.targets.check(load32(section.data + at), ITEM, place, "subsections", at, True)
            self.check_file(section, at + INLINEE_FILE, place)
            for extra in range(at + INLINEE_MORE_FILES, end, 4):
                self.check_file(section, extra, place)
            at = end
        return 0

    cdef int check_frames(self, Bytes section, const SubsectionSpan* span, place) except -1 nogil:
        cdef size_t number, at
        cdef u32 program
        if (span.end - span.start) % FRAME_DATA_SIZE != 4:
            return flag(place, "frame-data", span.start, "the frame data is not an address and whole entries")
        for number in range((span.end - span.start) // FRAME_DATA_SIZE):
            at = span.start + 4 + number * FRAME_DATA_SIZE
            program = load32(section.data + at + FRAME_PROGRAM)
            if program and program >= self.targets.strings.size:
                flag(place, "frame-data", at, "the string table has no string at offset {:#x}", program)
        return 0
