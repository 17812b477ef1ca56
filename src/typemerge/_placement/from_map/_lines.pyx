"""The lines of a linker map. A map can run to gigabytes, so it is read in parts.

     0001:00000000 00000b4fH .text$mn                CODE                       <- a group of sections
     0001:00000030       name                       0000000140001030 f i lib:member.obj
"""

cimport cython
from libc.string cimport memchr, memcmp

from typemerge._base.native.buffers cimport append, borrow, contents, extend, fault, new_vector, release, u8
from typemerge._placement._table cimport PUBLIC_FUNCTION, is_coverage_data, name_key
from typemerge.codeview._kinds cimport Sym
from typemerge.codeview.symbols cimport NAMED_NAME
from typemerge.pdb._gsi cimport add_named_record

cdef enum:
    # Columns.
    SECTION = 1
    OFFSET = 6
    GROUP_LENGTH = 15
    NAME = 21
    GROUP_NAME = 25
    FLAGS_WIDTH = 5  # " f i " between the address and the owner.


@cython.final
cdef class MapPart:
    """The symbols in one part of a map."""

    def __cinit__(self, data, bint statics, ImageLayout image, bint marks_functions):
        """Read whole lines, from before or from after the heading of the static symbols."""
        cdef size_t at = 0, size, kept
        cdef const u8* end
        self.held, self.statics, self.image, self.marks_functions = [], statics, image, marks_functions
        self.text = borrow(data, self.held)
        with nogil:
            while at < self.text.size:
                end = <const u8*>memchr(self.text.data + at, c"\n", self.text.size - at)
                size = self.text.size - at if end == NULL else end - (self.text.data + at)
                kept = size
                while kept and self.text.data[at + kept - 1] in b" \t\r":
                    kept -= 1
                read_line(self, self.text.data + at, kept)
                at += size + 1
        cdef const Bytes* runs = <const Bytes*>self.runs.data
        self.owners = [runs[at].data[:runs[at].size] for at in range(self.runs.size // sizeof(Bytes))]

    def __dealloc__(self):
        release(&self.lines)
        release(&self.runs)
        release(&self.groups)

    def lines_of(self, wanted):
        """(name, address, owner) for the lines of each owner for whose name `wanted` is true."""
        cdef list chosen = list(map(wanted, self.owners))
        cdef Line* line
        return [
            (line.name.data[:line.name.size], line.rva, self.owners[line.owner])
            for line in (<Line*>self.lines.data)[:self.lines.size // sizeof(Line)]
            if chosen[line.owner]
        ]

    def respell(self, wanted, names, owners):
        """Give the lines that `lines_of(wanted)` lists these `names`, in that order. `owners` maps old to new."""
        cdef Line* line
        chosen, names = list(map(wanted, self.owners)), iter(names)
        for line in (<Line*>self.lines.data)[:self.lines.size // sizeof(Line)]:
            if chosen[line.owner]:
                line.name = borrow(next(names), self.held)
                line.hash = name_key(line.name)
        self.owners = [owners.get(owner, owner) for owner in self.owners]

    def public_records(self):
        """A record for each line of a public symbol, and how many of their names had to be cut."""
        held = []
        cdef Vector* records = new_vector(held)
        cdef size_t shortened = 0
        cdef Line* line
        with nogil:
            for line in (<Line*>self.lines.data)[:self.lines.size // sizeof(Line)]:
                if is_public(line.name, self.marks_functions):
                    shortened += add_public(records, line, self.image.sections[line.section - 1].rva)
        return contents(records), shortened


cdef inline size_t read_hex(const u8* text, size_t size, u64* value) noexcept nogil:
    """Read up to `size` digits, and return how many there were."""
    cdef size_t count
    cdef u8 digit
    value[0] = 0
    for count in range(size):
        digit = text[count] - c"0"
        if digit > 9:
            digit = (text[count] | 0x20) - c"a"
            if digit > 5:
                return count
            digit += 10
        value[0] = value[0] << 4 | digit
    return size


cdef int read_line(MapPart part, const u8* line, size_t size) except -1 nogil:
    cdef u64 section = 0, offset = 0, length, room
    if (size <= NAME + 2 or line[OFFSET - 1] != c":" or read_hex(line + SECTION, 4, &section) != 4
            or read_hex(line + OFFSET, 8, &offset) != 8):
        return 0
    if read_hex(line + GROUP_LENGTH, 8, &length) != 8:
        return read_symbol(part, line, size, section, offset)
    room = part.image.sections[section - 1].size if 0 < section <= part.image.count else 0
    if length and offset + length > room:
        fault(line - part.text.data, "from another build than the image, whose section {} does not reach {:#x}",
              section, offset + length)
    cdef const u8* name = line + GROUP_NAME
    cdef const u8* end = <const u8*>memchr(name, c" ", size - GROUP_NAME) if size > GROUP_NAME + 6 else NULL
    # MinGW has a line for each function's code and its unwind entry, which are found in better ways.
    if length and end != NULL and memcmp(name, b".text$", 6) and memcmp(name, b".pdata", 6):
        (<Group*>extend(&part.groups, sizeof(Group)))[0] = Group(
            name_key(Bytes(name, end - name)), <u32>(part.image.sections[section - 1].rva + offset), <u32>length
        )
    return 0


cdef int read_symbol(MapPart part, const u8* line, size_t size, u64 section, u64 offset) except -1 nogil:
    """Names and owners may hold spaces and numbers, as in "Box(.size = 16777216 )".

    The address is the number that agrees with the section and offset at the line's start. If no number agrees,
    as for common symbols, the address is the last number that lies in a section of the image.
    """
    cdef const u8* end = line + size
    cdef const u8* space = line + NAME
    cdef const u8* name_end = NULL
    cdef const u8* address = NULL
    cdef const u8* number
    cdef bint agrees = False, in_section = 0 < section <= part.image.count
    cdef size_t digits
    cdef u64 value = 0, found
    cdef Bytes owner
    cdef Bytes* last
    while not agrees:
        space = number = <const u8*>memchr(space, c" ", end - space)
        if space == NULL:
            break
        while number < end and number[0] == c" ":
            number += 1
        digits = read_hex(number, min(<size_t>(end - number), <size_t>16), &found)
        if digits in (8, 16) and (number + digits == end or number[digits] == c" "):
            found -= part.image.base
            agrees = in_section and found == part.image.sections[section - 1].rva + offset and found >> 32 == 0
            if agrees or address == NULL or part.image.section_at(found) or not part.image.section_at(value):
                name_end, address, value = space, number + digits, found
        space = number
    if address == NULL:
        fault(line - part.text.data, "the symbol has no address and object")
    owner.size = max(end - address - FLAGS_WIDTH, 0)
    owner.data = end - owner.size
    if owner.size == 10 and memcmp(owner.data, b"<absolute>", 10) == 0:
        return 0
    if not agrees:
        section = part.image.section_at(value)
    if not section:
        return 0  # Linkers also list the symbols of sections that they leave out.
    if name_end - line > NAME + 5 and memcmp(line + NAME, b"@ILT+", 5) == 0:
        part.has_thunks = True
    last = <Bytes*>(part.runs.data + part.runs.size) - 1 if part.runs.size else NULL
    if last == NULL or last.size != owner.size or memcmp(last.data, owner.data, owner.size):
        append(&part.runs, &owner, sizeof(Bytes))
    cdef bint function = owner.size > 0 and address[1] == c"f"
    # lld marks no function, so in its map all that is in a code section counts as one.
    function = function or not part.marks_functions and part.image.sections[section - 1].executable
    cdef Bytes name = Bytes(line + NAME, name_end - line - NAME)
    cdef Line* new = <Line*>extend(&part.lines, sizeof(Line))
    new.name, new.hash, new.rva, new.section, new.function = name, name_key(name), <u32>value, <u16>section, function
    new.owner = <u32>(part.runs.size // sizeof(Bytes) - 1)
    return 0


cdef inline bint is_public(Bytes name, bint by_link_exe) noexcept nogil:
    # link.exe writes no public record for the default of a function that Windows may replace as it loads the image.
    if by_link_exe and name.size > 12 and memcmp(name.data + name.size - 12, b"$fo_default$", 12) == 0:
        return False
    # lld's map also lists COFF debug markers (.bf, .ef, .lf, .bb, .eb), .idata$N sections and lld's range thunks.
    return not (name.size == 3 and name.data[0] == c"." and name.data[1] in b"bel" and name.data[2] in b"bf"
                or name.size == 8 and memcmp(name.data, b".idata$", 7) == 0
                or name.size == 21 and memcmp(name.data, b"range_extension_thunk", 21) == 0
                or is_coverage_data(name.data, name.size))


cdef inline int add_public(Vector* records, const Line* line, u32 section_start) except -1 nogil:
    """Return whether its name had to be cut."""
    # link.exe spells out the DEL that starts the name of an import library's last thunk.
    cdef size_t escape = 3 if line.name.size > 4 and memcmp(line.name.data, b"\\177", 4) == 0 else 0
    cdef size_t start = records.size
    cdef bint is_cut = add_named_record(
        records, Sym.S_PUB32, PUBLIC_FUNCTION if line.function else 0, line.rva - section_start, line.section,
        line.name.data + escape, line.name.size - escape,
    )
    if escape:
        records.data[start + NAMED_NAME] = 0x7F
    return is_cut
