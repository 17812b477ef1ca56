"""Finds where the linker put an object's sections.

The evidence, strongest first:
1. A public symbol that the map gives to this object: its address less its value is its section's.
2. A relocation in a placed section: what the linker wrote there leads to the section that it names.
3. A static symbol that the map lists once for this object.
4. Among objects that share a name in the map, where the relocations would lead, and last their order; see
   `_namesakes`.
No address is accepted unless the image holds the section's bytes there, outside its relocations.
"""

cimport cython
from libc.string cimport memcmp, memcpy, memset

from typemerge._base.native.buffers cimport Bytes, append32, borrow, contents, extend, fault, load32, release, u8, u64
from typemerge._base.native.xxh64 cimport xxh64
from typemerge._placement._layout cimport IMAGE_FILE_MACHINE_AMD64
from typemerge._placement._map cimport next_namesake, static_key
from typemerge.coff._object cimport (
    IMAGE_SCN_CNT_CODE, IMAGE_SCN_LNK_COMDAT, IMAGE_SCN_LNK_INFO, IMAGE_SCN_LNK_REMOVE, IMAGE_SYM_CLASS_EXTERNAL,
    IMAGE_SYM_CLASS_STATIC, Relocation, Relocations, defines_section,
)
from typemerge._placement.relocations cimport (
    ADDRESS32, ADDRESS64, BRANCH26, IMAGE_REL_AMD64_REL32, PAGE21, PAGE_OFFSET_ADD, PAGE_OFFSET_LOAD, RELATIVE32, RVA32,
    SECTION_OFFSET, Effect, adrp_immediate, effect_of, page_offset, width_of,
)

cdef enum:
    FOR_THE_LINKER = IMAGE_SCN_LNK_INFO | IMAGE_SCN_LNK_REMOVE
    DEEPEST_ASSOCIATION = 16
    RECENT_PAGES = 16  # How many ADRP instructions are remembered while their second halves are awaited.


cdef struct Page:
    u32 symbol
    u32 addend
    u32 rva


cdef inline bint is_rebuilt(Bytes name) noexcept nogil:
    """Debug info is not loaded, .pdata is sorted across objects, and .rsrc is built from its parts."""
    if name.size >= 6 and (memcmp(name.data, b".debug", 6) == 0 or memcmp(name.data, b".pdata", 6) == 0):
        return True
    return name.size >= 5 and memcmp(name.data, b".rsrc", 5) == 0


@cython.final
cdef class Placement:
    """Where one object's sections are in the image, as far as that is known."""

    def __cinit__(self, ObjectFile coff, ImageLayout image, MapIndex map, u32 owner, bint shared=False):
        """`owner` is the map's number for the object's name, and `shared` says that other objects have it too."""
        self.coff, self.image, self.map, self.owner, self.shared = coff, image, map, owner, shared
        self.places = <SectionPlace*>extend(&self.storage, coff.section_count * sizeof(SectionPlace))
        memset(self.places, 0, self.storage.size)
        with nogil:
            self.read_symbols()

    def __dealloc__(self):
        release(&self.storage)
        release(&self.publics)
        release(&self.statics)
        release(&self.pending)
        release(&self.scratch)

    def place(self):
        """Place what can be placed, and take those entries of the map. Afterwards, see `mismatch`."""
        with nogil:
            self.place_publics()
            self.complete()

    def save(self):
        return contents(&self.storage)

    def restore(self, saved):
        held = []
        cdef Bytes given = borrow(saved, held)
        if given.size != self.storage.size:
            raise ValueError("the places are another object's")
        memcpy(self.places, given.data, given.size)

    cdef int read_symbols(self) except -1 nogil:
        cdef size_t index
        cdef Symbol symbol
        cdef SectionPlace* place
        cdef Bytes name
        for index in range(self.coff.section_count):
            self.coff.section_name(index, &name)
            if self.coff.headers[index].Characteristics & FOR_THE_LINKER or is_rebuilt(name):
                self.places[index].fate = NOT_LOADED
        index = 0
        while index < self.coff.symbol_count:
            self.coff.symbol(index, &symbol)
            if symbol.SectionNumber > 0:
                place = &self.places[symbol.SectionNumber - 1]
                if defines_section(&symbol):
                    if self.is_comdat(symbol.SectionNumber - 1):
                        place.parent = self.coff.associated_section(&symbol)
                elif place.fate != NOT_LOADED and symbol.StorageClass == IMAGE_SYM_CLASS_EXTERNAL:
                    place.leader = place.leader or <u32>index + 1
                    append32(&self.publics, <u32>index)
                elif place.fate != NOT_LOADED and symbol.StorageClass == IMAGE_SYM_CLASS_STATIC:
                    place.leader = place.leader or <u32>index + 1
                    append32(&self.statics, <u32>index)
            index += 1 + symbol.NumberOfAuxSymbols
        return 0

    cdef Entry* entry_for(self, const Symbol* symbol) except? NULL nogil:
        cdef Bytes name
        self.coff.symbol_name(symbol, &name)
        cdef u64 hash = xxh64(name.data, name.size)
        return self.map.find(static_key(hash, self.owner) if symbol.StorageClass == IMAGE_SYM_CLASS_STATIC else hash)

    cdef bint is_comdat(self, size_t index) noexcept nogil:
        return self.coff.headers[index].Characteristics & IMAGE_SCN_LNK_COMDAT != 0

    cdef bint is_live(self, size_t index) noexcept nogil:
        """Whether the linker kept the section. It discards only COMDATs, and with them what is associated."""
        cdef int _
        for _ in range(DEEPEST_ASSOCIATION):
            if not self.places[index].parent:
                break
            index = self.places[index].parent - 1
        cdef const SectionPlace* place = &self.places[index]
        return place.fate in (PLACED, NOT_LOADED) or place.referenced or not self.is_comdat(index)

    cdef int fits(self, size_t index, u32 rva) except -1 nogil:
        """Whether the image holds this section at `rva`."""
        cdef Bytes data
        cdef Relocations relocations
        cdef size_t at, start, end
        cdef u8* loaded
        self.coff.section_data(index, &data)
        if not data.size:
            return self.image.read(rva, self.coff.headers[index].SizeOfRawData, NULL)
        self.scratch.size = 0
        loaded = extend(&self.scratch, data.size)
        if not self.image.read(rva, data.size, loaded):
            return False
        self.coff.relocations(index, &relocations)
        for at in range(relocations.count):
            start = relocations.entries[at].VirtualAddress
            end = start + width_of(effect_of(self.image.machine, relocations.entries[at].Type))
            if not start <= end <= data.size:
                fault(self.coff.offset_of(&relocations.entries[at]), "a relocation is outside section {}", index + 1)
            memcpy(loaded + start, data.data + start, end - start)
        for at in range(2):
            start = max(self.image.linker_written[at].start, rva)
            end = min(<size_t>self.image.linker_written[at].end, rva + data.size)
            if start < end:
                memcpy(loaded + start - rva, data.data + start - rva, end - start)
        return memcmp(loaded, data.data, data.size) == 0

    cdef int disagree(self, const Symbol* symbol, const char* cause) except -1 with gil:
        cdef Bytes name
        if self.mismatch is None:
            self.coff.symbol_name(symbol, &name)
            self.mismatch = name.data[:name.size], cause.decode("ascii")
        return 0

    cdef int place_publics(self) except -1 nogil:
        cdef Symbol symbol
        cdef Entry* entry
        cdef SectionPlace* place
        cdef size_t at, index
        cdef u32 number, rva
        cdef bint ours, comdat
        for at in range(0, self.publics.size, 4):
            number = load32(self.publics.data + at)
            self.coff.symbol(number, &symbol)
            index = symbol.SectionNumber - 1
            place, entry, comdat = &self.places[index], self.entry_for(&symbol), self.is_comdat(index)
            ours = entry != NULL and entry.owner == self.owner and not entry.taken and place.fate != LOST
            if ours:
                rva = entry.rva - symbol.Value
                ours = place.rva == rva if place.fate == PLACED else self.fits(index, rva)
                if ours:
                    entry.taken = True
                    if place.fate != PLACED:
                        self.settle(index, rva)
                elif not (self.shared and comdat):
                    self.disagree(&symbol, "is not in the image where the map puts it")
            elif entry == NULL and not comdat and self.coff.headers[index].SizeOfRawData:
                self.disagree(&symbol, "is not in the map")
            if not ours and comdat and place.leader == number + 1 and not place.parent:
                place.fate = LOST
        # Only now, since a relocation must not lead into a section that turns out to be lost.
        return self.follow_pending()

    cdef int complete(self) except -1 nogil:
        cdef size_t at
        self.place_statics(False)
        self.place_statics(True)
        for at in range(0, self.statics.size, 4):
            self.check_static(load32(self.statics.data + at))
        if self.shared:
            for at in range(self.coff.section_count):
                self.places[at].checked = self.places[at].fate == PLACED
        return 0

    cdef bint names_open_section(self, u32 number, const Symbol* symbol) noexcept nogil:
        """Whether this static symbol can place a section that is not placed yet.

        In a COMDAT only the first symbol can: a label such as $LN5 may be in the map for another function.
        """
        cdef const SectionPlace* place = &self.places[symbol.SectionNumber - 1]
        return place.fate == OPEN and not place.parent and (
            place.leader == number + 1 or not self.is_comdat(symbol.SectionNumber - 1)
        )

    cdef int place_statics(self, bint associated) except -1 nogil:
        """Objects of one name are placed in the linker's order, so an associated section takes the lowest address
        that is left. Any other with a choice waits for `_namesakes.take_leftovers`.
        """
        cdef Symbol symbol
        cdef Entry* entry
        cdef SectionPlace* place
        cdef size_t at, index, listed, fitting, confirmed
        cdef u32 number, rva = 0
        cdef bint agrees
        for at in range(0, self.statics.size, 4):
            number = load32(self.statics.data + at)
            self.coff.symbol(number, &symbol)
            index = symbol.SectionNumber - 1
            place = &self.places[index]
            if place.fate == OPEN and (place.parent != 0) == associated:
                if not (self.is_live(index) if associated else self.names_open_section(number, &symbol)):
                    continue
                entry, listed, fitting, confirmed = self.entry_for(&symbol), 0, 0, 0
                while entry:
                    listed += 1
                    if not entry.taken and self.fits(index, entry.rva - symbol.Value):
                        fitting += 1
                        agrees = self.shared and self.follow_relocations(index, entry.rva - symbol.Value, True)
                        if agrees or not confirmed:
                            rva, confirmed = entry.rva - symbol.Value, confirmed + agrees
                    entry = next_namesake(self.map.entries, entry)
                if self.shared and not associated and (confirmed or fitting) > 1:
                    continue
                # Under a shared name, a COMDAT that nothing of this object refers to may well be another's.
                if fitting and (self.is_live(index) if self.shared else fitting == 1):
                    self.settle(index, rva)
                    self.follow_pending()
                elif listed == 1 and not (fitting or self.shared or associated):
                    self.disagree(&symbol, "is not in the image where the map puts it")
        return 0

    cdef int check_static(self, size_t index) except -1 nogil:
        """Take the symbol's entry. Data with no bytes to compare can only be checked this way."""
        cdef Symbol symbol
        self.coff.symbol(index, &symbol)
        cdef const SectionPlace* place = &self.places[symbol.SectionNumber - 1]
        cdef u32 rva = place.rva + symbol.Value
        cdef Entry* entry = self.entry_for(&symbol) if place.fate == PLACED and not place.checked else NULL
        cdef bint listed = False
        if entry == NULL:
            return 0
        while entry and (entry.rva != rva or entry.taken):  # Folded namesakes have an entry each.
            listed, entry = listed or entry.rva == rva, next_namesake(self.map.entries, entry)
        if entry:
            entry.taken = True
        elif not listed and not self.is_label(&symbol):
            self.disagree(&symbol, "is elsewhere in the map")
        return 0

    cdef int is_label(self, const Symbol* symbol) except -1 nogil:
        """link.exe lists only some of the labels that compilers number."""
        cdef Bytes name
        self.coff.symbol_name(symbol, &name)
        return not name.size or name.data[0] in b"$."

    cdef int settle(self, size_t index, u32 rva) except -1 nogil:
        self.places[index].rva, self.places[index].fate = rva, PLACED
        return append32(&self.pending, <u32>index)

    cdef int follow_pending(self) except -1 nogil:
        cdef size_t index
        while self.pending.size:
            self.pending.size -= 4
            index = load32(self.pending.data + self.pending.size)
            self.follow_relocations(index, self.places[index].rva, False)
        return 0

    cdef int follow_relocations(self, size_t index, u32 start, bint trial) except -1 nogil:
        """Place what the section at `start` refers to. A `trial` only returns whether all of that can be so."""
        cdef Bytes data
        cdef Relocations relocations
        cdef const Relocation* relocation
        cdef Symbol symbol
        cdef Page pages[RECENT_PAGES]
        cdef Page* page
        cdef u8 field[8]
        cdef size_t at, target
        cdef u32 place, before, after, rva
        cdef Effect effect
        memset(pages, 0xFF, sizeof(pages))
        self.coff.section_data(index, &data)
        self.coff.relocations(index, &relocations)
        for at in range(relocations.count if data.size else 0):
            relocation = &relocations.entries[at]
            self.coff.symbol(relocation.SymbolTableIndex, &symbol)
            target = symbol.SectionNumber - 1
            effect = effect_of(self.image.machine, relocation.Type)
            if not trial:
                if symbol.SectionNumber <= 0 or symbol.StorageClass == IMAGE_SYM_CLASS_EXTERNAL:
                    continue
                if self.places[target].fate != OPEN or self.places[target].parent and not self.is_live(target):
                    continue
                # MinGW's unwind tables name every function, and keep none alive.
                self.places[target].referenced |= self.coff.headers[index].Characteristics & IMAGE_SCN_CNT_CODE != 0
            if effect < RVA32 and not (effect == SECTION_OFFSET and self.shared and self.is_thread_local(&symbol)):
                continue
            place = start + relocation.VirtualAddress
            self.image.read(place, width_of(effect), field)
            before, after = load32(data.data + relocation.VirtualAddress), load32(field)
            page = &pages[relocation.SymbolTableIndex % RECENT_PAGES]
            if effect == PAGE21:
                page[0] = Page(relocation.SymbolTableIndex, adrp_immediate(before),
                               (place & ~0xFFFU) + (adrp_immediate(after) << 12))
                continue
            if effect in (PAGE_OFFSET_ADD, PAGE_OFFSET_LOAD):
                if page.symbol != relocation.SymbolTableIndex or page.addend & 0xFFF != page_offset(before, effect):
                    continue
                rva = page.rva + page_offset(after, effect) - page.addend
            elif effect == BRANCH26:
                rva = place + <u32>(<int>((after - before) << 6) >> 4)
            elif effect == SECTION_OFFSET:
                rva = after - before + self.image.tls_start
            elif effect == RELATIVE32:
                rva = after - before + place + 4
                if self.image.machine == IMAGE_FILE_MACHINE_AMD64:
                    rva += relocation.Type - IMAGE_REL_AMD64_REL32
            else:
                rva = after - before - (<u32>self.image.base if effect in (ADDRESS32, ADDRESS64) else 0)
            if trial:
                if effect != BRANCH26 and not self.is_at(&symbol, rva):  # A branch may lead to the linker's thunk.
                    return False
            elif self.fits(target, rva - symbol.Value):
                self.settle(target, rva - symbol.Value)
            elif not (self.is_comdat(target) or self.coff.headers[target].Characteristics & IMAGE_SCN_CNT_CODE):
                self.disagree(&symbol, "is not in the image where the code refers to it")
        return True

    cdef int is_thread_local(self, const Symbol* symbol) except -1 nogil:
        cdef Bytes name
        if symbol.SectionNumber <= 0:
            return False
        self.coff.section_name(symbol.SectionNumber - 1, &name)
        return name.size >= 4 and memcmp(name.data, b".tls", 4) == 0

    cdef int is_at(self, const Symbol* symbol, u32 rva) except -1 nogil:
        """False only if something shows that the symbol is elsewhere."""
        cdef const Entry* entry
        if symbol.StorageClass == IMAGE_SYM_CLASS_EXTERNAL:
            entry = self.entry_for(symbol)
            return entry == NULL or entry.rva == rva
        if symbol.SectionNumber <= 0:
            return True
        cdef const SectionPlace* place = &self.places[symbol.SectionNumber - 1]
        if place.fate == PLACED:
            return place.rva + symbol.Value == rva
        entry = NULL if self.is_label(symbol) else self.entry_for(symbol)
        while entry != NULL and entry.rva != rva and entry.next_namesake != 0:
            entry = next_namesake(self.map.entries, entry)
        if entry != NULL and entry.rva != rva:
            return False
        return place.fate != OPEN or self.fits(symbol.SectionNumber - 1, rva - symbol.Value)
