"""Gives the kept sections of all objects their addresses, and proves each address against the image.

A section is accepted at an address only if the image holds its bytes there, outside its relocations, and if each of
its *edges* agrees. An edge is a relocation whose target's address is read back from the image. If the target has been
placed, the edge must lead to it. If not, the edge says where it must turn out to be, which is also the proof for
sections with no bytes. An edge to a symbol that no object defines, such as an import, shows where the linker put that.
The bytes of .pdata are not compared, nor those of a section that holds a directory which the linker fills in.

Sections are known by their numbers here, which count through all the summaries. Lists of them are u32 arrays.
"""

cimport cython
from libc.string cimport memset, strlen, strncmp

from typemerge._base.native.buffers cimport (
    Bytes, Vector, allocate, append, append32, borrow, contents, extend, fault, load32, new_vector, release, u8, u16,
    u32, u64,
)
from typemerge._base.native.key_table cimport (
    KeySlot, KeyTable, add_key, prefetch_key, release_keys, reserve_keys, slot_of,
)
from typemerge._placement._table cimport (
    NO_ADDRESS, PUBLIC_FUNCTION, PublicSymbol, PublicSymbols, SectionTable, is_coverage_data, name_key,
)
from typemerge._placement.computed._selection cimport LINK_EXE
from typemerge._placement.computed.summary cimport (
    ABSOLUTE, ALIAS, COMMON, DATA, EDGES, FUNCTION, GROUPS, HOLES, NAMES, NEEDED, NONE, SECTIONS, STATES, STRINGS, Edge,
    GroupName, KeptSection, Name, Summary, open_summary,
)
from typemerge._placement.references cimport target_of
from typemerge.codeview._kinds cimport Sym
from typemerge.coff._layout cimport ImageLayout, alignment_of
from typemerge.coff._object cimport IMAGE_SCN_CNT_UNINITIALIZED_DATA, IMAGE_SCN_LNK_COMDAT, IMAGE_SCN_MEM_EXECUTE
from typemerge.pdb._gsi cimport add_named_record
from typemerge.pdb._hashes cimport crc32

from collections import namedtuple

cdef enum:
    # In place of a section's number in the table of symbols. The slot's value is then an address, or a plain number.
    SEEN = NONE - 1  # No object defines it, but an edge has shown its address.
    DEFINED = NONE - 2  # The caller has given its address.
    NUMBER = NONE - 3  # It is absolute.
    BASE = NONE - 4  # It is the image's base, to which link.exe's PDB gives section 0.
    UNSEEN = NONE - 5  # The linker overrides any definition of it, and no edge has shown its address yet.
    LEFT_OUT = 1  # In place of an address.
    INT3 = 0xCC
    SMALLEST_DIRECTORY = 24

DATA_NAMES, COMMON_NAMES, ABSOLUTE_NAMES, NEEDED_NAMES = DATA, COMMON, ABSOLUTE, NEEDED
Description = namedtuple("Description", "position section size rva expected")


cdef struct Section:
    const KeptSection* kept
    u32 object
    u32 group
    u32 rva  # 0 until it is placed.
    u32 expected  # The address that an edge has shown, or 0.
    u32 alignment


cdef struct Object:
    Summary summary
    u32 first  # The number of its first section.


@cython.final
cdef class Arrangement(PublicSymbols):
    cdef list held
    cdef ImageLayout image
    cdef u16 absolute_section
    cdef Vector objects, storage, scratch
    cdef Section* sections
    cdef size_t count
    cdef KeyTable symbols

    def __cinit__(self):
        self.held = []
        reserve_keys(&self.symbols, 0)

    def use_image(self, ImageLayout image not None, u16 absolute_section):
        """Call this before any section is placed.

        `absolute_section` is what the PDB gives an absolute symbol, or 0 if debug info is to leave those out.
        """
        self.image, self.absolute_section = image, absolute_section

    def __dealloc__(self):
        release(&self.objects)
        release(&self.storage)
        release(&self.scratch)
        release_keys(&self.symbols)

    def add(self, data, groups):
        """The next object in load order. `groups` has a u32 of the caller's for each of the summary's groups."""
        cdef Object new
        cdef Bytes numbers = borrow(groups, self.held)
        open_summary(borrow(data, self.held), &new.summary)
        if numbers.size // 4 != new.summary.parts[<int>GROUPS].size // sizeof(GroupName):
            raise ValueError("the groups are another object's")
        cdef const KeptSection* kept = <const KeptSection*>new.summary.parts[<int>SECTIONS].data
        cdef const Name* name = <const Name*>new.summary.parts[<int>NAMES].data
        cdef size_t names = new.summary.parts[<int>NAMES].size // sizeof(Name), at
        with nogil:
            new.first = <u32>self.count
            for at in range(new.summary.parts[<int>SECTIONS].size // sizeof(KeptSection)):
                (<Section*>extend(&self.storage, sizeof(Section)))[0] = Section(
                    &kept[at], <u32>(self.objects.size // sizeof(Object)), load32(numbers.data + 4 * kept[at].group), 0,
                    0, alignment_of(kept[at].flags),
                )
            self.sections, self.count = <Section*>self.storage.data, self.storage.size // sizeof(Section)
            append(&self.objects, &new, sizeof(Object))
            reserve_keys(&self.symbols, names)
            for at in range(names):
                prefetch_key(&self.symbols, name[min(at + 8, names - 1)].key)
                self.add_name(&name[at], new.first, new.summary.header.flavor // 2 == <u32>LINK_EXE)

    cdef void add_name(self, const Name* name, u32 first, bint by_link_exe) noexcept nogil:
        """The first definition wins, but a common symbol gives way to a real definition and to a larger one.

        A second copy of a COMDAT is only listed if it has beaten the first. lld then still links both.
        """
        if name.kind > ABSOLUTE:
            return
        cdef u32 section = NUMBER if name.kind == ABSOLUTE else first + name.section
        cdef u32 value = 0 if name.kind == COMMON else name.value
        cdef KeySlot* slot = slot_of(&self.symbols, name.key)
        if add_key(&self.symbols, name.key, section, value):
            return
        if self.is_comdat(section) and self.is_comdat(slot.section):
            if self.sections[section].kept.size > self.sections[slot.section].kept.size:
                self.sections[slot.section].rva = LEFT_OUT if by_link_exe else 0
                slot.section, slot.value = section, value
        elif self.is_common(slot.section):
            if name.kind != COMMON or self.sections[section].kept.size > self.sections[slot.section].kept.size:
                slot.section, slot.value = section, value

    cdef inline bint is_comdat(self, u32 number) noexcept nogil:
        return number < self.count and self.sections[number].kept.flags & IMAGE_SCN_LNK_COMDAT != 0

    cdef inline bint is_common(self, u32 number) noexcept nogil:
        return number < self.count and self.sections[number].kept.index == NONE

    def by_group(self, size_t count):
        """The sections of each group, in the order in which they were added."""
        held, lists = [], []
        cdef Vector** groups = <Vector**>allocate(count * sizeof(Vector*), held)
        cdef size_t number
        for number in range(count):
            groups[number] = new_vector(held)
        for number in range(self.count):
            if self.sections[number].group < count and self.sections[number].rva != LEFT_OUT:
                append32(groups[self.sections[number].group], <u32>number)
        for number in range(count):
            lists.append(memoryview(contents(groups[number])).cast("I"))
        return lists

    def describe(self, size_t number):
        cdef const Section* section = self.section(number)
        index = None if section.kept.index == NONE else section.kept.index
        return Description(section.object, index, section.kept.size, section.rva, section.expected)

    def first_unplaced(self, numbers):
        """The first of these sections that has bytes and no address, or None."""
        held = []
        cdef Bytes given = borrow(numbers, held)
        cdef size_t at
        for at in range(0, given.size, 4):
            if self.section(load32(given.data + at)).kept.size and not self.section(load32(given.data + at)).rva:
                return load32(given.data + at)
        return None

    def extent_of(self, numbers):
        """From the lowest address of these sections to the highest."""
        held = []
        cdef Bytes given = borrow(numbers, held)
        cdef const Section* section
        cdef u32 start = 0xFFFFFFFFU, end = 0
        cdef size_t at
        for at in range(0, given.size, 4):
            section = self.section(load32(given.data + at))
            if section.rva > LEFT_OUT:
                start, end = min(start, section.rva), max(end, section.rva + section.kept.size)
        return range(min(start, end), end)

    def leave_out(self, size_t number):
        self.section(number).rva = LEFT_OUT

    def align(self, size_t number, u32 alignment):
        self.section(number).alignment = max(self.section(number).alignment, alignment)

    def section_of(self, bytes name):
        """The number of the section that defines the symbol, or None."""
        cdef const KeySlot* slot = slot_of(&self.symbols, name_key(Bytes(name, len(name))))
        return slot.section if slot.key and slot.section < self.count else None

    def seen_at(self, bytes name):
        """Where edges to a symbol lead that nothing has defined, or None."""
        cdef const KeySlot* slot = slot_of(&self.symbols, name_key(Bytes(name, len(name))))
        return slot.value if slot.key and slot.section == SEEN else None

    def address_of(self, bytes name):
        cdef PublicSymbol found
        return found.value if self.look_up(name_key(Bytes(name, len(name))), &found) and not found.is_absolute else None

    def define(self, bytes name, u32 value, bint is_absolute=False):
        """For a symbol that no object defines. An address of 0 is the image's base."""
        cdef u64 key = name_key(Bytes(name, len(name)))
        reserve_keys(&self.symbols, 1)
        add_key(&self.symbols, key, 0, 0)
        slot_of(&self.symbols, key)[0] = KeySlot(key, NUMBER if is_absolute else DEFINED if value else BASE, value)

    def override(self, bytes name):
        """Disregard the definitions of this symbol that are added from now on, and any weak one."""
        reserve_keys(&self.symbols, 1)
        add_key(&self.symbols, name_key(Bytes(name, len(name))), UNSEEN, 0)

    def unexplained(self):
        """The addresses of the symbols that edges have shown and that are still not defined."""
        cdef size_t at
        found = []
        for at in range(self.symbols.capacity):
            if self.symbols.slots[at].key and self.symbols.slots[at].section == SEEN:
                found.append(self.symbols.slots[at].value)
        return found

    def names(self, u32 kind, bytes prefix=b""):
        """(name, its section's number if it has one, value) for each name of that kind, in load order."""
        cdef const Object* obj
        cdef const Name* name
        cdef const char* text
        cdef size_t number, at
        found = []
        for number in range(self.objects.size // sizeof(Object)):
            obj = <const Object*>self.objects.data + number
            for at in range(obj.summary.parts[<int>NAMES].size // sizeof(Name)):
                name = <const Name*>obj.summary.parts[<int>NAMES].data + at
                text = <const char*>obj.summary.parts[<int>STRINGS].data + name.text
                if name.kind == kind and strncmp(text, prefix, len(prefix)) == 0:
                    found.append((<bytes>text, obj.first + name.section if kind <= COMMON else 0, name.value))
        return found

    def place(self, numbers, u32 start, u32 end):
        """Put these sections one after another, each at its alignment, for as long as the image agrees.

        Returns how many were placed, and where the last ends. Empty ones before a failure do not count.
        """
        held = []
        cdef Bytes given = borrow(numbers, held)
        cdef size_t at, count = given.size // 4, placed = 0
        cdef u64 cursor = start, rva
        cdef Section* section
        with nogil:
            for at in range(count):
                section = self.section(load32(given.data + 4 * at))
                rva = (cursor + section.alignment - 1) & ~(<u64>section.alignment - 1)
                if rva + section.kept.size > end or not self.fits(section, <u32>rva):
                    break
                if rva > cursor and section.kept.flags & IMAGE_SCN_MEM_EXECUTE:
                    if <u8>self.image.word(<u32>cursor) not in (0, INT3):  # That is no padding, but perhaps a thunk.
                        break
                self.commit(section, <u32>rva)
                cursor = rva + section.kept.size
                if section.kept.size or at + 1 == count:
                    placed, start = at + 1, <u32>cursor
        return placed, start

    def search(self, size_t number, u32 start, u32 end):
        """The first address in this range at which the section fits, or None."""
        cdef Section* section = self.section(number)
        cdef u64 rva = (<u64>start + section.alignment - 1) & ~(<u64>section.alignment - 1)
        while rva + section.kept.size <= end:
            if self.fits(section, <u32>rva):
                return rva
            rva += section.alignment
        return None

    def place_unwind_tables(self, numbers, u32 start, bint by_entry):
        """The linker sorts the entries of .pdata by their functions, so each is looked up, and its edges are followed.

        With `by_entry` a section is where its first entry is. Otherwise they follow `start`, as they did before the
        sort. Returns the sections that must wait because a function of theirs has no address, and the end.
        """
        held = []
        cdef Bytes given = borrow(numbers, held)
        cdef Section* section
        cdef size_t at
        cdef u32 guess = 0, first
        cdef Vector* waiting = new_vector(held)
        with nogil:
            for at in range(0, given.size, 4):
                section = self.section(load32(given.data + at))
                start = (start + section.alignment - 1) & ~(section.alignment - 1)
                first = self.follow_entries(section, &guess)
                if not first and section.kept.size:
                    append(waiting, given.data + at, 4)
                section.rva = section.rva or (first if by_entry else start)
                start += section.kept.size
        return memoryview(contents(waiting)).cast("I"), start

    def public_records(self, size_t start, size_t stop, bint aliases):
        """The records of these objects' own symbols or of their aliases, and how many of the names had to be cut.

        An alias gets its address here: that which an edge has shown, or else that of its default. Several threads may
        ask for the other symbols at once.
        """
        held = []
        cdef Vector* records = new_vector(held)
        cdef const Object* obj
        cdef const Name* names
        cdef size_t number, count, at, shortened = 0
        with nogil:
            for number in range(start, min(stop, self.objects.size // sizeof(Object))):
                obj = <const Object*>self.objects.data + number
                names = <const Name*>obj.summary.parts[<int>NAMES].data
                count = obj.summary.parts[<int>NAMES].size // sizeof(Name)
                for at in range(count):
                    if aliases == (names[at].kind == ALIAS) and names[at].kind not in (ABSOLUTE, NEEDED):
                        prefetch_key(&self.symbols, names[min(at + 8, count - 1)].key)
                        shortened += self.add_public(records, obj, &names[at], aliases)
        return contents(records), shortened

    def table_of(self, size_t position):
        if position >= self.objects.size // sizeof(Object):
            raise IndexError(position)
        cdef const Object* obj = <const Object*>self.objects.data + position
        cdef SectionTable table = SectionTable(obj.summary.parts[<int>STATES].size, self.image, self)
        cdef const Section* section
        cdef size_t at
        with nogil:
            table.set_states(obj.summary.parts[<int>STATES].data)
            for at in range(obj.summary.parts[<int>SECTIONS].size // sizeof(KeptSection)):
                section = &self.sections[obj.first + at]
                if section.kept.index == NONE:
                    continue
                if section.rva <= LEFT_OUT or not self.image.section_at(section.rva):
                    table.set_state(section.kept.index, NO_ADDRESS)
                    continue
                table.set_address(section.kept.index, section.rva)
                if section.kept.size:
                    table.add_contribution(section.rva, section.kept.size, section.kept.flags, section.kept.crc)
        return table

    cdef bint look_up(self, u64 key, PublicSymbol* out) noexcept nogil:
        cdef const KeySlot* slot = slot_of(&self.symbols, key)
        if not slot.key or slot.section == UNSEEN:
            return False
        if slot.section in (NUMBER, BASE):
            out[0] = PublicSymbol(slot.value, self.absolute_section if slot.section == NUMBER else 0, True)
            return self.absolute_section != 0
        cdef u32 start = self.sections[slot.section].rva if slot.section < self.count else 0
        out[0] = PublicSymbol(start + slot.value, 0, False)
        return (start > LEFT_OUT or slot.section >= self.count) and self.image.section_at(out.value) != 0

    cdef inline Section* section(self, size_t number) except NULL nogil:
        if number >= self.count:
            fault(0, "section {} does not exist", number)
        return &self.sections[number]

    cdef inline const Edge* edges_of(self, const Section* section, const Edge** end) noexcept nogil:
        cdef const Object* obj = <const Object*>self.objects.data + section.object
        cdef const Edge* edges = <const Edge*>obj.summary.parts[<int>EDGES].data
        end[0] = edges + section.kept.edges_end
        return edges + (section.kept[-1].edges_end if section > &self.sections[obj.first] else 0)

    cdef inline Section* target_section(self, const Section* source, const Edge* edge, u32* offset) noexcept nogil:
        """The section that an edge names, and the symbol's offset in it. NULL if no section defines the symbol."""
        cdef const KeySlot* slot
        cdef u32 number
        offset[0] = 0
        if edge.section != NONE:
            number = (<const Object*>self.objects.data)[source.object].first + edge.section
        else:
            slot = slot_of(&self.symbols, edge.key)
            number, offset[0] = slot.section if slot.key else NONE, slot.value
        return &self.sections[number] if number < self.count and self.sections[number].rva != LEFT_OUT else NULL

    cdef int fits(self, const Section* section, u32 rva) except -1 nogil:
        cdef const Edge* end
        cdef const Edge* edge = self.edges_of(section, &end)
        cdef const Section* target
        cdef u32 offset, known
        if section.expected and section.expected != rva or not self.has_bytes(section, rva):
            return False
        while edge < end:
            prefetch_key(&self.symbols, edge[min(4, end - edge - 1)].key)
            target = self.target_section(section, edge, &offset)
            known = rva if target == section else target.rva or target.expected if target else 0
            if known and target_of(self.image, rva, &edge.reference) - offset != known:
                return False
            edge += 1
        return True

    cdef int has_bytes(self, const Section* section, u32 rva) except -1 nogil:
        cdef const Object* obj = <const Object*>self.objects.data + section.object
        cdef const u32* holes = <const u32*>obj.summary.parts[<int>HOLES].data
        cdef u32 size = section.kept.size, at
        if not size or section.kept.flags & IMAGE_SCN_CNT_UNINITIALIZED_DATA:
            return True
        # Linkers fill in fields of the load configuration and of the directories for TLS and exports.
        for at in range(3 if size >= SMALLEST_DIRECTORY else 0):
            if rva <= self.image.linker_written[at].start < self.image.linker_written[at].end <= rva + size:
                return True
        self.scratch.size = 0
        cdef u8* loaded = extend(&self.scratch, size)
        if not self.image.read(rva, size, loaded):
            return False
        cdef u32 first = section.kept[-1].holes_end if section > &self.sections[obj.first] else 0
        for at in range(first, section.kept.holes_end):
            if holes[at] & 3 == 1:  # The usual width. With a constant size, memset is one instruction.
                memset(loaded + (holes[at] >> 2), 0, 4)
            else:
                memset(loaded + (holes[at] >> 2), 0, 2U << (holes[at] & 3))
        return crc32(loaded, size) == section.kept.check

    cdef int commit(self, Section* section, u32 rva) except -1 nogil:
        cdef const Edge* end
        cdef const Edge* edge = self.edges_of(section, &end)
        section.rva = rva
        while edge < end:
            self.note(section, edge, target_of(self.image, rva, &edge.reference))
            edge += 1
        return 0

    cdef inline int note(self, const Section* source, const Edge* edge, u32 rva) except -1 nogil:
        """Remember that the edge leads to this address. Returns whether that agrees with what is known."""
        cdef u32 offset
        cdef Section* target = self.target_section(source, edge, &offset)
        if target:
            target.expected = target.expected or target.rva or rva - offset
            return target.expected == rva - offset
        if edge.key:
            reserve_keys(&self.symbols, 1)
            if not add_key(&self.symbols, edge.key, SEEN, rva) and slot_of(&self.symbols, edge.key).section == UNSEEN:
                slot_of(&self.symbols, edge.key)[0] = KeySlot(edge.key, SEEN, rva)
        return True

    cdef u32 follow_entries(self, const Section* section, u32* guess) except? 0 nogil:
        """The address of the section's first entry. It is 0 if the image's table lacks any of its entries."""
        cdef const Edge* end
        cdef const Edge* edge = self.edges_of(section, &end)
        cdef const Section* function
        cdef u32 size = self.image.exception_size, first = 0, entry = 0, offset
        while edge < end and size:
            if edge.reference.at % size:
                if entry and not self.note(section, edge, target_of(
                    self.image, entry - edge.reference.at // size * size, &edge.reference
                )):
                    return 0
            else:
                function, entry = self.target_section(section, edge, &offset), 0
                if function:  # MinGW may list a function that was discarded.
                    entry = self.image.unwind_entry(function.rva + offset - edge.reference.bias, guess[0] + size)
                    if not (function.rva and entry):
                        return 0
                    first, guess[0] = first or entry, entry
            edge += 1
        return first

    cdef int add_public(self, Vector* records, const Object* obj, const Name* name, bint aliases) except -1 nogil:
        cdef const u8* text = obj.summary.parts[<int>STRINGS].data + name.text
        cdef KeySlot* slot
        cdef PublicSymbol found
        if aliases:
            reserve_keys(&self.symbols, 1)
        slot = slot_of(&self.symbols, name.key)
        if aliases:
            if slot.key and slot.section != SEEN or not self.look_up(name.key if slot.key else name.default, &found):
                return False
            if found.is_absolute:
                return False
            add_key(&self.symbols, name.key, 0, 0)
            slot.section, slot.value = DEFINED, found.value
        elif slot.section != obj.first + name.section or not self.look_up(name.key, &found):
            return False
        cdef size_t size = strlen(<const char*>text)
        cdef u32 section = self.image.section_at(found.value if aliases else self.sections[slot.section].rva)
        if not section or is_coverage_data(text, size):
            return False
        cdef bint is_function = self.image.sections[section - 1].executable if aliases else name.kind == FUNCTION
        return add_named_record(records, Sym.S_PUB32, PUBLIC_FUNCTION if is_function else 0,
                                found.value - self.image.sections[section - 1].rva, <u16>section, text, size)
