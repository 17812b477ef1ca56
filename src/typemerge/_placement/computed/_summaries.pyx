"""Writes an object's summary, whose layout is in `summary.pxd`, and reads the parts of one that Python needs."""

cimport cython
from libc.string cimport memchr, memcmp, memcpy, memset, strlen

from typemerge._base.native.buffers cimport (
    Bytes, Vector, append, append32, borrow, contents, extend, fault, load32, release, u8, u32, u64,
)
from typemerge._placement._table cimport (
    DISCARDED, NO_ADDRESS, PLACED, PublicSymbol, PublicSymbols, SectionTable, name_key,
)
from typemerge._placement.computed._selection cimport COMMON_SYMBOL, LLD_MINGW, SectionFacts, Selection
from typemerge._placement.computed.summary cimport (
    ABSOLUTE, ALIAS, COMMON, CONTESTS, DATA, DIRECTIVES, EDGES, FUNCTION, GROUPS, HOLES, LOST, NAMES, NEEDED, NONE,
    PARTS, SECTIONS, STATES, STRINGS, SUMMARY_MAGIC, Edge, GroupName, Header, KeptSection, Name, NameKind, Summary,
    open_summary, padded_size,
)
from typemerge._placement.references cimport Pages, Reference, forget_pages, read_reference
from typemerge.coff._object cimport (
    IMAGE_SCN_LNK_COMDAT, IMAGE_SCN_LNK_INFO, IMAGE_SCN_LNK_REMOVE, IMAGE_SYM_CLASS_EXTERNAL,
    IMAGE_SYM_CLASS_WEAK_EXTERNAL, ObjectFile, Relocation, Relocations, Symbol, defines_section,
)
from typemerge.coff.relocations cimport IMAGE_FILE_MACHINE_AMD64, SECTION_OFFSET, effect_of, width_of
from typemerge.pdb._hashes cimport crc32

cdef enum:
    RECENT_GROUPS = 24  # An object has few groups, unless each function has its own, which then does not come again.
    FUNCTION_TYPE = 0x20
    ALIGNMENT_SHIFT = 20
    MOST_COMMON_ALIGNMENT = 6  # As a section's flags give it: 32 bytes.
    IMAGE_SYM_ABSOLUTE = -1

cdef u32 OUTPUT_FLAGS = 0xFE0000E0U  # The kind of content and the access rights.
cdef u32 BSS_FLAGS = 0xC0000080U


def summarize(Selection selection not None):
    return Writer(selection).write()


def groups_of(data):
    """The name and flags of each group to which the object adds."""
    held = []
    cdef Summary summary
    open_summary(borrow(data, held), &summary)
    cdef const GroupName* groups = <const GroupName*>summary.parts[<int>GROUPS].data
    cdef const char* strings = <const char*>summary.parts[<int>STRINGS].data
    cdef size_t at
    found = []
    for at in range(summary.parts[<int>GROUPS].size // sizeof(GroupName)):
        found.append((<bytes>(strings + groups[at].name), groups[at].flags))
    return found


def directives_of(data):
    held = []
    cdef Summary summary
    open_summary(borrow(data, held), &summary)
    return summary.parts[<int>DIRECTIVES].data[:summary.parts[<int>DIRECTIVES].size]


@cython.final
cdef class AllSymbols(PublicSymbols):
    cdef bint look_up(self, u64 key, PublicSymbol* out) noexcept nogil:
        return True


def table_without_addresses(data):
    """Enough to build the object's module before there is an image. Every external symbol is taken to be defined."""
    held = []
    cdef Summary summary
    open_summary(borrow(data, held), &summary)
    cdef SectionTable table = SectionTable(summary.parts[<int>STATES].size, None, AllSymbols())
    table.set_states(summary.parts[<int>STATES].data)
    table.saved = data
    return table


cdef inline bint starts_with(Bytes name, const char* prefix) noexcept nogil:
    return name.size >= strlen(prefix) and memcmp(name.data, prefix, strlen(prefix)) == 0


cdef bint is_for_the_linker(Bytes name, u32 flags) noexcept nogil:
    """Linkers read these, and build their own tables from some."""
    if flags & (IMAGE_SCN_LNK_INFO | IMAGE_SCN_LNK_REMOVE) or starts_with(name, b".debug$"):
        return True
    return (starts_with(name, b".gfids$") or starts_with(name, b".giats$") or starts_with(name, b".gljmp$")
            or starts_with(name, b".gehcont$") or starts_with(name, b".sxdata") or starts_with(name, b".drectve")
            or starts_with(name, b".llvm_addrsig") or starts_with(name, b".llvm.call-gr"))


cdef bint has_function_suffix(Bytes name) noexcept nogil:
    """MinGW names a COMDAT after its symbol, as in .text$f. For these groups lld drops that."""
    return (starts_with(name, b".text$") or starts_with(name, b".data$") or starts_with(name, b".rdata$")
            or starts_with(name, b".pdata$") or starts_with(name, b".xdata$") or starts_with(name, b".eh_frame$"))


@cython.final
cdef class Writer:
    cdef Selection selection
    cdef ObjectFile coff
    cdef SectionFacts* facts
    cdef Vector parts[<int>PARTS]
    cdef Vector scratch
    cdef Vector has_edge  # A byte for each symbol: whether it has an edge.

    def __cinit__(self, Selection selection not None):
        self.selection, self.coff, self.facts = selection, selection.coff, selection.sections

    def __dealloc__(self):
        for part in range(<int>PARTS):
            release(&self.parts[part])
        release(&self.scratch)
        release(&self.has_edge)

    def write(self):
        cdef Header header
        cdef size_t at
        cdef int part
        with nogil:
            self.selection.put_in_order()
            append(&self.parts[<int>CONTESTS], self.selection.contests.data, self.selection.contests.size)
            append(&self.parts[<int>LOST], self.selection.lost.data, self.selection.lost.size)
            memset(extend(&self.parts[<int>STATES], self.coff.section_count), DISCARDED, self.coff.section_count)
            memset(extend(&self.has_edge, self.coff.symbol_count), 0, self.coff.symbol_count)
            for at in range(0, self.selection.order.size, 4):
                self.add_section(load32(self.selection.order.data + at))
            for at in range(self.parts[<int>SECTIONS].size // sizeof(KeptSection)):
                self.add_content(<KeptSection*>self.parts[<int>SECTIONS].data + at)
            for at in range(0, self.selection.externals.size, 4):
                self.add_external(load32(self.selection.externals.data + at))
            header.magic, self.scratch.size = SUMMARY_MAGIC, 0
            header.flavor = 2 * <u32>self.selection.flavor + self.selection.removes
            for part in range(<int>PARTS):
                header.sizes[part] = <u32>self.parts[part].size
            append(&self.scratch, &header, sizeof(Header))
            for part in range(<int>PARTS):
                at = padded_size(header.sizes[part]) - header.sizes[part]
                append(&self.scratch, self.parts[part].data, header.sizes[part])
                memset(extend(&self.scratch, at), 0, at)
        return contents(&self.scratch)

    cdef int add_section(self, u32 item) except -1 nogil:
        cdef Bytes name, data
        cdef Symbol symbol
        cdef u32 flags, alignment = 1, position = <u32>(self.parts[<int>SECTIONS].size // sizeof(KeptSection))
        cdef KeptSection kept
        if item >= COMMON_SYMBOL:  # It is aligned as its size suggests.
            self.coff.symbol(item - COMMON_SYMBOL, &symbol)
            while alignment < MOST_COMMON_ALIGNMENT and 1U << (alignment - 1) < symbol.Value:
                alignment += 1
            self.add_name(&symbol, COMMON, position, 0)
            flags, name = BSS_FLAGS | alignment << ALIGNMENT_SHIFT, Bytes(<const u8*>b".bss", 4)
            kept = KeptSection(NONE, self.group_of(name, flags), symbol.Value, flags, 0, 0, 0, 0)
            return append(&self.parts[<int>SECTIONS], &kept, sizeof(KeptSection))
        flags = self.coff.headers[item].Characteristics
        self.coff.read_section_name(item, self.coff.file.size, &name)
        self.parts[<int>STATES].data[item] = NO_ADDRESS if is_for_the_linker(name, flags) else PLACED
        if self.parts[<int>STATES].data[item] == NO_ADDRESS:
            if starts_with(name, b".drectve"):
                self.coff.section_data(item, &data)
                append(&self.parts[<int>DIRECTIVES], data.data, data.size)
            return 0
        if self.selection.flavor == LLD_MINGW and flags & IMAGE_SCN_LNK_COMDAT and has_function_suffix(name):
            name.size = <const u8*>memchr(name.data, c"$", name.size) - name.data
        self.facts[item].position = position + 1
        kept = KeptSection(item, self.group_of(name, flags), self.coff.headers[item].SizeOfRawData, flags, 0, 0, 0, 0)
        return append(&self.parts[<int>SECTIONS], &kept, sizeof(KeptSection))

    cdef u32 group_of(self, Bytes name, u32 flags) except? 0 nogil:
        cdef const GroupName* groups = <const GroupName*>self.parts[<int>GROUPS].data
        cdef size_t count = self.parts[<int>GROUPS].size // sizeof(GroupName), at
        cdef const u8* known
        cdef GroupName new = GroupName(0, flags & OUTPUT_FLAGS)
        for at in range(count - min(count, <size_t>RECENT_GROUPS), count):
            known = self.parts[<int>STRINGS].data + groups[at].name
            if groups[at].flags == new.flags and strlen(<const char*>known) == name.size:
                if memcmp(known, name.data, name.size) == 0:
                    return <u32>at
        new.name = self.add_string(name)
        append(&self.parts[<int>GROUPS], &new, sizeof(GroupName))
        return <u32>count

    cdef u32 add_string(self, Bytes text) except? 0 nogil:
        cdef u8* out = extend(&self.parts[<int>STRINGS], text.size + 1)
        memcpy(out, text.data, text.size)
        out[text.size] = 0
        return <u32>(out - self.parts[<int>STRINGS].data)

    cdef int add_name(self, const Symbol* symbol, NameKind kind, u32 section, u64 default) except -1 nogil:
        cdef Bytes text
        self.coff.symbol_name(symbol, &text)
        cdef Name name = Name(name_key(text), default, section, symbol.Value, self.add_string(text), kind)
        return append(&self.parts[<int>NAMES], &name, sizeof(Name))

    cdef int add_external(self, u32 number) except -1 nogil:
        cdef Symbol symbol, default
        cdef Bytes text
        self.coff.symbol(number, &symbol)
        if symbol.StorageClass == IMAGE_SYM_CLASS_WEAK_EXTERNAL and symbol.NumberOfAuxSymbols:
            self.coff.symbol(load32(symbol.entry + self.coff.symbol_size), &default)
            self.coff.symbol_name(&default, &text)
            return self.add_name(&symbol, ALIAS, NONE, name_key(text))
        if symbol.SectionNumber == IMAGE_SYM_ABSOLUTE:
            return self.add_name(&symbol, ABSOLUTE, NONE, 0)
        if symbol.SectionNumber > 0 and self.facts[symbol.SectionNumber - 1].position:
            return self.add_name(&symbol, FUNCTION if symbol.Type & 0x30 == FUNCTION_TYPE else DATA,
                                 self.facts[symbol.SectionNumber - 1].position - 1, 0)
        return 0

    cdef int add_content(self, KeptSection* kept) except -1 nogil:
        """Note what the image must hold for the section: its bytes outside the relocations, and where those lead."""
        cdef Bytes data = Bytes(NULL, 0)
        cdef Relocations relocations = Relocations(NULL, 0)
        cdef const Relocation* relocation
        cdef Pages pages
        cdef Reference reference
        cdef size_t at, start, width
        cdef bint has_addends = False
        cdef const GroupName* groups = <const GroupName*>self.parts[<int>GROUPS].data
        cdef const u8* group = self.parts[<int>STRINGS].data + groups[kept.group].name
        cdef bint is_unwind_table = starts_with(Bytes(group, strlen(<const char*>group)), b".pdata")
        if kept.index != NONE:
            self.coff.section_data(kept.index, &data)
        if data.size:
            self.coff.relocations(kept.index, &relocations)
            kept.crc = kept.check = crc32(data.data, data.size)
        forget_pages(&pages)
        for at in range(relocations.count):
            relocation = &relocations.entries[at]
            start, width = relocation.VirtualAddress, width_of(effect_of(self.coff.machine, relocation.Type))
            if start + width > data.size or start >> 30:
                fault(self.coff.offset_of(relocation), "a relocation is outside section {}", kept.index + 1)
            if width:
                append32(&self.parts[<int>HOLES], <u32>(start << 2 | width // 4))
                has_addends = has_addends or memcmp(data.data + start, b"\0\0\0\0\0\0\0\0", width) != 0
            if read_reference(self.coff.machine, data, relocation, &pages, &reference):
                # An unwind entry is found by its function, so each entry gets its own edges. The second field of
                # an x64 entry, the function's end, gets no edge.
                if is_unwind_table and not (self.coff.machine == IMAGE_FILE_MACHINE_AMD64 and start % 12 == 4):
                    self.add_edge(relocation.SymbolTableIndex, reference, True)
                elif not is_unwind_table and reference.effect != SECTION_OFFSET:
                    self.add_edge(relocation.SymbolTableIndex, reference, False)
        if has_addends:
            self.scratch.size = 0
            append(&self.scratch, data.data, data.size)
            for at in range(relocations.count):
                width = width_of(effect_of(self.coff.machine, relocations.entries[at].Type))
                memset(self.scratch.data + relocations.entries[at].VirtualAddress, 0, width)
            kept.check = crc32(self.scratch.data, data.size)
        kept.holes_end = <u32>(self.parts[<int>HOLES].size // 4)
        kept.edges_end = <u32>(self.parts[<int>EDGES].size // sizeof(Edge))
        return 0

    cdef int add_edge(self, u32 number, Reference reference, bint always) except -1 nogil:
        cdef Symbol symbol
        cdef Bytes text
        cdef Edge edge
        if number < self.has_edge.size and self.has_edge.data[number] and not always:
            return 0
        self.coff.symbol(number, &symbol)
        self.has_edge.data[number] = not always
        cdef const SectionFacts* own = &self.facts[symbol.SectionNumber - 1] if symbol.SectionNumber > 0 else NULL
        cdef bint is_external = symbol.StorageClass in (IMAGE_SYM_CLASS_EXTERNAL, IMAGE_SYM_CLASS_WEAK_EXTERNAL)
        memset(&edge, 0, sizeof(Edge))
        edge.section, edge.reference = NONE, reference
        # An external symbol may come to stand for another object's: under /force:multiple, or if a COMDAT of data has a
        # larger copy there.
        cdef bint is_function = own != NULL and own.has_leader and symbol.Type & 0x30 == FUNCTION_TYPE
        if own != NULL and own.position != 0 and (is_function or not is_external):
            if own.is_twice and not defines_section(&symbol):  # It is in the first copy, and `position` is the second.
                return 0
            edge.section, edge.reference.bias = own.position - 1, reference.bias - symbol.Value
        elif is_external:
            self.coff.symbol_name(&symbol, &text)
            edge.key = name_key(text)
            if not symbol.SectionNumber and starts_with(text, b"__"):
                self.add_name(&symbol, NEEDED, NONE, 0)
        elif not always:
            return 0
        return append(&self.parts[<int>EDGES], &edge, sizeof(Edge))
