"""What `true_names.py` needs to know of an object."""

from typemerge._base.native.buffers cimport Bytes, load32, u8, u32
from typemerge._placement.from_map._sections cimport Sections
from typemerge.coff._object cimport (
    IMAGE_SYM_CLASS_EXTERNAL, IMAGE_SYM_CLASS_STATIC, IMAGE_SYM_CLASS_WEAK_EXTERNAL, ObjectFile, Symbol, before_symbols,
    defines_section,
)


def has_only_ascii_names(ObjectFile coff not None):
    """A name of up to 8 bytes is in its symbol's entry. The longer ones follow the entries, after a u32 size."""
    cdef size_t strings = coff.symbol_table + coff.symbol_count * coff.symbol_size, at
    cdef Symbol symbol = before_symbols()
    cdef u32 bits = 0
    cdef u8 long_bits = 0
    with nogil:
        while coff.next_symbol(&symbol):
            if load32(symbol.entry):
                bits |= load32(symbol.entry) | load32(symbol.entry + 4)
        if coff.symbol_count and strings + 4 <= coff.file.size:
            for at in range(strings + 4, min(strings + load32(coff.file.data + strings), coff.file.size)):
                long_bits |= coff.file.data[at]
    return not (bits | long_bits) & 0x80808080U


def symbols_of(Sections obj not None):
    """(name, section number, value, whether it is public, the default's name if it is weak) for each named symbol."""
    cdef ObjectFile coff = obj.coff
    cdef Symbol symbol = before_symbols(), default
    found = []
    while coff.next_symbol(&symbol):
        if symbol.StorageClass == IMAGE_SYM_CLASS_WEAK_EXTERNAL and symbol.NumberOfAuxSymbols:
            coff.symbol(load32(symbol.entry + coff.symbol_size), &default)
            found.append((coff.name_of(&symbol), 0, 0, True, coff.name_of(&default)))
        elif symbol.StorageClass in (IMAGE_SYM_CLASS_EXTERNAL, IMAGE_SYM_CLASS_STATIC) and not defines_section(&symbol):
            public = symbol.StorageClass == IMAGE_SYM_CLASS_EXTERNAL
            found.append((coff.name_of(&symbol), symbol.SectionNumber, symbol.Value, public, b""))
    return found


def section_of(Sections obj not None, u32 number):
    """Its name, and the number of the section that it is associated with, or 0."""
    cdef Bytes name
    if not 0 < number <= obj.coff.section_count:
        raise IndexError(number)
    obj.coff.read_section_name(number - 1, obj.coff.file.size, &name)
    return name.data[:name.size], obj.places[number - 1].parent


def fits(Sections obj not None, u32 number, long long rva):
    """Whether the image holds the section's bytes at this address."""
    return 0 < number <= obj.coff.section_count and rva > 0 and obj.fits(number - 1, <u32>rva, False)
