"""The tables of a COFF object. An object can hold 100,000 sections, so searching them is a kernel's job.

Every accessor checks the range that it hands out. Faults carry offsets from the start of the object.
"""

cimport cython
from libc.string cimport memchr

from typemerge._base.native.buffers cimport borrow, fault, load16, load32, sweep, u64

cdef enum:
    SECTION_NAME_PREFIX = 16
    IMAGE_COMDAT_SELECT_ASSOCIATIVE = 5


cdef inline void short_name(const u8* field, Bytes* out) noexcept nogil:
    cdef const u8* end = <const u8*>memchr(field, 0, 8)
    out.data = <u8*>field
    out.size = end - field if end else 8


@cython.final
cdef class ObjectFile:
    def __cinit__(self, data):
        cdef const FileHeader* plain
        cdef const BigObjHeader* big
        self.data, self.held = data, []
        self.file = borrow(data, self.held)
        self.bigobj = self.file.size >= 4 and load32(self.file.data) == 0xFFFF0000U
        if self.file.size < (sizeof(BigObjHeader) if self.bigobj else sizeof(FileHeader)):
            fault(0, "the file header is cut short")
        if self.bigobj:
            big = <const BigObjHeader*>self.file.data
            self.machine, self.section_count = big.Machine, big.NumberOfSections
            self.symbol_table, self.symbol_count = big.PointerToSymbolTable, big.NumberOfSymbols
            self.section_table, self.symbol_size = sizeof(BigObjHeader), 20
        else:
            plain = <const FileHeader*>self.file.data
            self.machine, self.section_count = plain.Machine, plain.NumberOfSections
            self.symbol_table, self.symbol_count = plain.PointerToSymbolTable, plain.NumberOfSymbols
            self.section_table, self.symbol_size = sizeof(FileHeader) + plain.SizeOfOptionalHeader, 18
        if self.section_table + <u64>self.section_count * sizeof(SectionHeader) > self.file.size:
            fault(self.section_table, "the table of {} sections runs past the end of the file", self.section_count)
        if not self.symbol_table:
            self.symbol_count = 0
        elif self.symbol_table + <u64>self.symbol_count * self.symbol_size > self.file.size:
            fault(self.symbol_table, "the table of {} symbols runs past the end of the file", self.symbol_count)
        self.headers = <const SectionHeader*>(self.file.data + self.section_table)

    def find(self, bytes prefix, u32 without_flags=0):
        """List (name, number, offset, size) for each section whose 8-byte name field starts with `prefix`."""
        cdef const char* wanted = prefix
        cdef size_t length = min(len(prefix), 8), index
        cdef Bytes name, data
        found = []
        for index in range(self.section_count):
            if self.headers[index].Characteristics & without_flags or memcmp(self.headers[index].Name, wanted, length):
                continue
            short_name(self.headers[index].Name, &name)
            self.section_data(index, &data)
            found.append((name.data[:name.size], index + 1, self.offset_of(data.data), data.size))
        return found

    def externals(self):
        """The names of the external symbols that it defines, if only weakly; that it needs; and that are common."""
        cdef Symbol symbol = before_symbols()
        defined, needed, common = set(), set(), set()
        while self.next_symbol(&symbol):
            if symbol.StorageClass == IMAGE_SYM_CLASS_WEAK_EXTERNAL:
                defined.add(self.name_of(&symbol))
            elif symbol.StorageClass == IMAGE_SYM_CLASS_EXTERNAL:  # A common one is undefined, with a size as value.
                (defined if symbol.SectionNumber else common if symbol.Value else needed).add(self.name_of(&symbol))
        return defined | common, needed, common

    def has_dwarf(self):
        cdef size_t index
        cdef Bytes name
        for index in range(self.section_count):
            if self.headers[index].Characteristics & IMAGE_SCN_MEM_DISCARDABLE and self.headers[index].Name[0] == c"/":
                self.section_name(index, &name)
                if name.size == 11 and memcmp(name.data, b".debug_info", 11) == 0:
                    return True
        return False

    cdef void prefetch_names(self) noexcept nogil:
        """Names are read in no order. It is quicker to fetch the whole string table in one sweep first."""
        cdef size_t start = self.symbol_table + <size_t>self.symbol_count * self.symbol_size
        if self.symbol_count and start + 4 <= self.file.size:
            sweep(self.file.data + start, min(<size_t>load32(self.file.data + start), self.file.size - start))

    cdef size_t offset_of(self, const void* part) noexcept nogil:
        return <const u8*>part - self.file.data

    cdef int section_data(self, size_t index, Bytes* out) except -1 nogil:
        """Empty for a section that has a size but no bytes in the file, as .bss does."""
        cdef const SectionHeader* header = &self.headers[index]
        out[0] = Bytes(self.file.data, 0)
        if header.PointerToRawData and header.SizeOfRawData:
            if <u64>header.PointerToRawData + header.SizeOfRawData > self.file.size:
                fault(self.offset_of(header), "section {} runs past the end of the file", index + 1)
            out[0] = Bytes(self.file.data + header.PointerToRawData, header.SizeOfRawData)
        return 0

    cdef int section_name(self, size_t index, Bytes* out) except -1 nogil:
        """The name's first bytes, which are enough to tell what a section is."""
        return self.read_section_name(index, SECTION_NAME_PREFIX, out)

    cdef int read_section_name(self, size_t index, size_t most, Bytes* out) except -1 nogil:
        """A long name is "/" and its decimal offset in the string table, or "//" and the offset in base 64."""
        cdef const char* digits = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
        cdef size_t base = 64, first = 2, at
        cdef u64 offset = 0
        cdef const char* digit
        short_name(self.headers[index].Name, out)
        if out.size < 2 or out.data[0] != c"/":
            return 0
        if out.data[1] != c"/":
            digits, base, first = digits + 52, 10, 1
        for at in range(first, out.size):
            digit = <const char*>memchr(digits, out.data[at], base)
            if digit == NULL:
                return 0
            offset = offset * base + (digit - digits)
        return self.string_at(<size_t>offset, most, self.headers[index].Name, out)

    cdef int relocations(self, size_t index, Relocations* out) except -1 nogil:
        cdef const SectionHeader* header = &self.headers[index]
        cdef u64 start = header.PointerToRelocations, count = header.NumberOfRelocations
        if count == 0xFFFF and header.Characteristics & IMAGE_SCN_LNK_NRELOC_OVFL:
            # The first entry holds the true count, itself included.
            if start + sizeof(Relocation) <= self.file.size:
                count = max(load32(self.file.data + start), <u32>1) - 1
            start += sizeof(Relocation)
        if count and start + count * sizeof(Relocation) > self.file.size:
            fault(self.offset_of(header), "the relocations of section {} run past the end of the file", index + 1)
        out[0] = Relocations(<const Relocation*>(self.file.data + (start if count else 0)), <size_t>count)
        return 0

    cdef int symbol(self, size_t index, Symbol* out) except -1 nogil:
        cdef const u8* entry
        cdef const u8* tail
        cdef int number
        if index >= self.symbol_count:
            fault(self.symbol_table, "symbol {} is named, but the table holds {}", index, self.symbol_count)
        entry = self.file.data + self.symbol_table + index * self.symbol_size
        number = <int>load32(entry + SYMBOL_SECTION) if self.bigobj else load16(entry + SYMBOL_SECTION)
        if not self.bigobj and number > MOST_PLAIN_SECTIONS:
            number -= 0x10000
        tail = entry + self.symbol_size - 4
        out[0] = Symbol(entry, <u32>index, load32(entry + SYMBOL_VALUE), number, load16(tail), tail[2], tail[3])
        if number > 0 and <u32>number > self.section_count:
            fault(self.offset_of(entry), "symbol {} is in section {}, which does not exist", index, number)
        if index + out.NumberOfAuxSymbols >= self.symbol_count:
            fault(self.offset_of(entry), "the auxiliary entries of symbol {} run past the table", index)
        return 0

    cdef int next_symbol(self, Symbol* symbol) except -1 nogil:
        """Go on to the next one, past the auxiliary entries. False at the table's end."""
        cdef size_t index = <size_t>symbol.number + 1 + symbol.NumberOfAuxSymbols if symbol.entry else 0
        return index < self.symbol_count and self.symbol(index, symbol) == 0

    cdef bytes name_of(self, const Symbol* symbol):
        cdef Bytes name
        self.symbol_name(symbol, &name)
        return name.data[:name.size]

    cdef int symbol_name(self, const Symbol* symbol, Bytes* out) except -1 nogil:
        if load32(symbol.entry):
            short_name(symbol.entry, out)
            return 0
        return self.string_at(load32(symbol.entry + 4), self.file.size, symbol.entry, out)

    cdef u32 associated_section(self, const Symbol* symbol) noexcept nogil:
        """Given a section's own symbol, the number of the section that it lives and dies with, or 0."""
        cdef const u8* aux = symbol.entry + self.symbol_size
        cdef u32 number = load16(aux + AUX_NUMBER)
        if self.bigobj:
            number |= <u32>load16(aux + AUX_HIGH_NUMBER) << 16
        return number if aux[AUX_SELECTION] == IMAGE_COMDAT_SELECT_ASSOCIATIVE and number <= self.section_count else 0

    cdef int string_at(self, size_t offset, size_t most, const u8* referrer, Bytes* out) except -1 nogil:
        cdef u64 start = self.symbol_table + <u64>self.symbol_count * self.symbol_size + offset
        cdef const u8* end = NULL
        if start < self.file.size:
            end = <const u8*>memchr(self.file.data + start, 0, min(self.file.size - <size_t>start, most))
            if end == NULL and most < self.file.size - start:
                end = self.file.data + start + most
        if end == NULL:
            fault(self.offset_of(referrer), "name offset {:#x} is outside the string table", offset)
        out[0] = Bytes(self.file.data + start, end - (self.file.data + start))
        return 0
