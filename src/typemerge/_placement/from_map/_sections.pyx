"""What is known of an object's sections and symbols, and the tests that hold them against the map and the image."""

cimport cython
from libc.string cimport memcmp, memcpy, memset

from typemerge._base.native.buffers cimport Bytes, append, append32, extend, fault, load32, release, store32
from typemerge._placement._table cimport name_key
from typemerge._placement.from_map._index cimport static_key
from typemerge.coff._object cimport (
    IMAGE_SCN_CNT_CODE, IMAGE_SCN_LNK_COMDAT, IMAGE_SCN_LNK_INFO, IMAGE_SCN_LNK_REMOVE, IMAGE_SYM_CLASS_EXTERNAL,
    IMAGE_SYM_CLASS_STATIC, Relocations, before_symbols, defines_section,
)
from typemerge.coff.relocations cimport IMAGE_FILE_MACHINE_I386, Effect, effect_of, opcode_bits, width_of

cdef enum:
    FOR_THE_LINKER = IMAGE_SCN_LNK_INFO | IMAGE_SCN_LNK_REMOVE
    DEEPEST_ASSOCIATION = 16
    IMAGE_SYM_CLASS_LABEL = 6


@cython.final
cdef class Sections:
    """Where one object's sections are in the image, as far as that is known."""

    def __cinit__(self, ObjectFile coff, ImageLayout image, MapIndex map, u32 owner, OwnerStatics shared=None):
        """`owner` is the map's number for the object's name. If other objects have it too, pass its statics."""
        self.coff, self.image, self.map, self.owner, self.shared, self.unlisted = coff, image, map, owner, shared, []
        self.places = <SectionPlace*>extend(&self.storage, coff.section_count * sizeof(SectionPlace))
        with nogil:
            memset(self.places, 0, self.storage.size)
            memset(extend(&self.looked_up, coff.symbol_count), 0, coff.symbol_count)
            memset(extend(&self.keys, 8 * <size_t>coff.symbol_count), 0, 8 * <size_t>coff.symbol_count)
            coff.prefetch_names()
            read_symbols(self)

    def __dealloc__(self):
        release(&self.storage)
        release(&self.publics)
        release(&self.statics)
        release(&self.others)
        release(&self.pending)
        release(&self.scratch)
        release(&self.derivations)
        release(&self.unwind_runs)
        release(&self.expectations)
        release(&self.looked_up)
        release(&self.keys)

    def close(self):
        """Let go of the file, since a process cannot have thousands open, but keep what is known."""
        self.coff = None
        release(&self.scratch)

    def reopen(self, ObjectFile coff not None):
        if (coff.section_count, coff.symbol_count) != (self.storage.size // sizeof(SectionPlace), self.looked_up.size):
            fault(0, "the file changed while it was being read")
        self.coff, self.last_unwind_entry = coff, 0

    def referenced_owners(self):
        """The owners in the map of the object's undefined symbols, in the order of its symbol table."""
        cdef Symbol symbol = before_symbols()
        owners = {}
        while self.coff.next_symbol(&symbol):
            if not symbol.SectionNumber and symbol.StorageClass == IMAGE_SYM_CLASS_EXTERNAL and self.entry_for(&symbol):
                owners[self.entry_for(&symbol).owner] = None
        return list(owners)

    cdef u64 key_of(self, const Symbol* symbol) except? 0 nogil:
        cdef u64* key = <u64*>self.keys.data + symbol.number
        cdef Bytes name
        if not key[0]:
            self.coff.symbol_name(symbol, &name)
            key[0] = name_key(name)
            if symbol.StorageClass == IMAGE_SYM_CLASS_STATIC:
                key[0] = static_key(key[0], self.owner)
        return key[0]

    cdef Entry* entry_for(self, const Symbol* symbol) except? NULL nogil:
        return self.map.find(self.key_of(symbol))

    cdef int is_wrapped(self, const Symbol* symbol) except -1 nogil:
        """Under /wrap:f, references to `f` lead to `__wrap_f`, and lld may leave `f` out of the map."""
        cdef Bytes name
        self.coff.symbol_name(symbol, &name)
        # x86 puts an underscore before C's names: `_f` becomes `___wrap_f`.
        cdef size_t prefix = self.image.machine == IMAGE_FILE_MACHINE_I386 and name.size and name.data[0] == c"_"
        self.scratch.size = 0
        append(&self.scratch, name.data, prefix)
        append(&self.scratch, <const char*>b"__wrap_", 7)
        append(&self.scratch, name.data + prefix, name.size - prefix)
        return self.map.find(name_key(Bytes(self.scratch.data, self.scratch.size))) != NULL

    cdef int is_thread_local(self, const Symbol* symbol) except -1 nogil:
        cdef Bytes name
        if symbol.SectionNumber <= 0:
            return False
        self.coff.section_name(symbol.SectionNumber - 1, &name)
        return name.size >= 4 and memcmp(name.data, b".tls", 4) == 0

    cdef bint names_open_section(self, const Symbol* symbol) noexcept nogil:
        """Whether this static symbol can place a section that is not placed yet.

        In a COMDAT only the first symbol can: a label such as $LN5 may be in the map for another function.
        """
        cdef size_t index = symbol.SectionNumber - 1
        cdef const SectionPlace* place = &self.places[index]
        if place.progress != OPEN:
            return False
        return self.is_live(index) if place.parent else place.leader == symbol.number + 1 or not self.is_comdat(index)

    cdef bint is_comdat(self, size_t index) noexcept nogil:
        return self.coff.headers[index].Characteristics & IMAGE_SCN_LNK_COMDAT != 0

    cdef bint is_code(self, size_t index) noexcept nogil:
        return self.coff.headers[index].Characteristics & IMAGE_SCN_CNT_CODE != 0

    cdef bint is_live(self, size_t index) noexcept nogil:
        """Whether the linker kept the section. It discards only COMDATs, and with them what is associated."""
        cdef int _
        for _ in range(DEEPEST_ASSOCIATION):
            if not self.places[index].parent:
                break
            index = self.places[index].parent - 1
        cdef const SectionPlace* place = &self.places[index]
        return place.progress in (FOUND, NOT_LOADED) or place.referenced or not self.is_comdat(index)

    cdef bint fits(self, size_t index, u32 rva, bint opcodes) except -1 nogil:
        """Whether the image holds this section at `rva`.

        With `opcodes`, so must relocated instructions be the same; else one ARM64 branch would fit any four bytes.
        """
        cdef Bytes data
        cdef Relocations relocations
        cdef size_t at, start, end
        cdef u8* loaded
        cdef Effect effect
        self.coff.section_data(index, &data)
        if not data.size:
            return self.image.read(rva, self.coff.headers[index].SizeOfRawData, NULL)
        self.scratch.size = 0
        loaded = extend(&self.scratch, data.size)
        if not self.image.read(rva, data.size, loaded):
            return False
        self.coff.relocations(index, &relocations)
        for at in range(relocations.count):
            effect = effect_of(self.image.machine, relocations.entries[at].Type)
            start = relocations.entries[at].VirtualAddress
            end = start + width_of(effect)
            if not start <= end <= data.size:
                fault(self.coff.offset_of(&relocations.entries[at]), "a relocation is outside section {}", index + 1)
            if end == start + 4:
                if opcodes and (load32(loaded + start) ^ load32(data.data + start)) & opcode_bits(effect):
                    return False
                store32(loaded + start, load32(data.data + start))
            else:
                memcpy(loaded + start, data.data + start, end - start)
        for at in range(3):
            start = max(self.image.linker_written[at].start, rva)
            end = min(<size_t>self.image.linker_written[at].end, rva + data.size)
            if start < end:
                memcpy(loaded + start - rva, data.data + start - rva, end - start)
        return memcmp(loaded, data.data, data.size) == 0


cdef inline bint is_group(Bytes name, const char* group, size_t size) noexcept nogil:
    """Whether the section is called `group`, alone or before a "$" or "." that the linker drops."""
    return name.size >= size and memcmp(name.data, group, size) == 0 and (name.size == size or name.data[size] in b"$.")


cdef inline Progress first_progress(Bytes name, u32 flags) noexcept nogil:
    """CodeView and DWARF are not loaded, and .rsrc is built from its parts."""
    cdef bint is_debug_info = name.size > 6 and memcmp(name.data, b".debug", 6) == 0 and name.data[6] in b"$_"
    if flags & FOR_THE_LINKER or is_debug_info or is_group(name, b".rsrc", 5):
        return NOT_LOADED
    return UNWIND_TABLE if is_group(name, b".pdata", 6) else OPEN


cdef int read_symbols(Sections obj) except -1 nogil:
    cdef size_t index
    cdef Symbol symbol = before_symbols()
    cdef SectionPlace* place
    cdef Bytes name
    for index in range(obj.coff.section_count):
        obj.coff.section_name(index, &name)
        obj.places[index].progress = first_progress(name, obj.coff.headers[index].Characteristics)
    while obj.coff.next_symbol(&symbol):
        if symbol.SectionNumber > 0:
            place = &obj.places[symbol.SectionNumber - 1]
            if defines_section(&symbol):
                if obj.is_comdat(symbol.SectionNumber - 1):
                    place.parent = obj.coff.associated_section(&symbol)
            elif place.progress == OPEN and symbol.StorageClass in (IMAGE_SYM_CLASS_EXTERNAL, IMAGE_SYM_CLASS_STATIC):
                place.leader = place.leader or symbol.number + 1
                append32(&obj.statics if symbol.StorageClass == IMAGE_SYM_CLASS_STATIC else &obj.publics, symbol.number)
            elif symbol.StorageClass not in (IMAGE_SYM_CLASS_STATIC, IMAGE_SYM_CLASS_LABEL):
                append32(&obj.others, symbol.number)
    return 0
