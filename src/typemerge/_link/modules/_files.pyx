"""The offsets of source files' names in the PDB. Every module names hundreds of headers, mostly the same ones."""

cimport cython

from typemerge._base.native.buffers cimport u64
from typemerge._base.native.key_table cimport add_key, release_keys, reserve_keys, slot_of
from typemerge._placement._table cimport name_key


@cython.final
cdef class SourceFiles:
    def __cinit__(self, add):
        """`add` is called once for each name, and returns its offset."""
        self.add = add

    def __dealloc__(self):
        release_keys(&self.known)

    cdef u32 offset_of(self, Bytes name) except? 0:
        cdef u64 key = name_key(name)
        reserve_keys(&self.known, 1)
        if not slot_of(&self.known, key).key:
            add_key(&self.known, key, 0, self.add(name.data[:name.size]))
        return slot_of(&self.known, key).value
