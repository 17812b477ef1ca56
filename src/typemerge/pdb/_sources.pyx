"""Finds the source files that a module's subsections list."""

from typemerge._base.native.buffers cimport Bytes, borrow, fault, load32
from typemerge.codeview._kinds cimport Subsection
from typemerge.codeview.subsections cimport (
    CHECKSUM_HEADER, CHECKSUM_SIZE, SubsectionSpan, checksum_fits, read_subsection, skip_checksum,
)


def file_checksums(data):
    """For each file, the offset of its name in /names, the kind of its checksum, and the checksum."""
    held = []
    cdef Bytes section = borrow(data, held)
    cdef SubsectionSpan span
    cdef size_t following = 0, at
    cdef const char* checksum
    found = []
    while following < section.size:
        following = read_subsection(section, following, &span)
        at = span.start
        while span.kind == Subsection.DEBUG_S_FILECHKSMS and at < span.end:
            if not checksum_fits(section.data, at, span.end):
                fault(at, "a file's checksum is cut short")
            checksum = <const char*>section.data + at + CHECKSUM_HEADER
            found.append((load32(section.data + at), section.data[at + CHECKSUM_SIZE + 1],
                          checksum[:section.data[at + CHECKSUM_SIZE]]))
            at = skip_checksum(section.data, at)
    return found
