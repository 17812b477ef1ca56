# The vocabulary of the kernels: integers, unaligned access, borrowed and growable buffers, and faults.
#
# Kernels take plain buffers and not typed memoryviews, which would triple the time to compile them.

from cpython.buffer cimport PyBuffer_IsContiguous
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.memoryview cimport PyMemoryView_FromObject, PyMemoryView_GET_BUFFER
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

ctypedef uint8_t u8
ctypedef uint16_t u16
ctypedef uint32_t u32
ctypedef uint64_t u64

cdef extern from "portable.h" nogil:
    u16 load16(const u8* p)
    u32 load32(const u8* p)
    u64 load64(const u8* p)
    void store16(u8* p, u16 value)
    void store32(u8* p, u32 value)
    void store64(u8* p, u64 value)
    u32 rotl32(u32 value, int bits)
    u64 rotl64(u64 value, int bits)
    u32 swap32(u32 value)
    u64 folded_product(u64 left, u64 right)
    size_t lowest_bit(u64 bits)
    size_t find_nul(const u8* data, size_t at, size_t size)
    void prefetch(const void* p)
    void sweep(const u8* data, size_t size)
    u64 load_acquire(const u64* p)
    void store_release(u64* p, u64 value)
    bint has_clmul()
    u32 crc32_clmul(const u8* data, size_t size)
    void* table_alloc(size_t size)
    void table_free(void* p, size_t size)
    void free_block(void* p)
    void* grow_block(void* p, size_t old_size, size_t size)


cdef struct Bytes:
    const u8* data
    size_t size


cdef inline Bytes borrow(object buffer, list held) except *:
    """The bytes of `buffer`, valid for as long as the list `held` lives.

    The list gets a view of the buffer, and while a view exists Python refuses to resize or unmap what it shows.
    """
    view = PyMemoryView_FromObject(buffer)
    cdef const Py_buffer* exported = PyMemoryView_GET_BUFFER(view)
    if not PyBuffer_IsContiguous(<Py_buffer*>exported, c"C"):
        raise BufferError("the buffer is not contiguous")
    held.append(view)
    return Bytes(<const u8*>exported.buf, exported.len)


cdef inline u8* borrow_writable(object buffer, list held) except? NULL:
    """As `borrow`, for a kernel that changes the bytes."""
    cdef Bytes borrowed = borrow(buffer, held)
    if PyMemoryView_GET_BUFFER(held[len(held) - 1]).readonly:
        raise BufferError("the buffer is read-only")
    return <u8*>borrowed.data


cdef inline bytearray uninitialized(size_t size):
    return PyByteArray_FromStringAndSize(NULL, size)


cdef inline u8* start_of(bytearray result) noexcept:
    """For a kernel to fill a bytearray of its own, which no other code can see yet."""
    return <u8*>PyByteArray_AS_STRING(result)


cdef inline u8* allocate(size_t size, list held) except NULL:
    """Uninitialized bytes that live as long as `held`."""
    held.append(uninitialized(size + 1))
    return start_of(held[len(held) - 1])


cdef inline size_t align4(size_t size) noexcept nogil:
    return (size + 3) & ~(<size_t>3)


cdef inline int fault(size_t offset, const char* cause, u64 first=0, u64 second=0) except -1 with gil:
    """Raise `Malformed`. `cause` is a `str.format` pattern for the two numbers."""
    from typemerge._base.errors import Malformed
    raise Malformed(offset, cause.decode("ascii").format(first, second))


cdef inline int out_of_memory() except -1 with gil:
    raise MemoryError


# A growable buffer. All zeros is an empty one, which is how the fields of a cdef class start.
cdef struct Vector:
    u8* data
    size_t size
    size_t capacity


cdef inline u8* extend(Vector* vector, size_t size) except NULL nogil:
    """Add `size` uninitialized bytes and return them. Earlier pointers into the vector become invalid."""
    cdef size_t capacity
    cdef u8* grown
    if vector.size + size >= vector.capacity:
        # Most vectors are small and short-lived, so their copies cost more than their spare room does.
        capacity = 4 * vector.capacity if vector.capacity < 1 << 18 else vector.capacity + vector.capacity // 2
        capacity = max(vector.size + size + 256, capacity)
        grown = <u8*>grow_block(vector.data, vector.capacity, capacity)
        if grown == NULL:
            out_of_memory()
        vector.data = grown
        vector.capacity = capacity
    vector.size += size
    return vector.data + vector.size - size


cdef inline int append(Vector* vector, const void* data, size_t size) except -1 nogil:
    if size:
        memcpy(extend(vector, size), data, size)
    return 0


cdef inline int append32(Vector* vector, u32 value) except -1 nogil:
    store32(extend(vector, 4), value)
    return 0


cdef inline size_t count_up_to(const Vector* vector, size_t item_size, u64 key) noexcept nogil:
    """How many items have a key of at most `key`. Each item begins with its key, a u64, and they are sorted by it."""
    cdef size_t low = 0, high = vector.size // item_size, middle
    while low < high:
        middle = (low + high) // 2
        if (<const u64*>(vector.data + middle * item_size))[0] <= key:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline int by_key(const void* first, const void* second) noexcept nogil:
    """For qsort, of such items."""
    return ((<u64*>first)[0] > (<u64*>second)[0]) - ((<u64*>first)[0] < (<u64*>second)[0])


cdef inline bytes contents(const Vector* vector):
    return PyBytes_FromStringAndSize(<const char*>vector.data, vector.size)


cdef inline void release(Vector* vector) noexcept nogil:
    free_block(vector.data)
    vector.data = NULL
    vector.size = vector.capacity = 0


cdef inline void free_vector(capsule) noexcept:
    release(<Vector*>PyCapsule_GetPointer(capsule, NULL))
    free_block(PyCapsule_GetPointer(capsule, NULL))


cdef inline Vector* new_vector(list held) except NULL:
    """An empty one that is freed with `held`."""
    cdef Vector* vector = <Vector*>grow_block(NULL, 0, sizeof(Vector))
    if vector == NULL:
        out_of_memory()
    vector[0] = Vector(NULL, 0, 0)
    held.append(PyCapsule_New(vector, NULL, free_vector))
    return vector
