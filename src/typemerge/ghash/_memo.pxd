cimport cython

from typemerge._base.native.buffers cimport u8, u32, u64
from typemerge.codeview.indices cimport Space


# The records that are being hashed, and the digests so far.
cdef struct Hashing:
    const u8* data
    const u32* offsets
    size_t count
    Space space
    size_t item_base
    const u8* borrowed
    u8* digests


cdef struct Start:
    u32 offset
    u32 reference


cdef struct Reference:
    u64 digest  # Of the record that it names.
    u32 field  # As in indices.pxd, with an offset that counts from the memo's first record.
    u32 owner


@cython.final
cdef class DigestMemo:
    cdef Reference* references
    cdef u64* digests
    cdef Start* starts  # One more than there are records.
    cdef u32* slots  # By a digest's low bits: the place of the last record that had them, below the digest's tag.
    cdef u8* records
    cdef size_t room  # For this many records.
    cdef size_t count
    cdef size_t indexed  # The records that `slots` knows of.
    cdef size_t unknown  # How many in a row were not found.
    cdef u64 inputs
    cdef u64 input_bytes
    # The inputs of this trial, their records, and the inputs still to be passed by.
    cdef size_t tried
    cdef size_t hashed
    cdef size_t recalled
    cdef size_t resting
    cdef size_t next_rest  # If this trial fails.

    cdef bint admit(self, size_t size) except -1
    cdef size_t follow(self, const Hashing* run, size_t number, const u32* fields, int count) noexcept nogil
    cdef void learn(self, const Hashing* run, size_t number, const u32* fields, int count) noexcept nogil
    cdef size_t recall(self, const Hashing* run, size_t number, size_t place, size_t most) noexcept nogil
