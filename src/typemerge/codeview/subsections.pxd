# The subsections of .debug$S and of a module's stream: their framing, and the layouts of all but the symbols.

from typemerge._base.native.buffers cimport Bytes, align4, fault, load32, u8, u32
from typemerge.codeview._kinds cimport Subsection
from typemerge.codeview.indices cimport record_kind

cdef enum:
    # DEBUG_S_LINES: the address, flags and code size, and then blocks.
    LINES_FLAGS = 6
    LINES_HEADER = 12
    CV_LINES_HAVE_COLUMNS = 1
    # A block: the file id, the number of lines and its own size, and then the lines.
    BLOCK_LINES = 4
    BLOCK_SIZE = 8
    BLOCK_HEADER = 12
    # An entry of DEBUG_S_FILECHKSMS: the name's offset, and a byte each for the size and kind of the checksum.
    CHECKSUM_SIZE = 4
    CHECKSUM_HEADER = 6
    # An entry of DEBUG_S_INLINEELINES: an id, a file id and a line, and with signature 1 a count of further file ids.
    INLINEE_FILE = 4
    INLINEE_LINE = 8
    INLINEE_HEADER = 12
    INLINEE_MORE_FILES = 16


cdef struct SubsectionSpan:
    u32 kind  # With bit 31 set, the subsection is to be ignored.
    size_t start
    size_t end


cdef inline SubsectionSpan subsections_from(size_t at) noexcept nogil:
    """Where a walk with `next_subsection` starts."""
    return SubsectionSpan(0, at, at)


cdef inline int next_subsection(Bytes section, SubsectionSpan* out) except -1 nogil:
    """Go on to the one that follows `out`. False at the section's end."""
    cdef size_t at = align4(out.end), size
    if at >= section.size:
        return False
    if section.size - at < 8:
        fault(at, "a subsection header is cut short")
    out.kind, size = load32(section.data + at), load32(section.data + at + 4)
    out.start = at + 8
    if size > section.size - out.start:
        fault(at, "the subsection is cut short: it needs {} bytes and {} are left", size, section.size - out.start)
    # Visual C++ 7 gives its symbols no length and lets them run to the end. What follows a subsection that is truly
    # empty is a kind below 0x10000, and so has zeros where a record has its kind.
    if size == 0 and out.kind == Subsection.DEBUG_S_SYMBOLS and section.size - out.start >= 4:
        if record_kind(section.data + out.start) & 0x7FFF:
            size = section.size - out.start
    out.end = out.start + size
    return True


cdef inline size_t skip_inlinee(Bytes section, const SubsectionSpan* lines, size_t at) except 0 nogil:
    """The end of the entry at `at` of DEBUG_S_INLINEELINES. Entries follow a u32 signature and start with an id."""
    cdef size_t left = lines.end - at, size = INLINEE_HEADER
    if load32(section.data + lines.start) == 1:
        size = INLINEE_MORE_FILES
        size += 4 * min(<size_t>load32(section.data + at + INLINEE_HEADER), left) if left >= size else 0
    if size > left:
        fault(at, "an inlinee's entry is cut short")
    return at + size


cdef inline size_t line_size(const u8* lines) noexcept nogil:
    """The bytes that each line of this DEBUG_S_LINES takes."""
    return 12 if lines[LINES_FLAGS] & CV_LINES_HAVE_COLUMNS else 8


cdef inline size_t skip_block(const u8* section, const SubsectionSpan* lines, size_t at) except 0 nogil:
    """The end of the block at `at` of DEBUG_S_LINES."""
    cdef size_t size = load32(section + at + BLOCK_SIZE) if lines.end - at >= BLOCK_HEADER else 0
    if not BLOCK_HEADER <= size <= lines.end - at or (
        load32(section + at + BLOCK_LINES) > (size - BLOCK_HEADER) // line_size(section + lines.start)
    ):
        fault(at, "the block of lines does not fit its table")
    return at + size


cdef inline bint checksum_fits(const u8* entries, size_t at, size_t end) noexcept nogil:
    return end - at >= CHECKSUM_HEADER and entries[at + CHECKSUM_SIZE] <= end - at - CHECKSUM_HEADER


cdef inline size_t skip_checksum(const u8* entries, size_t at) noexcept nogil:
    return align4(at + CHECKSUM_HEADER + entries[at + CHECKSUM_SIZE])
