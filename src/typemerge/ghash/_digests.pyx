"""Computes global type hashes.

A record's digest is the hash of its bytes, with each index of 0x1000 or more replaced by the digest of the record that
it names. Equal types thus get equal digests in every object, however the objects number them.
"""

from libc.string cimport memcpy, memset

from typemerge._base.native.buffers cimport (
    Bytes, allocate, borrow, load32, load64, start_of, store64, u8, u32, uninitialized,
)
from typemerge._base.native.xxh64 cimport xxh64
from typemerge.codeview._kinds cimport FIRST_INDEX, Leaf
from typemerge.codeview._types cimport TypeRecords, position_in, refers_back
from typemerge.codeview.indices cimport DROPPED, ITEM, MOST_FIELDS, Space, is_record_of, record_kind, room_for_fields
from typemerge.codeview.leaves cimport half_used_byte, type_fields
from typemerge.ghash.blake3 cimport BLAKE3_SIZE, blake3
from typemerge.ghash.blake3_batch cimport (
    BATCH_WIDTH, Batch, batch_add, batch_begin, batch_hash, batch_leave_hole, batch_room, vector_instructions,
)
from typemerge.ghash.sha1 cimport SHA1_SIZE, sha1, sha_instructions
from typemerge.ghash.xxh3 cimport swap64, xxh3

cdef enum Algorithm:
    XXH64
    XXH3
    SHA1
    BLAKE3
    PYTHON

cdef enum:
    STRIDE = 32  # Pieces of records are copied in strides of this size, which may run past their ends.
    MSVC_SHAPE_END = 0x50

# Each function's least and most bytes of digest, and the special instructions that it can use on this processor.
cdef dict KERNELS = {
    "xxh64": (XXH64, 8, 8, None),
    "xxh3": (XXH3, 8, 8, None),
    "sha1": (SHA1, 1, SHA1_SIZE, name_of(sha_instructions())),
    "blake3": (BLAKE3, 1, BLAKE3_SIZE, name_of(vector_instructions())),
}


cdef struct Function:
    Algorithm algorithm
    size_t width
    bint native  # It uses special instructions.
    void* callable


# Has the loop compiled three times: with what nearly every sidecar uses as constants, for BLAKE3 on many records at
# once, and in general.
cdef struct Usual:
    char unused

cdef struct General:
    char unused

ctypedef fused Variant:
    Usual
    Batch
    General


cdef object name_of(const char* instructions):
    return None if instructions == NULL else instructions.decode("ascii")


def instructions_of(function):
    return KERNELS[function][3]


cdef Function choose(object function, size_t width, bint portable) except *:
    algorithm, least, most, instructions = (PYTHON, 1, BLAKE3_SIZE, None) if callable(function) else KERNELS[function]
    if not least <= width <= most:
        raise ValueError(f"{function} has no digest of {width} bytes")
    return Function(algorithm, width, instructions is not None and not portable, <void*>function)


cdef inline void copy_digest(u8* out, const u8* digest, size_t width) noexcept nogil:
    if width == 8:  # Spares a call.
        store64(out, load64(digest))
    else:
        memcpy(out, digest, width)


cdef int call_python(const Function* function, const u8* data, size_t size, u8* digest) except -1 with gil:
    cdef bytes result = (<object>function.callable)(data[:size])
    if <size_t>len(result) != function.width:
        raise ValueError(f"its digests differ in length: {function.width} bytes, then {len(result)}")
    memcpy(digest, <const char*>result, function.width)
    return 0


cdef int call_slow(const Function* function, const u8* data, size_t size, u8* digest) except -1 nogil:
    cdef u8 whole[BLAKE3_SIZE]
    if function.algorithm == PYTHON:
        return call_python(function, data, size, digest)
    # As in LLVM, a short SHA-1 digest is the end of the whole, and a short BLAKE3 digest its start.
    if function.algorithm == SHA1:
        sha1(data, size, whole, function.native)
        copy_digest(digest, whole + SHA1_SIZE - function.width, function.width)
    else:
        blake3(data, size, whole)
        copy_digest(digest, whole, function.width)
    return 0


cdef inline int call(const Function* function, const u8* data, size_t size, u8* digest) except -1 nogil:
    if function.algorithm == XXH64:
        store64(digest, xxh64(data, size))
    elif function.algorithm == XXH3:
        store64(digest, swap64(xxh3(data, size)))  # Big-endian, its canonical form, is what sidecars hold.
    else:
        return call_slow(function, data, size, digest)
    return 0


def hash_bytes(data, function, size_t width, bint portable=False):
    held = []
    cdef Function chosen = choose(function, width, portable)
    cdef Bytes given = borrow(data, held)
    cdef u8 digest[BLAKE3_SIZE]
    call(&chosen, given.data, given.size, digest)
    return digest[:width]


def hash_records(
    TypeRecords records, function, size_t width, borrowed=b"", bint fold_shapes=False, bint portable=False
):
    """One digest for each record, or None if the records are not regular.

    `borrowed` has the digests of `records.borrowed`. `fold_shapes` hashes clang's vtable shapes as clang does.
    `portable` does without the processor's special instructions.
    """
    held = []
    cdef Function chosen = choose(function, width, portable)
    cdef Bytes earlier = borrow(borrowed, held)
    cdef const u8* base = earlier.data
    cdef size_t longest = min(records.records.size, <size_t>4 * MOST_FIELDS)
    cdef u32* fields = room_for_fields(held)
    cdef bint regular
    if earlier.size != width * records.space.split:
        raise ValueError("one digest is needed for each borrowed record")
    if not records.padded:
        return None
    digests = uninitialized(width * records.count)
    cdef u8* out = start_of(digests)
    # Room for a copy of one record, and behind it for that record with digests in place of its indices.
    cdef u8* middle = allocate(longest + longest * max(width, <size_t>4) // 4 + 2 * STRIDE, held) + longest + STRIDE
    if chosen.algorithm == PYTHON:  # Threads that took the GIL in turns for each record would be slower than one.
        regular = hash_all(records, &chosen, base, out, middle, fields, fold_shapes, <General*>NULL)
    elif chosen.algorithm == BLAKE3 and chosen.native and width == BATCH_WIDTH:
        batch = <Batch*>allocate(sizeof(Batch), held)
        with nogil:
            regular = hash_all(records, &chosen, base, out, middle, fields, fold_shapes, batch)
    elif chosen.algorithm == XXH64 and not (records.item_base or fold_shapes):
        with nogil:
            regular = hash_all(records, &chosen, base, out, middle, fields, False, <Usual*>NULL)
    else:
        with nogil:
            regular = hash_all(records, &chosen, base, out, middle, fields, fold_shapes, <General*>NULL)
    return digests if regular else None


cdef inline u8* copy_piece(u8* out, const u8* piece, size_t size) noexcept nogil:
    cdef size_t at = STRIDE
    memcpy(out, piece, STRIDE)
    while at < size:
        memcpy(out + at, piece + at, STRIDE)
        at += STRIDE
    return out + size


cdef int hash_all(
    TypeRecords records, const Function* function, const u8* borrowed, u8* digests, u8* scratch,
    u32* fields, bint fold_shapes, Variant* variant,
) except -1 nogil:
    # Copies, since the compiler must assume that every store of a byte changes the originals.
    cdef Bytes data = records.records
    cdef Space space = records.space
    cdef const u32* offsets = records.offsets
    cdef size_t item_base = records.item_base, width = function.width, number = 0, size, copied, at, position
    cdef size_t total = records.count
    cdef const u8* record
    cdef u8* out
    cdef int count, which
    cdef u32 index
    if Variant is Usual:
        width, item_base = 8, 0
    elif Variant is Batch:
        width = BATCH_WIDTH
        batch_begin(variant, 0)
    while number < total:
        record, size = data.data + offsets[number], offsets[number + 1] - offsets[number]
        count = type_fields(record, size, fields)
        if count < 0:
            if space.own[number] != DROPPED:
                return False
            memset(digests + width * number, 0, width)
            number += 1
            if Variant is Batch:  # Its messages are of records in a row.
                batch_hash(variant, digests)
                batch_begin(variant, number)
            continue
        if offsets[number + 1] + <size_t>STRIDE > data.size:  # A stride would run past the last record.
            record = <const u8*>memcpy(scratch - STRIDE - size, record, size)
        out, copied = scratch, 0
        if Variant is Batch:
            out = batch_room(variant)
        for which in range(count):
            at = fields[which] >> 1
            index = load32(record + at)
            if index < FIRST_INDEX:
                continue
            out = copy_piece(out, record + copied, at - copied)
            position = position_in(item_base, index, fields[which]) - space.split
            if position < number and is_record_of(space.own[position], fields[which] & ITEM):
                if Variant is Batch:
                    if position >= variant.first:
                        batch_leave_hole(variant, out, position)
                copy_digest(out, digests + width * position, width)
            elif refers_back(&space, 0, position + space.split, fields[which]):
                copy_digest(out, borrowed + width * (position + space.split), width)
            else:
                return False
            out, copied = out + width, at + 4
        if Variant is Batch:
            size = copy_piece(out, record + copied, size - copied) - batch_room(variant)
            if fold_shapes and record_kind(record) == <u32>Leaf.LF_VTSHAPE:
                folded_shape(batch_room(variant), size)
            if batch_add(variant, <u32>size):
                batch_hash(variant, digests)
        elif copied:
            record, size = scratch, copy_piece(out, record + copied, size - copied) - scratch
        if Variant is Usual:
            store64(digests + width * number, xxh64(record, size))
        elif Variant is General:
            if fold_shapes and record_kind(record) == <u32>Leaf.LF_VTSHAPE:
                record = folded_shape(<u8*>memcpy(scratch, record, size), size)
            call(function, record, size, digests + width * number)
        number += 1
    if Variant is Batch:
        batch_hash(variant, digests)
    return True


cdef u8* folded_shape(u8* record, size_t size) noexcept nogil:
    """Clang ends a shape of an odd number of slots with 0, but hashes the byte that MSVC writes there."""
    cdef size_t last = half_used_byte(record, size)
    if last and record[last] == 0:
        record[last] = MSVC_SHAPE_END
    return record
