"""A saved module's global symbols."""

from libc.string cimport memcpy

from typemerge._base.native.buffers cimport Bytes, borrow, fault
from typemerge._link.modules.fixups cimport FORM_MASK, Fixup, width_of_form
from typemerge.codeview.indices cimport checked_size
from typemerge.codeview.leaves cimport skip_name
from typemerge.codeview.symbols cimport NAMED_NAME, NAMED_OFFSET, symbol_name


def check_globals(data, fixups=b""):
    """The tables of globals trust their records to be padded and to have a name, which no fixup may change."""
    held = []
    cdef Bytes records = borrow(data, held), given = borrow(fixups, held)
    cdef size_t at = 0, next_fixup = 0, size, name
    cdef Fixup fixup
    with nogil:
        while at < records.size:
            size = checked_size(records, at)
            name = symbol_name(records.data + at, size)
            if size % 4 or not name or skip_name(records.data + at, name, size) > size:
                fault(at, "a global symbol has no name")
            while next_fixup + sizeof(Fixup) <= given.size:
                memcpy(&fixup, given.data + next_fixup, sizeof(Fixup))
                if fixup.at >= at + size:
                    break
                if not at + NAMED_OFFSET <= fixup.at <= at + NAMED_NAME - width_of_form(fixup.kind & FORM_MASK):
                    fault(at, "a global symbol has a fixup outside its address")
                next_fixup += sizeof(Fixup)
            at += size
