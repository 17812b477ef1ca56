"""Finds the subsections of .debug$S that lld warns of as it writes a PDB, and that we pass over."""

from typemerge._base.native.buffers cimport Bytes, borrow
from typemerge.codeview._kinds cimport Subsection
from typemerge.codeview.subsections cimport SubsectionSpan, read_subsection

cdef enum:
    SIGNATURE_SIZE = 4
    IGNORE_BIT = 31
    DEBUG_S_XFGHASH_TYPE = 0xFF
    DEBUG_S_XFGHASH_VIRTUAL = 0x100


def has_odd_subsection(buffer):
    """Whether one is of an unknown kind, or should hold symbols and is empty."""
    held = []
    cdef Bytes section = borrow(buffer, held)
    cdef SubsectionSpan part
    cdef size_t at = SIGNATURE_SIZE
    while at < section.size:
        at = read_subsection(section, at, &part)
        if part.kind == Subsection.DEBUG_S_SYMBOLS and part.start == part.end:
            return True
        if part.kind >> IGNORE_BIT or DEBUG_S_XFGHASH_TYPE <= part.kind <= DEBUG_S_XFGHASH_VIRTUAL:
            continue
        if not Subsection.DEBUG_S_SYMBOLS <= part.kind <= Subsection.DEBUG_S_COFF_SYMBOL_RVA:
            return True
    return False
