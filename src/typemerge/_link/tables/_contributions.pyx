"""Lists what an object contributed to the image, and finds the parts of the image that no object accounts for."""

from libc.string cimport memcmp, memcpy, memset

from typemerge._base.native.buffers cimport (
    Bytes, Vector, append32, borrow, contents, extend, release, u8, u16, u32, u64,
)
from typemerge._link.modules.fields cimport save_field
from typemerge._placement._layout cimport ImageLayout, OutputSection
from typemerge._placement._sections cimport OPEN, PLACED, Placement, UnwindRun, clue_at
from typemerge._placement.relocate cimport AddressField, relocate
from typemerge._placement.relocations cimport ADDRESS32, ADDRESS64, RVA32, effect_of
from typemerge.coff._object cimport Relocations
from typemerge.pdb._addresses cimport Contribution
from typemerge.pdb._hashes cimport crc32

cdef enum:
    LARGEST_STRAY = 0x10000
    ALIGNMENT_SHIFT = 20  # Of the four bits of a section's flags that give its alignment.


cdef inline int add(Vector* entries, Placement placement, size_t index, u32 rva, u32 size, u16 module) except -1 nogil:
    cdef Contribution* entry = <Contribution*>memset(extend(entries, sizeof(Contribution)), 0, sizeof(Contribution))
    cdef Bytes data
    entry.section = <u16>placement.image.section_at(rva)
    entry.offset, entry.size = rva - placement.image.sections[entry.section - 1].rva, size
    entry.flags, entry.module = placement.coff.headers[index].Characteristics, module
    placement.coff.section_data(index, &data)
    entry.data_crc = crc32(data.data, data.size) if size == data.size else 0
    return 0


def contributions_of(Placement placement, u16 module):
    """An entry for each placed section that is not empty, and the number of each one's clue. `module` counts from 0."""
    cdef Vector entries = Vector(NULL, 0, 0), clues = entries
    cdef const UnwindRun* runs = <const UnwindRun*>placement.unwind_runs.data
    cdef size_t index
    cdef u32 size, clue
    try:
        with nogil:
            for index in range(placement.coff.section_count):
                size = placement.coff.headers[index].SizeOfRawData
                if placement.places[index].fate == PLACED and size:
                    add(&entries, placement, index, placement.places[index].rva, size, module)
                    append32(&clues, placement.places[index].clue)
                    if placement.places[index].copy:
                        clue = placement.places[index].copy - 1
                        add(&entries, placement, index, clue_at(placement, clue).rva, size, module)
                        append32(&clues, clue)
            for index in range(placement.unwind_runs.size // sizeof(UnwindRun)):
                size = runs[index].size
                add(&entries, placement, runs[index].section, clue_at(placement, runs[index].clue).rva, size, module)
                append32(&clues, runs[index].clue)
        return contents(&entries), contents(&clues)
    finally:
        release(&entries)
        release(&clues)


def strays_of(Placement placement):
    """The sections that are in the image, though no symbol or reference shows where, such as those of .CRT$XCU.

    Each is (name, flags, CRC, the bytes that the image must hold for it, the `SavedField`s among those).
    """
    cdef Vector copy = Vector(NULL, 0, 0), unfilled = copy, fields = copy, saved = copy
    cdef const AddressField* field
    cdef size_t index, at
    cdef Bytes data, name
    found = []
    try:
        for index in range(placement.coff.section_count):
            if placement.places[index].fate != OPEN or not placement.is_live(index):
                continue
            placement.coff.section_data(index, &data)
            if not 0 < data.size <= LARGEST_STRAY or not holds_only_pointers(placement, index):
                continue
            copy.size = 0
            relocate(placement, index, <u8*>memcpy(extend(&copy, data.size), data.data, data.size), &unfilled, &fields)
            if not unfilled.size:
                saved.size = 0
                for at in range(0, fields.size, sizeof(AddressField)):
                    field = <const AddressField*>(fields.data + at)
                    save_field(&saved, placement, field, copy.data)
                placement.coff.section_name(index, &name)
                found.append((
                    name.data[:name.size], placement.coff.headers[index].Characteristics, crc32(data.data, data.size),
                    contents(&copy), contents(&saved),
                ))
        return found
    finally:
        release(&copy)
        release(&unfilled)
        release(&fields)
        release(&saved)


cdef int holds_only_pointers(Placement placement, size_t index) except -1:
    """Other relocations depend on where the section itself is."""
    cdef Relocations relocations
    cdef size_t at
    placement.coff.relocations(index, &relocations)
    for at in range(relocations.count):
        if effect_of(placement.image.machine, relocations.entries[at].Type) not in (RVA32, ADDRESS32, ADDRESS64):
            return False
    return True


cpdef u32 alignment_of(u32 flags) noexcept nogil:
    cdef u32 code = flags >> ALIGNMENT_SHIFT & 0xF
    return 1U << (code - 1) if code else 16


def find_gaps(contributions, ImageLayout image, symbols):
    """The (start, end) of each range of addresses between the sorted contributions that is more than padding.

    `symbols` holds sorted u32 addresses. Where one of those is, even zeros are something.
    """
    held = []
    cdef Bytes given = borrow(contributions, held), listed = borrow(symbols, held)
    cdef const Contribution* entry = <const Contribution*>given.data
    cdef const Contribution* last = entry + given.size // sizeof(Contribution)
    cdef const u32* symbol = <const u32*>listed.data
    cdef const u32* last_symbol = symbol + listed.size // 4
    cdef const OutputSection* section
    cdef size_t number
    cdef u64 start, end
    cdef bint more
    gaps = []
    for number in range(image.count):
        section, more = &image.sections[number], True
        start = section.rva
        while more:
            more = entry < last and entry.section == number + 1
            end = <u64>section.rva + (entry.offset if more else section.size)
            if start < end:
                while symbol < last_symbol and symbol[0] < start:
                    symbol += 1
                if symbol < last_symbol and symbol[0] < end or not is_padding(
                    image, <u32>start, <u32>(end - start), alignment_of(entry.flags) if more else 1
                ):
                    gaps.append((start, end))
            if more:
                start, entry = max(start, end + entry.size), entry + 1
    return gaps


cpdef bint is_padding(ImageLayout image, u32 start, u32 size, u32 alignment) noexcept:
    """Whether these bytes are only there to give what follows its `alignment`, or room for a hot patch."""
    cdef const u8* data = image.stored(start, size)
    if data == NULL or not size:
        return size < alignment
    if data[0] not in (0, 0xCC) or memcmp(data, data + 1, size - 1):
        return False
    return size < alignment or data[0] == 0xCC and image.sections[image.section_at(start) - 1].executable
