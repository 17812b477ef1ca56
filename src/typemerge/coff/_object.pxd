# COFF objects, plain and /bigobj. Field names follow winnt.h.

cimport cython
from libc.string cimport memcmp

from typemerge._base.native.buffers cimport Bytes, u8, u16, u32


cdef packed struct FileHeader:
    u16 Machine
    u16 NumberOfSections
    u32 TimeDateStamp
    u32 PointerToSymbolTable
    u32 NumberOfSymbols
    u16 SizeOfOptionalHeader
    u16 Characteristics


cdef packed struct BigObjHeader:
    u16 Sig1
    u16 Sig2
    u16 Version
    u16 Machine
    u32 TimeDateStamp
    u8 ClassID[16]
    u32 SizeOfData
    u32 Flags
    u32 MetaDataSize
    u32 MetaDataOffset
    u32 NumberOfSections
    u32 PointerToSymbolTable
    u32 NumberOfSymbols


cdef packed struct SectionHeader:
    u8 Name[8]
    u32 VirtualSize
    u32 VirtualAddress
    u32 SizeOfRawData
    u32 PointerToRawData
    u32 PointerToRelocations
    u32 PointerToLinenumbers
    u16 NumberOfRelocations
    u16 NumberOfLinenumbers
    u32 Characteristics


cdef packed struct Relocation:
    u32 VirtualAddress
    u32 SymbolTableIndex
    u16 Type


cdef struct Relocations:
    const Relocation* entries
    size_t count


# One symbol-table entry, decoded: the two kinds of object differ in the width of the section number.
cdef struct Symbol:
    const u8* entry
    u32 number  # Its index in the table.
    u32 Value
    int SectionNumber  # From 1; 0 is undefined, and negative values are absolute or debug symbols.
    u16 Type
    u8 StorageClass
    u8 NumberOfAuxSymbols


cpdef enum:
    IMAGE_SCN_CNT_CODE = 0x20
    IMAGE_SCN_CNT_UNINITIALIZED_DATA = 0x80
    IMAGE_SCN_LNK_INFO = 0x200
    IMAGE_SCN_LNK_REMOVE = 0x800
    IMAGE_SCN_LNK_COMDAT = 0x1000
    IMAGE_SCN_LNK_NRELOC_OVFL = 0x1000000
    IMAGE_SCN_MEM_DISCARDABLE = 0x2000000
    IMAGE_SCN_MEM_EXECUTE = 0x20000000
    IMAGE_SYM_CLASS_EXTERNAL = 2
    IMAGE_SYM_CLASS_STATIC = 3
    IMAGE_SYM_CLASS_WEAK_EXTERNAL = 105

cdef enum:
    MOST_PLAIN_SECTIONS = 0xFEFF
    # In a symbol-table entry.
    SYMBOL_VALUE = 8
    SYMBOL_SECTION = 12
    # In the auxiliary entry that follows a section's own symbol.
    AUX_LENGTH = 0
    AUX_CHECKSUM = 8
    AUX_NUMBER = 12
    AUX_SELECTION = 14
    AUX_HIGH_NUMBER = 16


cdef inline Symbol before_symbols() noexcept nogil:
    """Where a walk with `next_symbol` starts."""
    return Symbol(NULL, 0, 0, 0, 0, 0, 0)


cdef inline bint defines_section(const Symbol* symbol) noexcept nogil:
    return symbol.StorageClass == IMAGE_SYM_CLASS_STATIC and symbol.NumberOfAuxSymbols and not symbol.Type


@cython.final
cdef class ObjectFile:
    cdef readonly object data
    cdef readonly u16 machine
    cdef readonly bint bigobj
    cdef readonly u32 section_count
    cdef readonly u32 symbol_count
    cdef readonly size_t section_table
    cdef readonly size_t symbol_table
    cdef readonly size_t symbol_size
    cdef list held
    cdef Bytes file
    cdef const SectionHeader* headers

    cdef void prefetch_names(self) noexcept nogil
    cdef size_t offset_of(self, const void* part) noexcept nogil
    cdef int section_data(self, size_t index, Bytes* out) except -1 nogil
    cdef int section_name(self, size_t index, Bytes* out) except -1 nogil
    cdef int read_section_name(self, size_t index, size_t most, Bytes* out) except -1 nogil
    cdef int relocations(self, size_t index, Relocations* out) except -1 nogil
    cdef int symbol(self, size_t index, Symbol* out) except -1 nogil
    cdef int next_symbol(self, Symbol* symbol) except -1 nogil
    cdef bytes name_of(self, const Symbol* symbol)
    cdef int symbol_name(self, const Symbol* symbol, Bytes* out) except -1 nogil
    cdef u32 associated_section(self, const Symbol* symbol) noexcept nogil
    cdef int string_at(self, size_t offset, size_t most, const u8* referrer, Bytes* out) except -1 nogil


cdef inline bint has_symbols(ObjectFile coff, size_t index) noexcept nogil:
    """Whether the section is a .debug$S or a .debug$F, and is not empty."""
    cdef const SectionHeader* header = &coff.headers[index]
    return (memcmp(header.Name, b".debug$", 7) == 0 and header.Name[7] in b"SF" and header.PointerToRawData
            and header.SizeOfRawData)
