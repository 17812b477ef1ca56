# A summary has all that placing an object takes, so that the object need not be opened again, now or in a relink.
#
# It is a `Header`, and then the parts in the order of `Part`. It lists only the sections that the linker keeps.

from typemerge._base.native.buffers cimport Bytes, fault, u16, u32, u64
from typemerge._placement.references cimport Reference

cdef enum:
    SUMMARY_MAGIC = 0x324D5553  # Tells it from what another placer saves.
    NONE = 0x7FFFFFFF  # In place of a section's index.

cdef enum Part:
    CONTESTS  # A `Contest` for each external COMDAT that it won, or lost by its size.
    LOST  # The key of each that it lost only because an earlier object has it.
    EDGES
    NAMES
    SECTIONS  # In the order in which the linker appends them to their groups.
    GROUPS
    HOLES  # For each relocation a u32: its offset times 4, plus 0, 1 or 2 for a width of 2, 4 or 8 bytes.
    STATES  # The `SectionState` of each of the object's sections, a byte each.
    STRINGS  # Each ends in a NUL.
    DIRECTIVES  # The text of .drectve.
    PARTS


cdef struct Header:
    u32 magic
    u32 flavor  # Twice the `Flavor` whose rules it follows, plus 1 under /opt:ref.
    u32 sizes[<int>PARTS]


cdef struct Contest:
    u64 key
    u32 size
    u16 by_size  # This copy has IMAGE_COMDAT_SELECT_LARGEST.
    u16 is_won


cdef struct KeptSection:
    u32 index  # In the object. `NONE` for the room of a common symbol, which the linker makes.
    u32 group
    u32 size
    u32 flags
    u32 crc  # Of its bytes as the object has them.
    u32 check  # The CRC of its bytes with zeros in the holes.
    u32 holes_end  # Its holes and edges follow those of the section before it.
    u32 edges_end


cdef struct GroupName:
    u32 name  # An offset in the strings.
    u32 flags


# A relocation that shows where another section or symbol is. Outside .pdata, an object's repeated relocations to one
# symbol are mostly left out.
cdef struct Edge:
    u64 key  # The symbol's `name_key`. It is 0 for a static symbol, and for a COMDAT function that this object keeps.
    u32 section  # That one's position among the kept ones, or `NONE`.
    Reference reference


cdef enum NameKind:
    DATA
    FUNCTION
    COMMON  # `section` is the room that this object asks for.
    ABSOLUTE
    ALIAS  # A weak symbol. It stands for the symbol `default` unless something defines it.
    NEEDED  # The object refers to it, and it starts with two underscores, as all do that a linker defines itself.


# An external symbol.
cdef struct Name:
    u64 key
    u64 default
    u32 section  # A position among the kept ones, or `NONE`.
    u32 value
    u32 text  # An offset in the strings.
    u32 kind


cdef struct Summary:
    const Header* header
    Bytes parts[<int>PARTS]


cdef inline size_t padded_size(size_t size) noexcept nogil:
    return (size + 7) & ~(<size_t>7)


cdef inline int open_summary(Bytes data, Summary* out) except -1 nogil:
    """`data` must be aligned as Python aligns `bytes`."""
    cdef const Header* header = <const Header*>data.data
    cdef size_t at = sizeof(Header)
    cdef int part
    if data.size < at or <size_t>data.data % 8:
        fault(0, "the summary of an object is cut short")
    out.header = header
    for part in range(<int>PARTS):
        out.parts[part].data, out.parts[part].size = data.data + at, header.sizes[part]
        at += padded_size(header.sizes[part])
    if at != data.size:
        fault(0, "the summary of an object is cut short")
    return 0


cdef inline int check_summary(const Summary* summary) except -1 nogil:
    """For one that comes from a file: no number in it may lead outside it."""
    cdef const Bytes* parts = &summary.parts[0]
    cdef const KeptSection* sections = <const KeptSection*>parts[<int>SECTIONS].data
    cdef const Name* names = <const Name*>parts[<int>NAMES].data
    cdef size_t count = parts[<int>SECTIONS].size // sizeof(KeptSection), strings = parts[<int>STRINGS].size, at
    cdef u32 holes = 0, edges = 0, hole, value
    cdef bint is_sound = not strings or not parts[<int>STRINGS].data[strings - 1]
    for at in range(count):
        is_sound &= sections[at].index == NONE or sections[at].index < parts[<int>STATES].size
        is_sound &= sections[at].group < parts[<int>GROUPS].size // sizeof(GroupName)
        is_sound &= holes <= sections[at].holes_end <= parts[<int>HOLES].size // 4
        is_sound &= edges <= sections[at].edges_end <= parts[<int>EDGES].size // sizeof(Edge)
        for hole in range(holes, sections[at].holes_end if is_sound else holes):
            value = (<const u32*>parts[<int>HOLES].data)[hole]
            is_sound &= (value >> 2) + (2U << (value & 3)) <= sections[at].size
        holes, edges = sections[at].holes_end, sections[at].edges_end
    for at in range(parts[<int>EDGES].size // sizeof(Edge)):
        value = (<const Edge*>parts[<int>EDGES].data)[at].section
        is_sound &= value == NONE or value < count
    for at in range(parts[<int>NAMES].size // sizeof(Name)):
        is_sound &= names[at].text < strings and (names[at].section < count or names[at].kind > COMMON)
    for at in range(parts[<int>GROUPS].size // sizeof(GroupName)):
        is_sound &= (<const GroupName*>parts[<int>GROUPS].data)[at].name < strings
    return 0 if is_sound else fault(0, "the summary of an object makes no sense")
