"""The lines of a linker map, and an index of its symbols. A map can run to gigabytes, so it is read in parts.

     0001:00000000 00000b4fH .text$mn                CODE                       <- a group of sections
     0001:00000030       name                       0000000140001030 f i lib:member.obj

Names are indexed by a 64-bit hash and not kept. Whatever is found through one is then compared with the image.
"""

cimport cython
from libc.string cimport memchr, memcmp, memset

from typemerge._base.native.buffers cimport (
    append, append32, borrow, extend, fault, out_of_memory, prefetch, release, table_alloc, table_free,
)
from typemerge._base.native.xxh64 cimport xxh64

cdef enum:
    # Columns.
    SECTION = 1
    OFFSET = 6
    GROUP_LENGTH = 15
    NAME = 21
    FLAGS_WIDTH = 5  # " f i " between the address and the owner.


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


@cython.final
cdef class MapPart:
    def __cinit__(self, data, bint statics, ImageLayout image):
        """Read whole lines, from before or from after the heading of the static symbols."""
        cdef size_t at = 0, size
        cdef const u8* end
        self.held, self.statics, self.image = [], statics, image
        self.text = borrow(data, self.held)
        with nogil:
            while at < self.text.size:
                end = <const u8*>memchr(self.text.data + at, c"\n", self.text.size - at)
                if end == NULL:
                    fault(at, "the last line is cut short")
                size = end - (self.text.data + at)
                self.read_line(self.text.data + at, size - 1 if size and end[-1] == c"\r" else size)
                at += size + 1

    def __dealloc__(self):
        release(&self.lines)
        release(&self.owners)

    cdef int read_line(self, const u8* line, size_t size) except -1 nogil:
        cdef u64 section, offset, length, room
        if (size <= NAME + 2 or line[OFFSET - 1] != c":" or read_hex(line + SECTION, 4, &section) != 4
                or read_hex(line + OFFSET, 8, &offset) != 8):
            return 0
        if read_hex(line + GROUP_LENGTH, 8, &length) != 8:
            return self.read_symbol(line, size)
        room = self.image.sections[section - 1].size if 0 < section <= self.image.count else 0
        if length and offset + length > room:
            fault(line - self.text.data, "from another build than the image, whose section {} does not reach {:#x}",
                  section, offset + length)
        return 0

    cdef int read_symbol(self, const u8* line, size_t size) except -1 nogil:
        cdef const u8* end = line + size
        cdef const u8* name_end = line + NAME
        cdef const u8* address
        cdef size_t digits
        cdef u64 value
        cdef Bytes owner
        cdef Bytes* last
        while True:  # A name may hold spaces, so it ends only where an address follows.
            name_end = address = <const u8*>memchr(name_end, c" ", end - name_end)
            if name_end == NULL:
                fault(line - self.text.data, "the symbol has no address and object")
            while address < end and address[0] == c" ":
                address += 1
            digits = read_hex(address, min(<size_t>(end - address), <size_t>16), &value)
            if digits in (8, 16) and (address + digits == end or address[digits] == c" "):
                break
            name_end = address
        address += digits
        owner.size = max(end - address - FLAGS_WIDTH, 0)
        owner.data = end - owner.size
        if owner.size == 10 and memcmp(owner.data, b"<absolute>", 10) == 0:
            return 0
        value -= self.image.base
        if not self.image.section_at(value):
            return 0  # Linkers also list the symbols of sections that they leave out.
        if name_end - line > NAME + 5 and memcmp(line + NAME, b"@ILT+", 5) == 0:
            self.has_thunks = True
        last = <Bytes*>(self.owners.data + self.owners.size) - 1 if self.owners.size else NULL
        if last == NULL or last.size != owner.size or memcmp(last.data, owner.data, owner.size):
            append(&self.owners, &owner, sizeof(Bytes))
        # Only link.exe marks functions, so all that is in a code section counts as one.
        (<Line*>extend(&self.lines, sizeof(Line)))[0] = Line(
            line + NAME, name_end - line - NAME, xxh64(line + NAME, name_end - line - NAME), <u32>value,
            <u32>(self.owners.size // sizeof(Bytes) - 1),
            self.image.sections[self.image.section_at(value) - 1].executable or owner.size > 0 and address[1] == c"f",
        )
        return 0


@cython.final
cdef class MapIndex:
    def __cinit__(self):
        self.make_room(0)

    def __dealloc__(self):
        release(&self.storage)
        release(&self.first_publics)
        table_free(self.slots, 4 * self.capacity)

    def add(self, MapPart part, number_of):
        """`number_of` gives each "lib:object" of the map a small number."""
        cdef const Bytes* names = <const Bytes*>part.owners.data
        cdef const Line* lines = <const Line*>part.lines.data
        cdef size_t count = part.lines.size // sizeof(Line), at
        cdef Vector owners = Vector(NULL, 0, 0)
        cdef u32 owner
        cdef u32* slot
        cdef u32* first
        cdef u64 key
        try:
            for at in range(part.owners.size // sizeof(Bytes)):
                owner = number_of(names[at].data[:names[at].size])
                append32(&owners, owner)
                while self.first_publics.size // 4 <= owner:
                    append32(&self.first_publics, 0)
            with nogil:
                self.make_room(count)
                for at in range(count):
                    if at + 8 < count and not part.statics:
                        prefetch(&self.slots[lines[at + 8].hash & (self.capacity - 1)])
                    owner = (<u32*>owners.data)[lines[at].owner]
                    key = static_key(lines[at].hash, owner) if part.statics else lines[at].hash
                    slot, first = self.slot_for(key), <u32*>self.first_publics.data + owner
                    self.count += 1
                    self.entries[self.count] = Entry(key, lines[at].rva, owner, slot[0], first[0], 0, False)
                    slot[0] = <u32>self.count
                    if not part.statics:
                        first[0] = <u32>self.count
        finally:
            release(&owners)

    def unexplained(self, u32 owner):
        """The address of a public symbol that the map gives to `owner` and that no object has taken, or None."""
        cdef u32 first = (<u32*>self.first_publics.data)[owner] if owner < self.first_publics.size // 4 else 0
        cdef u32 number = first
        left = set()
        while number:
            if not self.entries[number].taken:
                left.add(self.entries[number].rva)
            number = self.entries[number].next_public
        number = first if left else 0
        while number:  # A second name for a symbol that was taken is an alias.
            if self.entries[number].taken:
                left.discard(self.entries[number].rva)
            number = self.entries[number].next_public
        return min(left, default=None)

    cdef Entry* find(self, u64 key) noexcept nogil:
        """The last entry with this key, or NULL."""
        cdef u32 number = self.slot_for(key)[0]
        return &self.entries[number] if number else NULL

    cdef u32* slot_for(self, u64 key) noexcept nogil:
        cdef size_t at = <size_t>key & (self.capacity - 1)
        while self.slots[at] and self.entries[self.slots[at]].key != key:
            at = (at + 1) & (self.capacity - 1)
        return &self.slots[at]

    cdef int make_room(self, size_t more) except -1 nogil:
        cdef size_t capacity = max(self.capacity, <size_t>1024), number
        cdef u32* slots
        self.storage.size = 0
        self.entries = <Entry*>extend(&self.storage, (1 + self.count + more) * sizeof(Entry))
        memset(self.entries, 0, sizeof(Entry))
        while capacity < 2 * (self.count + more):
            capacity *= 4
        if capacity > self.capacity:
            slots = <u32*>table_alloc(4 * capacity)
            if slots == NULL:
                out_of_memory()
            table_free(self.slots, 4 * self.capacity)
            self.slots, self.capacity = slots, capacity
            for number in range(1, self.count + 1):
                self.slot_for(self.entries[number].key)[0] = <u32>number
        return 0
