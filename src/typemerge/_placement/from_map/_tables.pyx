"""Makes an object's `SectionTable`: from a finished search, or in a later link from what that search saved.

A search notes how it derived each address, such as "16 bytes before the symbol `f`" or "where the call in that section
leads". Following those derivations through a new map and image gives the new addresses, without the object.
"""

from libc.string cimport memcpy

from typemerge._base.native.buffers cimport Bytes, append, borrow, contents, fault, start_of, u32, u64, uninitialized
from typemerge._placement._table cimport NO_ADDRESS, UNKNOWN, SectionTable
from typemerge._placement.from_map._index cimport Entry, MapIndex, static_key
from typemerge._placement.from_map._sections cimport (
    FOUND, GROUP_IN_MAP, IN_MAP, NOT_LOADED, NO_GROUP_IN_MAP, OPEN, REFERENCED, STATIC_IN_MAP, UNWIND_ENTRY,
    UNWIND_TABLE, Derivation, SectionPlace, Sections, UnwindRun, derivation_at,
)
from typemerge._placement.references cimport Reference, target_of
from typemerge.coff._layout cimport ImageLayout
from typemerge.pdb._hashes cimport crc32

cdef enum:
    MAGIC = 0x3150414D
    AHEAD = 8  # How many derivations ahead the map's index is fetched from memory.


# What is saved: this header, the derivations, and then the pieces.
cdef struct Header:
    u64 magic  # Tells it from what another placer saves.
    u64 fingerprint  # Of the symbols that the map gives to the object.
    u32 section_count
    u32 derivation_count


# Bytes of the image that came from the object.
cdef struct Piece:
    u32 derivation  # Of its address.
    u32 section  # The number of the section that starts there. 0 for unwind entries, and for a second copy.
    u32 size
    u32 flags
    u32 crc


def table_of(Sections obj not None):
    cdef SectionTable table = SectionTable(obj.coff.section_count, obj.image, obj.map)
    cdef u32 derivation_count = <u32>(obj.derivations.size // sizeof(Derivation)), size
    cdef Header header = Header(MAGIC, obj.map.fingerprint(obj.owner), obj.coff.section_count, derivation_count)
    cdef const SectionPlace* place
    cdef UnwindRun run
    cdef size_t index
    with nogil:
        obj.scratch.size = 0
        append(&obj.scratch, &header, sizeof(Header))
        append(&obj.scratch, obj.derivations.data, obj.derivations.size)
        for index in range(obj.coff.section_count):
            place, size = &obj.places[index], obj.coff.headers[index].SizeOfRawData
            if place.progress == FOUND:
                add_piece(table, obj, index, Piece(place.derivation, <u32>index + 1, size, 0, 0))
                if place.copy:
                    add_piece(table, obj, index, Piece(place.copy - 1, 0, size, 0, 0))
            elif place.progress in (OPEN, NOT_LOADED, UNWIND_TABLE) and size and obj.is_live(index):
                table.set_state(index, UNKNOWN if place.progress == OPEN else NO_ADDRESS)
        for run in (<UnwindRun*>obj.unwind_runs.data)[:obj.unwind_runs.size // sizeof(UnwindRun)]:
            add_piece(table, obj, run.section, Piece(run.derivation, 0, run.size, 0, 0))
    table.saved = contents(&obj.scratch)
    return table


def table_from_saved(data, ImageLayout image not None, MapIndex map not None, u32 owner):
    """None if the map gives the object other symbols than it did, or if a derivation no longer holds."""
    held = []
    cdef Bytes saved = borrow(data, held)
    cdef Header header = Header(0, 0, 0, 0)
    cdef Piece piece
    cdef size_t at
    memcpy(&header, saved.data, min(saved.size, sizeof(Header)))
    if header.magic != MAGIC:
        return None
    cdef size_t pieces = sizeof(Header) + <size_t>header.derivation_count * sizeof(Derivation)
    if pieces > saved.size or (saved.size - pieces) % sizeof(Piece) or header.section_count >> 27:
        fault(0, "the addresses of an object are cut short")
    if header.fingerprint != map.fingerprint(owner):
        return None
    cdef SectionTable table = SectionTable(header.section_count, image, map)
    addresses = uninitialized(4 * <size_t>header.derivation_count)
    cdef u32* found = <u32*>start_of(addresses)
    cdef const Derivation* derivations = <const Derivation*>(saved.data + sizeof(Header))
    with nogil:
        holds = follow(derivations, header.derivation_count, image, map, owner, found)
        for at in range((saved.size - pieces) // sizeof(Piece) if holds else 0):
            memcpy(&piece, saved.data + pieces + at * sizeof(Piece), sizeof(Piece))
            put_piece(table, &piece, found[piece.derivation] if piece.derivation < header.derivation_count else 0)
    return table if holds else None


cdef int add_piece(SectionTable table, Sections obj, size_t index, Piece piece) except -1 nogil:
    """Save the piece and add it to the table, with section `index`'s flags, and its CRC if the piece is all of it."""
    cdef Bytes data
    obj.coff.section_data(index, &data)
    piece.flags = obj.coff.headers[index].Characteristics
    piece.crc = crc32(data.data, data.size) if piece.size == data.size else 0
    append(&obj.scratch, &piece, sizeof(Piece))
    return put_piece(table, &piece, derivation_at(obj, piece.derivation).rva)


cdef int put_piece(SectionTable table, const Piece* piece, u32 rva) except -1 nogil:
    if piece.section:
        table.set_address(piece.section - 1, rva)
    return table.add_contribution(rva, piece.size, piece.flags, piece.crc) if piece.size else 0


cdef bint follow(
    const Derivation* derivations, size_t count, ImageLayout image, MapIndex map, u32 owner, u32* out
) except -1 nogil:
    """Put each one's address in `out`, and return whether all have one."""
    cdef const Entry* entry
    cdef Derivation step
    cdef Reference reference
    cdef size_t at
    cdef u32 unwind_entry = 0
    for at in range(count):
        step, out[at] = derivations[at], 0
        reference = step.reference
        if at + AHEAD < count and derivations[at + AHEAD].kind == IN_MAP:
            map.prefetch_entry(derivations[at + AHEAD].key)
        if at + 2 * AHEAD < count and derivations[at + 2 * AHEAD].kind == IN_MAP:
            map.prefetch_slot(derivations[at + 2 * AHEAD].key)
        if step.kind in (IN_MAP, STATIC_IN_MAP):
            entry = map.find(step.key if step.kind == IN_MAP else static_key(step.key, owner))
            out[at] = entry.rva + reference.bias if entry else 0
        elif step.kind == REFERENCED and step.key < at:
            out[at] = target_of(image, out[step.key], &reference)
        elif step.kind == UNWIND_ENTRY and step.key < at:
            unwind_entry = image.unwind_entry(out[step.key] + reference.at, unwind_entry + image.exception_size)
            out[at] = unwind_entry
        elif step.kind == GROUP_IN_MAP:
            out[at] = map.group_at(step.key, reference.at)
        elif step.kind == NO_GROUP_IN_MAP and not map.group_at(step.key, reference.at):
            continue
        if not out[at] or not image.section_at(out[at]):
            return False
    return True
