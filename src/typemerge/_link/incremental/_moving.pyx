"""Gives a saved module the addresses of a new image, without its object. What is saved is input, and is checked."""

cimport cython
from libc.string cimport memcpy

from typemerge._base.native.buffers cimport (
    Bytes, Vector, borrow, borrow_writable, contents, extend, fault, load32, release, start_of, store16, store32,
    store64, u8, u16, u32, u64, uninitialized,
)
from typemerge._link.modules.fields cimport OFFSET_AND_SECTION, SavedField, address_part
from typemerge._link.modules.references cimport add_reference_to, check_global_records
from typemerge._placement._layout cimport ImageLayout
from typemerge._placement._map cimport Entry, MapIndex, static_key
from typemerge._placement._sections cimport (
    GROUP_IN_MAP, IN_MAP, NO_GROUP_IN_MAP, NOT_IN_MAP, REFERENCED, STATIC_IN_MAP, UNWIND_ENTRY, Clue,
)
from typemerge._placement.references cimport Reference, target_of
from typemerge._placement.relocations cimport ADDRESS64, SECTION_NUMBER
from typemerge.codeview.indices cimport checked_size
from typemerge.pdb._addresses cimport FPO_SIZE, FRAME_DATA_SIZE, Contribution

cdef enum:
    AHEAD = 8  # How many clues ahead the map's index is fetched from memory.


def find_addresses(data, ImageLayout image not None, MapIndex map not None, u32 owner):
    """Follow an object's clues in this image. Returns a u32 address for each, or None if one no longer holds."""
    held = []
    cdef Bytes given = borrow(data, held)
    cdef size_t count = given.size // sizeof(Clue)
    result = uninitialized(4 * count)
    cdef u32* addresses = <u32*>start_of(result)
    cdef bint found
    with nogil:
        found = follow_clues(<const Clue*>given.data, count, image, map, owner, addresses)
    return result if found else None


cdef bint follow_clues(
    const Clue* clues, size_t count, ImageLayout image, MapIndex map, u32 owner, u32* out
) except -1 nogil:
    cdef const Entry* entry
    cdef Clue clue
    cdef Reference reference
    cdef size_t at
    cdef u32 unwind_entry = 0
    for at in range(count):
        clue, out[at] = clues[at], 0
        reference = clue.reference
        if at + AHEAD < count and clues[at + AHEAD].kind == IN_MAP:
            map.expect_entry(clues[at + AHEAD].key)
        if at + 2 * AHEAD < count and clues[at + 2 * AHEAD].kind == IN_MAP:
            map.expect(clues[at + 2 * AHEAD].key)
        if clue.kind == STATIC_IN_MAP:
            clue.kind, clue.key = IN_MAP, static_key(clue.key, owner)
        if clue.kind == IN_MAP or clue.kind == NOT_IN_MAP:
            entry = map.find(clue.key)
            if (entry != NULL) != (clue.kind == IN_MAP):
                return False
            if entry == NULL:
                continue
            out[at] = entry.rva + reference.bias
        elif clue.kind == REFERENCED and clue.key < at:
            out[at] = target_of(image, out[clue.key], &reference)
        elif clue.kind == UNWIND_ENTRY and clue.key < at:
            unwind_entry = image.unwind_entry(out[clue.key] + reference.at, unwind_entry + image.exception_size)
            out[at] = unwind_entry
        elif clue.kind == GROUP_IN_MAP:
            out[at] = map.group_at(clue.key, reference.at)
        elif clue.kind == NO_GROUP_IN_MAP and not map.group_at(clue.key, reference.at):
            continue
        if not out[at] or not image.section_at(out[at]):
            return False
    return True


@cython.final
cdef class Mover:
    """Writes the addresses of one object's clues into what was saved of it."""

    cdef list held
    cdef Bytes addresses
    cdef ImageLayout image

    def __cinit__(self, addresses, ImageLayout image not None):
        self.held, self.image = [], image
        self.addresses = borrow(addresses, self.held)

    def moved(self, data, fields):
        cdef Vector copy = Vector(NULL, 0, 0)
        try:
            self.add_moved(&copy, borrow(data, self.held), borrow(fields, self.held))
            return contents(&copy)
        finally:
            release(&copy)

    def move_module(self, parts, stream, size_t symbol_bytes, u16 module):
        """Change the writable `stream`, and return the module's globals, contributions, frame data and FPO data.

        It is all one call, since threads that take the GIL back after each small part only wait for each other.
        """
        held = self.held
        cdef Vector globals = Vector(NULL, 0, 0), contributions = globals, frames = globals, fpo = globals
        cdef Bytes symbol_fields = borrow(parts.symbol_fields, held), line_fields = borrow(parts.line_fields, held)
        cdef Bytes variables = borrow(parts.variables, held), variable_fields = borrow(parts.variable_fields, held)
        cdef Bytes old_frames = borrow(parts.frame_data, held), frame_fields = borrow(parts.frame_fields, held)
        cdef Bytes old_fpo = borrow(parts.fpo, held), fpo_fields = borrow(parts.fpo_fields, held)
        cdef Bytes old_contributions = borrow(parts.contributions, held), clues = borrow(parts.contribution_clues, held)
        cdef u8* symbols = borrow_writable(stream, held)
        cdef size_t size = len(stream), at = 4, start
        if symbol_bytes > size or old_frames.size % FRAME_DATA_SIZE or old_fpo.size % FPO_SIZE:
            fault(0, "the symbols or the frame data are cut short")
        try:
            with nogil:
                self.fill(symbols, symbol_bytes, symbol_fields)
                self.fill(symbols + symbol_bytes, size - symbol_bytes, line_fields)
                while at < symbol_bytes:
                    size = checked_size(Bytes(symbols, symbol_bytes), at)
                    add_reference_to(&globals, symbols + at, size, at, module + 1)
                    at += size
                start = globals.size
                self.add_moved(&globals, variables, variable_fields)
                check_global_records(Bytes(globals.data + start, variables.size))
                self.add_moved(&frames, old_frames, frame_fields)
                self.add_moved(&fpo, old_fpo, fpo_fields)
                self.add_contributions(&contributions, old_contributions, clues, module)
            return contents(&globals), contents(&contributions), contents(&frames), contents(&fpo)
        finally:
            release(&globals)
            release(&contributions)
            release(&frames)
            release(&fpo)

    cdef u32 address_of(self, u32 clue, u32* section) except 0 nogil:
        cdef u32 rva = load32(self.addresses.data + 4 * <size_t>clue) if clue < self.addresses.size // 4 else 0
        section[0] = self.image.section_at(rva)
        if not rva or not section[0]:
            fault(0, "clue {} gives no address", clue)
        return rva

    cdef int add_moved(self, Vector* copy, Bytes data, Bytes fields) except -1 nogil:
        return self.fill(<u8*>memcpy(extend(copy, data.size), data.data, data.size), data.size, fields)

    cdef int fill(self, u8* out, size_t size, Bytes fields) except -1 nogil:
        cdef SavedField field
        cdef size_t at, width
        cdef u32 effect, rva = 0, section = 0, part = 0, last = 0
        for at in range(fields.size // sizeof(SavedField)):
            memcpy(&field, fields.data + at * sizeof(SavedField), sizeof(SavedField))
            effect = field.clue & 15
            if not at or field.clue != last:  # A function's variables and blocks all count from its address.
                rva, last = self.address_of(field.clue >> 4, &section), field.clue
                part = address_part(self.image, effect, rva)
            width = 2 if effect == SECTION_NUMBER else 6 if effect == OFFSET_AND_SECTION else 4
            if <u64>field.at + (8 if effect == ADDRESS64 else width) > size:
                fault(field.at, "an address field is outside its record")
            if effect == SECTION_NUMBER:
                store16(out + field.at, <u16>(part + field.addend))
            elif effect == ADDRESS64:
                store64(out + field.at, self.image.base + rva + <u64><long long><int>field.addend)
            else:
                store32(out + field.at, part + field.addend)
            if effect == OFFSET_AND_SECTION:
                store16(out + field.at + 4, <u16>section)
        return 0

    cdef int add_contributions(self, Vector* copy, Bytes data, Bytes clues, u16 module) except -1 nogil:
        """`clues` has the number of each contribution's clue."""
        cdef Contribution* entries = <Contribution*>memcpy(extend(copy, data.size), data.data, data.size)
        cdef size_t count = clues.size // 4, at
        cdef u32 rva, section
        if data.size != count * sizeof(Contribution):
            fault(0, "the contributions do not match their clues")
        for at in range(count):
            rva = self.address_of(load32(clues.data + 4 * at), &section)
            entries[at].section, entries[at].module = <u16>section, module
            entries[at].offset = rva - self.image.sections[section - 1].rva
        return 0
