"""Which of an object's sections a linker keeps, and in which order it appends them to their groups.

This holds for a linker that folds no code. Of the copies of an external COMDAT, such as an inline function, it keeps
the first that it loads. If either of two copies asks for the largest, as a vftable with RTTI does, a larger one takes
over. The linker keeps every static COMDAT and every plain section, and an associative section if it keeps its parent.

Under /opt:ref the linker's log names the COMDATs that it has removed. That settles the external ones. The name of a
static one is ambiguous, but only its own object can refer to it, so it is kept if a kept section of that object does.
"""

cimport cython
from libc.string cimport memchr, memcmp, memset

from typemerge._base.native.buffers cimport Bytes, append, append32, borrow, extend, fault, load32, release, u8, u64
from typemerge._base.native.key_table cimport KeySlot, add_key, prefetch_key, release_keys, reserve_keys, slot_of
from typemerge._placement._table cimport name_key
from typemerge._placement.computed.summary cimport (
    CONTESTS, LOST, SUMMARY_MAGIC, Contest, Header, Summary, check_summary, open_summary,
)
from typemerge.coff._object cimport (
    AUX_SELECTION, IMAGE_SCN_LNK_COMDAT, IMAGE_SCN_MEM_EXECUTE, IMAGE_SYM_CLASS_EXTERNAL, IMAGE_SYM_CLASS_WEAK_EXTERNAL,
    Relocations, Symbol, before_symbols, defines_section,
)

cdef enum:
    AHEAD = 8  # How many keys ahead memory is fetched.
    DEEPEST_ASSOCIATION = 16
    IMAGE_COMDAT_SELECT_LARGEST = 6


# The first symbol of a COMDAT, which names it; or a common symbol.
cdef struct Leader:
    u64 key  # 0 for a static one, which has no rivals.
    u32 item  # As in `Selection.order`.


cdef inline bint beats(const Contest* copy, const KeySlot* best) noexcept nogil:
    return not best.key or (copy.by_size or best.section) and copy.size > best.value


cdef inline void take_over(KeyTable* keys, const Contest* copy) noexcept nogil:
    if not add_key(keys, copy.key, copy.by_size, copy.size):
        slot_of(keys, copy.key)[0] = KeySlot(copy.key, True, copy.size)


@cython.final
cdef class Comdats:
    """The best copy of each external COMDAT in the objects so far, which must come in load order.

    A slot's `value` is that copy's size, and its `section` says whether a larger one would take over.
    """

    def __cinit__(self, removed=()):
        """`removed` are the names of those that /opt:ref has removed. Every copy of such a one loses."""
        cdef bytes name
        reserve_keys(&self.keys, len(removed))
        for name in removed:
            add_key(&self.keys, name_key(Bytes(name, len(name))), False, 0xFFFFFFFFU)

    def __dealloc__(self):
        release_keys(&self.keys)

    def accepts(self, data, Flavor flavor, bint removes=False):
        """Whether the object that this summary was made of wins and loses as it did then. If so, its wins are noted."""
        held = []
        cdef Bytes given = borrow(data, held)
        cdef const Header* header = <const Header*>given.data
        cdef Summary summary
        if given.size < sizeof(Header) or header.magic != SUMMARY_MAGIC or header.flavor != 2 * <u32>flavor + removes:
            return False
        cdef size_t at, count
        cdef const u64* keys
        cdef const Contest* contests
        cdef const KeySlot* best
        cdef bint is_same = True
        with nogil:
            open_summary(given, &summary)
            check_summary(&summary)
            keys, count = <const u64*>summary.parts[<int>LOST].data, summary.parts[<int>LOST].size // 8
            for at in range(count):
                prefetch_key(&self.keys, keys[min(at + AHEAD, count - 1)])
                best = slot_of(&self.keys, keys[at])
                is_same &= best.key != 0 and not best.section
            contests = <const Contest*>summary.parts[<int>CONTESTS].data
            count = summary.parts[<int>CONTESTS].size // sizeof(Contest)
            reserve_keys(&self.keys, count)
            for at in range(count):
                prefetch_key(&self.keys, contests[min(at + AHEAD, count - 1)].key)
                is_same &= beats(&contests[at], slot_of(&self.keys, contests[at].key)) == contests[at].is_won
            for at in range(count if is_same else 0):
                if contests[at].is_won:
                    take_over(&self.keys, &contests[at])
        return is_same


@cython.final
cdef class Selection:
    """Any thread may make one. Then call `compete`, in load order, and pass it to `summarize`."""

    def __cinit__(self, ObjectFile coff not None, Flavor flavor, bint removes=False):
        self.coff, self.flavor, self.removes = coff, flavor, removes
        with nogil:
            if coff.symbol_count >= COMMON_SYMBOL:
                fault(coff.symbol_table, "{} symbols pass the limit", coff.symbol_count)
            self.sections = <SectionFacts*>extend(&self.storage, coff.section_count * sizeof(SectionFacts))
            memset(self.sections, 0, self.storage.size)
            coff.prefetch_names()
            self.read_symbols()

    def __dealloc__(self):
        release(&self.storage)
        release(&self.leaders)
        release(&self.dependents)
        release(&self.externals)
        release(&self.contests)
        release(&self.lost)
        release(&self.order)
        release(&self.unvisited)

    def compete(self, Comdats earlier not None):
        cdef const Leader* leaders = <const Leader*>self.leaders.data
        cdef size_t count = self.leaders.size // sizeof(Leader), at
        cdef const KeySlot* best
        cdef Contest copy
        cdef u32 index
        with nogil:
            reserve_keys(&earlier.keys, count)
            for at in range(count):
                prefetch_key(&earlier.keys, leaders[min(at + AHEAD, count - 1)].key)
                index, copy.key = leaders[at].item, leaders[at].key
                if not copy.key:
                    if index < COMMON_SYMBOL:
                        self.sections[index].is_kept = True
                    continue
                copy.size, copy.by_size = self.coff.headers[index].SizeOfRawData, self.sections[index].by_size
                best = slot_of(&earlier.keys, copy.key)
                self.sections[index].is_kept = copy.is_won = beats(&copy, best)
                if copy.is_won or copy.by_size or best.section:
                    append(&self.contests, &copy, sizeof(Contest))
                else:
                    append(&self.lost, &copy.key, 8)
                if copy.is_won:
                    take_over(&earlier.keys, &copy)

    cdef int read_symbols(self) except -1 nogil:
        cdef size_t index
        cdef Symbol symbol = before_symbols()
        cdef Bytes name
        cdef SectionFacts* section
        cdef bint is_external
        while self.coff.next_symbol(&symbol):
            is_external, index = symbol.StorageClass == IMAGE_SYM_CLASS_EXTERNAL, symbol.SectionNumber - 1
            if symbol.StorageClass == IMAGE_SYM_CLASS_WEAK_EXTERNAL or is_external and (
                symbol.SectionNumber or symbol.Value
            ):
                append32(&self.externals, symbol.number)
            if is_external and not symbol.SectionNumber and symbol.Value:
                (<Leader*>extend(&self.leaders, sizeof(Leader)))[0] = Leader(0, symbol.number + COMMON_SYMBOL)
            elif symbol.SectionNumber > 0 and self.coff.headers[index].Characteristics & IMAGE_SCN_LNK_COMDAT:
                section = &self.sections[index]
                if defines_section(&symbol):
                    section.parent = self.coff.associated_section(&symbol)
                    section.by_size = symbol.entry[self.coff.symbol_size + AUX_SELECTION] == IMAGE_COMDAT_SELECT_LARGEST
                    append32(&self.dependents, <u32>index)
                elif not (section.parent or section.has_leader):
                    section.has_leader = True
                    if is_external:
                        self.coff.symbol_name(&symbol, &name)
                    (<Leader*>extend(&self.leaders, sizeof(Leader)))[0] = Leader(
                        name_key(name) if is_external else 0, <u32>index
                    )
        return 0

    cdef int put_in_order(self) except -1 nogil:
        """link.exe goes by the sections' numbers. lld takes the plain sections by number, then the COMDATs and common
        symbols as the symbol table names them, and then the associative sections as it defines them."""
        cdef const Leader* leaders = <const Leader*>self.leaders.data
        cdef SectionFacts* section
        cdef size_t index, at
        for index in range(self.coff.section_count):
            if not self.coff.headers[index].Characteristics & IMAGE_SCN_LNK_COMDAT:
                self.sections[index].is_kept = True
                if self.flavor != LINK_EXE:
                    append32(&self.order, <u32>index)
        if self.removes:
            self.keep_referenced_statics()
        for at in range(self.leaders.size // sizeof(Leader)):
            if leaders[at].item >= COMMON_SYMBOL or self.flavor != LINK_EXE and self.sections[leaders[at].item].is_kept:
                append32(&self.order, leaders[at].item)
        if self.flavor == LLD_MINGW:
            self.follow_mingw_functions()
        for at in range(0, self.dependents.size, 4):
            index = load32(self.dependents.data + at)
            section = &self.sections[index]
            if section.parent:
                section.is_kept = self.sections[self.root_of(index)].is_kept
                if section.is_kept and self.flavor != LINK_EXE:
                    append32(&self.order, <u32>index)
        for index in range(self.coff.section_count):
            if self.flavor == LINK_EXE and self.sections[index].is_kept:
                append32(&self.order, <u32>index)
        return 0

    cdef size_t root_of(self, size_t index) noexcept nogil:
        """The section that decides whether this one is kept."""
        cdef int _
        for _ in range(DEEPEST_ASSOCIATION):
            if not self.sections[index].parent:
                break
            index = self.sections[index].parent - 1
        return index

    cdef int keep_referenced_statics(self) except -1 nogil:
        cdef const Leader* leaders = <const Leader*>self.leaders.data
        cdef Relocations relocations
        cdef Symbol symbol
        cdef Bytes name
        cdef size_t at, index, root
        for at in range(self.leaders.size // sizeof(Leader)):
            if not leaders[at].key and leaders[at].item < COMMON_SYMBOL:
                self.sections[leaders[at].item].is_kept, self.sections[leaders[at].item].is_unreached = False, True
        for index in range(self.coff.section_count):
            root = self.root_of(index)
            if root != index:
                self.sections[index].next, self.sections[root].next = self.sections[root].next, <u32>index + 1
            elif self.sections[index].is_kept:
                append32(&self.unvisited, <u32>index)
        while self.unvisited.size:
            self.unvisited.size -= 4
            index = load32(self.unvisited.data + self.unvisited.size)
            if self.sections[index].next:
                append32(&self.unvisited, self.sections[index].next - 1)
                self.sections[index].next = 0
            self.coff.read_section_name(index, 8, &name)
            if name.size >= 6 and memcmp(name.data, b".debug", 6) == 0:
                continue
            self.coff.relocations(index, &relocations)
            for at in range(relocations.count):
                self.coff.symbol(relocations.entries[at].SymbolTableIndex, &symbol)
                if symbol.SectionNumber > 0 and self.sections[symbol.SectionNumber - 1].is_unreached:
                    root = symbol.SectionNumber - 1
                    self.sections[root].is_kept, self.sections[root].is_unreached = True, False
                    append32(&self.unvisited, <u32>root)
        return 0

    cdef int follow_mingw_functions(self) except -1 nogil:
        """MinGW ties a function's unwind data to it by name alone, as .xdata$f to .text$f, and lld makes that an
        association. If the data has a label, lld has already taken it for a static COMDAT, and so links it twice."""
        cdef KeyTable functions = KeyTable(NULL, 0, 0)
        cdef const Leader* leaders = <const Leader*>self.leaders.data
        cdef size_t count = self.leaders.size // sizeof(Leader), at, index
        cdef Bytes name
        cdef u64 key
        try:
            reserve_keys(&functions, count)
            for at in range(count):
                index = leaders[at].item
                if index < COMMON_SYMBOL and self.sections[index].is_kept:
                    if self.coff.headers[index].Characteristics & IMAGE_SCN_MEM_EXECUTE:
                        self.coff.read_section_name(index, self.coff.file.size, &name)
                        add_key(&functions, key_of_suffix(name), <u32>index + 1, 0)
            for at in range(0, self.dependents.size if functions.count else 0, 4):
                index = load32(self.dependents.data + at)
                if self.sections[index].parent or self.coff.headers[index].Characteristics & IMAGE_SCN_MEM_EXECUTE:
                    continue
                self.coff.read_section_name(index, self.coff.file.size, &name)
                if name.size > 7 and memcmp(name.data + 2, b"data$", 5) == 0 and name.data[1] in b"px" or (
                    name.size > 10 and memcmp(name.data, b".eh_frame$", 10) == 0
                ):
                    key = key_of_suffix(name)
                    self.sections[index].parent = slot_of(&functions, key).section
                    self.sections[index].is_twice = self.sections[index].is_kept and self.sections[index].parent
        finally:
            release_keys(&functions)
        return 0


cdef inline u64 key_of_suffix(Bytes name) noexcept nogil:
    cdef const u8* dollar = <const u8*>memchr(name.data, c"$", name.size)
    cdef size_t start = <size_t>(dollar + 1 - name.data) if dollar else name.size
    return name_key(Bytes(name.data + start, name.size - start))
