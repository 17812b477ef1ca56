"""Splices an object: ranges of the file are exchanged, all else is copied, and every file offset is moved to match.

Symbols keep their indices, because sections that no table describes hold such indices too (.sxdata, .gfids$y,
.llvm_addrsig and others). The symbols of a removed section therefore stay, as debug symbols of no section.
"""

cimport cython
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset, strncpy

from typemerge._base.native.buffers cimport (
    Bytes, Vector, append, borrow, by_key, count_up_to, fault, load16, load32, release, start_of, store16, store32, u8,
    u16, u32, u64, uninitialized,
)
from typemerge.coff._object cimport (
    AUX_CHECKSUM, AUX_HIGH_NUMBER, AUX_LENGTH, AUX_NUMBER, IMAGE_SCN_CNT_UNINITIALIZED_DATA, IMAGE_SYM_CLASS_STATIC,
    MOST_PLAIN_SECTIONS, SYMBOL_SECTION, SYMBOL_VALUE, BigObjHeader, FileHeader, ObjectFile, Relocation, Relocations,
    SectionHeader, Symbol, before_symbols, defines_section,
)

from zlib import crc32

cdef enum:
    LINE_NUMBER_SIZE = 6
    IMAGE_SYM_DEBUG = -2
    IMAGE_SYM_DTYPE_FUNCTION = 2
    AUX_LINE_NUMBERS = 8  # In the auxiliary entry of a function.
    DEBUG_CHARACTERISTICS = 0x42300040  # Initialized data, aligned to 4, discardable, readable.
    # Owners of extents, other than sections' data.
    OF_OTHERS = -1
    OF_TABLES = -2


cdef struct SectionPlan:
    SectionHeader header  # With its new name, and its pointers as they were.
    Bytes content
    bint changed  # It has `content`, which is empty if it is removed.
    bint renamed
    bint placed
    bint removed
    u32 number  # The new one; 0 if it is removed.
    u32 pointer


cdef struct Extent:
    u64 start
    u64 end
    Py_ssize_t owner


cdef struct Splice:  # What began at `old_end` now begins at `new_end`.
    u64 old_end
    u64 new_end


def splice_object(ObjectFile coff, contents, names, removed, added, size_t added_at):
    """`added` is None, or the name and data of a section that goes in after the first `added_at`."""
    cdef Splicer splicer = Splicer(coff, contents, names, removed, added, added_at)
    with nogil:
        splicer.find_extents()
        splicer.lay_out(NULL)
    result = uninitialized(splicer.size)
    cdef u8* out = start_of(result)
    with nogil:
        splicer.lay_out(out)
        splicer.write_headers(out)
        splicer.write_symbols(out)
    return result


@cython.final
@cython.internal
cdef class Splicer:
    cdef ObjectFile coff
    cdef list held
    cdef Vector extents, splices
    cdef SectionPlan* plans  # The old sections, then the one that may be added.
    cdef size_t plan_count, new_count
    cdef u64 copied, size  # How much of the old file is dealt with, and of the new one written.

    def __cinit__(self, ObjectFile coff, contents, names, removed, added, size_t added_at):
        cdef size_t index, old_count = coff.section_count
        self.coff, self.plan_count = coff, old_count + 1
        self.held = [bytearray(self.plan_count * sizeof(SectionPlan))]
        self.plans = <SectionPlan*>start_of(self.held[0])
        for index in range(old_count):
            self.plans[index].header = coff.headers[index]
        for number, content in contents.items():
            self.change(self.index_of(number), content)
        for number, name in names.items():
            self.rename(self.index_of(number), name)
        for number in removed:
            self.change(self.index_of(number), b"")
            self.plans[self.index_of(number)].removed = True
        for index in range(old_count + 1):
            if added and index == added_at:
                self.new_count += 1
                self.plans[old_count].number = <u32>self.new_count
                self.plans[old_count].header.Characteristics = DEBUG_CHARACTERISTICS
                self.rename(old_count, added[0])
                self.change(old_count, added[1])
            if index < old_count and not self.plans[index].removed:
                self.new_count += 1
                self.plans[index].number = <u32>self.new_count
        if not coff.bigobj and self.new_count > MOST_PLAIN_SECTIONS:
            fault(0, "there is no room for more than {:,} sections; compile with /bigobj", MOST_PLAIN_SECTIONS)

    def __dealloc__(self):
        release(&self.extents)
        release(&self.splices)

    cdef Py_ssize_t index_of(self, size_t number) except -1:
        if not 1 <= number <= self.coff.section_count:
            raise IndexError(number)
        return number - 1

    cdef int change(self, size_t index, content) except -1:
        self.plans[index].content, self.plans[index].changed = borrow(content, self.held), True
        return 0

    cdef int rename(self, size_t index, bytes name) except -1:
        strncpy(<char*>self.plans[index].header.Name, name, sizeof(self.plans.header.Name))
        self.plans[index].renamed = True
        return 0

    cdef u64 headers_end(self) noexcept nogil:
        return self.coff.section_table + <u64>self.coff.section_count * sizeof(SectionHeader)

    cdef int add_extent(self, u64 start, u64 size, Py_ssize_t owner) except -1 nogil:
        cdef Extent extent = Extent(start, start + size, owner)
        return append(&self.extents, &extent, sizeof(Extent)) if size else 0

    cdef int find_extents(self) except -1 nogil:
        """List the ranges that are in use. One that overlaps another is disowned, so that it stays as it is."""
        cdef const SectionHeader* header
        cdef Bytes data
        cdef Relocations relocations
        cdef size_t index, count, farthest = 0
        cdef u64 end, strings = self.coff.symbol_table + <u64>self.coff.symbol_count * self.coff.symbol_size
        self.add_extent(0, self.headers_end(), OF_TABLES)
        for index in range(self.coff.section_count):
            header = &self.coff.headers[index]
            if not header.Characteristics & IMAGE_SCN_CNT_UNINITIALIZED_DATA:
                self.coff.section_data(index, &data)
                self.add_extent(header.PointerToRawData, data.size, index)
            self.coff.relocations(index, &relocations)
            if relocations.count:
                end = self.coff.offset_of(relocations.entries + relocations.count)
                self.add_extent(header.PointerToRelocations, end - header.PointerToRelocations, OF_OTHERS)
            if header.PointerToLinenumbers:
                self.add_extent(header.PointerToLinenumbers, header.NumberOfLinenumbers * LINE_NUMBER_SIZE, OF_OTHERS)
        if self.coff.symbol_table:
            end = strings + (load32(self.coff.file.data + strings) if strings + 4 <= self.coff.file.size else 0)
            self.add_extent(self.coff.symbol_table, end - self.coff.symbol_table, OF_TABLES)
            if self.coff.symbol_table < self.headers_end():
                fault(self.coff.symbol_table, "the symbol table overlaps the headers")
        cdef Extent* extents = <Extent*>self.extents.data
        count = self.extents.size // sizeof(Extent)
        qsort(extents, count, sizeof(Extent), by_key)
        for index in range(1, count):
            if extents[index].start < extents[farthest].end:
                if extents[index].owner == OF_TABLES or extents[farthest].owner == OF_TABLES:
                    fault(<size_t>extents[index].start, "a section overlaps the headers or the symbol table")
                extents[index].owner = extents[farthest].owner = OF_OTHERS
            if extents[index].end > extents[farthest].end:
                farthest = index
        return 0

    cdef int lay_out(self, u8* out) except -1 nogil:
        """Copy the file with its splices. Without `out`, only measure it."""
        cdef const Extent* extents = <const Extent*>self.extents.data
        cdef size_t index, count = self.extents.size // sizeof(Extent)
        cdef u64 unplaced_at = self.coff.symbol_table or self.coff.file.size
        cdef bint has_put_unplaced = False
        self.copied = self.size = self.splices.size = 0
        self.copy_to(out, self.coff.section_table)
        self.size += <u64>self.new_count * sizeof(SectionHeader)
        self.skip_to(self.headers_end())
        for index in range(count):
            if extents[index].owner >= 0:
                self.plans[extents[index].owner].placed = True
        for index in range(count + 1):
            if not has_put_unplaced and (index == count or extents[index].start >= unplaced_at):
                self.copy_to(out, unplaced_at)
                self.put_unplaced(out)
                has_put_unplaced = True
            if index < count and extents[index].owner >= 0 and self.plans[extents[index].owner].changed:
                self.copy_to(out, extents[index].start)
                self.put(out, &self.plans[extents[index].owner])
                self.skip_to(extents[index].end)
        self.copy_to(out, self.coff.file.size)
        if self.size > 0xFFFFFFFFU:
            fault(0, "the object would pass the limit of 4 GiB")
        return 0

    cdef int put_unplaced(self, u8* out) except -1 nogil:
        cdef size_t index
        for index in range(self.plan_count):
            if self.plans[index].changed and not self.plans[index].placed:
                self.put(out, &self.plans[index])
        return self.skip_to(self.copied)

    cdef int copy_to(self, u8* out, u64 end) except -1 nogil:
        if end < self.copied:
            fault(<size_t>end, "a section overlaps the headers or the symbol table")
        if out:
            memcpy(out + self.size, self.coff.file.data + self.copied, <size_t>(end - self.copied))
        self.size += end - self.copied
        self.copied = end
        return 0

    cdef void put(self, u8* out, SectionPlan* plan) noexcept nogil:
        plan.pointer = <u32>self.size if plan.content.size else 0
        if out and plan.content.size:
            memcpy(out + self.size, plan.content.data, plan.content.size)
        self.size += plan.content.size

    cdef int skip_to(self, u64 end) except -1 nogil:
        cdef Splice splice = Splice(end, self.size)
        self.copied = end
        return append(&self.splices, &splice, sizeof(Splice))

    cdef u32 moved(self, u32 offset) noexcept nogil:
        """Pointers to nothing may hold any value. They move with their surroundings, but stay inside the file."""
        cdef const Splice* splices = <const Splice*>self.splices.data
        cdef size_t low = count_up_to(&self.splices, sizeof(Splice), offset)
        return <u32>min(offset - splices[low - 1].old_end + splices[low - 1].new_end if low else offset, self.size)

    cdef int write_headers(self, u8* out) except -1 nogil:
        cdef SectionHeader* header
        cdef size_t index
        if self.coff.bigobj:
            (<BigObjHeader*>out).NumberOfSections = <u32>self.new_count
            (<BigObjHeader*>out).PointerToSymbolTable = self.moved(<u32>self.coff.symbol_table)
        else:
            (<FileHeader*>out).NumberOfSections = <u16>self.new_count
            (<FileHeader*>out).PointerToSymbolTable = self.moved(<u32>self.coff.symbol_table)
        for index in range(self.plan_count):
            if not self.plans[index].number:
                continue
            header = <SectionHeader*>(out + self.coff.section_table) + (self.plans[index].number - 1)
            header[0] = self.plans[index].header
            header.PointerToRawData = self.moved(header.PointerToRawData)
            header.PointerToRelocations = self.moved(header.PointerToRelocations)
            header.PointerToLinenumbers = self.moved(header.PointerToLinenumbers)
            if self.plans[index].changed:
                header.PointerToRawData = self.plans[index].pointer
                header.SizeOfRawData = <u32>self.plans[index].content.size
        return 0

    cdef void set_section(self, u8* entry, u32 number) noexcept nogil:
        if self.coff.bigobj:
            store32(entry + SYMBOL_SECTION, number)
        else:
            store16(entry + SYMBOL_SECTION, <u16>number)

    cdef int write_symbols(self, u8* out) except -1 nogil:
        cdef Symbol symbol = before_symbols()
        cdef size_t size = self.coff.symbol_size, first_retired = self.coff.symbol_count, last_retired = 0
        cdef u8* table = out + self.moved(<u32>self.coff.symbol_table)
        cdef u8* entry
        while self.coff.next_symbol(&symbol):
            entry = table + symbol.number * size
            if symbol.SectionNumber > 0 and not self.plans[symbol.SectionNumber - 1].number:
                self.retire(&symbol, entry)
                first_retired, last_retired = min(first_retired, <size_t>symbol.number), symbol.number
            elif symbol.SectionNumber > 0:
                self.set_section(entry, self.plans[symbol.SectionNumber - 1].number)
                if defines_section(&symbol):
                    self.write_definition(&symbol, entry)
                elif symbol.NumberOfAuxSymbols and symbol.Type >> 4 & 3 == IMAGE_SYM_DTYPE_FUNCTION:
                    store32(entry + size + AUX_LINE_NUMBERS, self.moved(load32(entry + size + AUX_LINE_NUMBERS)))
        return self.check_relocations(first_retired, last_retired) if first_retired <= last_retired else 0

    cdef int retire(self, const Symbol* symbol, u8* entry) except -1 nogil:
        cdef size_t size = self.coff.symbol_size, aux
        if symbol.StorageClass != IMAGE_SYM_CLASS_STATIC:
            fault(self.coff.offset_of(symbol.entry), "section {} defines a symbol, so it stays", symbol.SectionNumber)
        memset(entry + SYMBOL_VALUE, 0, size - SYMBOL_VALUE)
        self.set_section(entry, <u32>IMAGE_SYM_DEBUG)
        entry[size - 2] = IMAGE_SYM_CLASS_STATIC
        for aux in range(symbol.NumberOfAuxSymbols):
            memcpy(entry + (aux + 1) * size, entry, size)
        return 0

    cdef int write_definition(self, const Symbol* symbol, u8* entry) except -1 nogil:
        cdef u8* aux = entry + self.coff.symbol_size
        cdef const SectionPlan* plan = &self.plans[symbol.SectionNumber - 1]
        cdef u32 named = self.coff.associated_section(symbol)
        if not named and load16(aux + AUX_NUMBER) == <u16>symbol.SectionNumber:
            named = symbol.SectionNumber  # clang has every other section name itself.
        if named and self.plans[named - 1].number != named:
            if not self.plans[named - 1].number:
                fault(self.coff.offset_of(symbol.entry), "a COMDAT is associated with section {}, so it stays", named)
            store16(aux + AUX_NUMBER, <u16>self.plans[named - 1].number)
            if self.coff.bigobj:
                store16(aux + AUX_HIGH_NUMBER, <u16>(self.plans[named - 1].number >> 16))
        if plan.renamed:  # A symbol starts with its name.
            memcpy(entry, plan.header.Name, sizeof(plan.header.Name))
        if plan.changed:
            store32(aux + AUX_LENGTH, <u32>plan.content.size)
            if load32(aux + AUX_CHECKSUM):
                with gil:  # CRC-32 from 0 and with no final inversion.
                    store32(aux + AUX_CHECKSUM, crc32(plan.content.data[:plan.content.size], 0xFFFFFFFF) ^ 0xFFFFFFFF)
        return 0

    cdef int check_relocations(self, size_t first_retired, size_t last_retired) except -1 nogil:
        cdef Relocations relocations
        cdef Symbol symbol
        cdef size_t index, which, target
        cdef u64 seen = 0
        for index in range(self.coff.section_count):
            self.coff.relocations(index, &relocations)
            seen += relocations.count
            if seen > 64 * (<u64>self.coff.file.size // sizeof(Relocation)):
                fault(self.coff.section_table, "too many sections share their relocations")
            for which in range(relocations.count if self.plans[index].number else 0):
                target = relocations.entries[which].SymbolTableIndex
                if first_retired <= target <= last_retired:
                    self.coff.symbol(target, &symbol)
                    if symbol.SectionNumber > 0 and not self.plans[symbol.SectionNumber - 1].number:
                        fault(self.coff.offset_of(&relocations.entries[which]),
                              "a relocation refers to section {}, so it stays", symbol.SectionNumber)
        return 0
