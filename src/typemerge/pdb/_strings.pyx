"""Takes some of a string table's strings into a table of their own, as the DBI does with the names of source files."""

from typemerge._base.native.buffers cimport load32, start_of, store32, u8, u32


def gather_strings(bytes offsets not None, bytes strings not None):
    """`offsets` has a u32 for each use of one of the `strings`. Returns their new offsets, and the new table."""
    cdef bytearray moved = bytearray(offsets), gathered = bytearray(1), new_by_old = bytearray(4 * len(strings))
    cdef u8* known = start_of(new_by_old)
    cdef size_t at, old
    for at in range(0, <size_t>len(offsets) // 4 * 4, 4):
        old = load32(start_of(moved) + at)
        if old >= <size_t>len(strings):
            raise IndexError(old)
        if not load32(known + 4 * old):
            store32(known + 4 * old, <u32>len(gathered))
            gathered += <bytes>(<const char*>strings + old) + b"\0"
        store32(start_of(moved) + at, load32(known + 4 * old))
    return moved, gathered
