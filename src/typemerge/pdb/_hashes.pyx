"""The hash functions of the PDB's own tables, and the hash values and index offsets of TPI and IPI."""

from libc.string cimport memcmp

from typemerge._base.native.buffers cimport (
    Bytes, Vector, append32, borrow, contents, crc32_clmul, has_clmul, new_vector,
)
from typemerge.codeview._kinds cimport FORWARD_REFERENCE, HAS_UNIQUE_NAME, SCOPED, Leaf
from typemerge.codeview.indices cimport checked_size, record_kind
from typemerge.codeview.leaves cimport SOURCE_TYPE, Tag, read_tag, skip_name

cdef enum:
    OFFSET_BLOCK = 8192  # About how far apart the index offsets are.
    ALIAS_NAME = 8

# crc_tables[k][b] is the CRC of the byte b followed by k zeros, so that 16 bytes can be taken at a time.
cdef u32 crc_tables[16][256]
cdef bint clmul = has_clmul()


cdef void fill_crc_tables() noexcept:
    cdef u32 byte, crc, _bit, zeros
    for byte in range(256):
        crc = byte
        for _bit in range(8):
            crc = (crc >> 1) ^ (0xEDB88320U if crc & 1 else 0)
        crc_tables[0][byte] = crc
    for zeros in range(1, 16):
        for byte in range(256):
            crc = crc_tables[zeros - 1][byte]
            crc_tables[zeros][byte] = (crc >> 8) ^ crc_tables[0][crc & 0xFF]


fill_crc_tables()


cdef inline u32 crc_word(u32 word, int zeros) noexcept nogil:
    return (crc_tables[zeros + 3][word & 0xFF] ^ crc_tables[zeros + 2][(word >> 8) & 0xFF]
            ^ crc_tables[zeros + 1][(word >> 16) & 0xFF] ^ crc_tables[zeros][word >> 24])


cdef u32 crc32(const u8* data, size_t size) noexcept nogil:
    """Unlike zlib's, this CRC-32 starts from 0 and is not inverted at the end."""
    cdef u32 crc = 0
    if clmul and size >= 16:
        return crc32_clmul(data, size)
    while size >= 16:
        crc = (crc_word(load32(data + 4), 8) ^ crc_word(load32(data + 8), 4) ^ crc_word(load32(data + 12), 0)
               ^ crc_word(load32(data) ^ crc, 12))
        data, size = data + 16, size - 16
    while size >= 4:
        crc = crc_word(load32(data) ^ crc, 0)
        data, size = data + 4, size - 4
    while size:
        crc = (crc >> 8) ^ crc_tables[0][(crc ^ data[0]) & 0xFF]
        data, size = data + 1, size - 1
    return crc


cdef inline bint ends_in(const u8* name, size_t size, const char* last, size_t length) noexcept nogil:
    """Whether the last part of a qualified name is `last`."""
    if size < length or memcmp(name + size - length, last, length):
        return False
    return size == length or size >= length + 2 and memcmp(name + size - length - 2, b"::", 2) == 0


cdef u32 type_hash(const u8* record, size_t size) noexcept nogil:
    """Whatever a debugger looks up by name or by type is hashed by that, and all else by its bytes."""
    cdef Leaf kind = <Leaf>record_kind(record)
    cdef Tag tag
    cdef size_t end, length
    if read_tag(record, size, &tag):
        length = tag.name_end - 1 - tag.name
        if not (tag.properties & FORWARD_REFERENCE or ends_in(record + tag.name, length, b"<unnamed-tag>", 13)
                or ends_in(record + tag.name, length, b"__unnamed", 9)):
            if not tag.properties & SCOPED:
                return hash_v1(record + tag.name, length)
            end = skip_name(record, tag.name_end, size)
            if tag.properties & HAS_UNIQUE_NAME and end <= size:
                return hash_v1(record + tag.name_end, end - 1 - tag.name_end)
    elif kind in (Leaf.LF_UDT_SRC_LINE, Leaf.LF_UDT_MOD_SRC_LINE) and size >= 8:
        return hash_v1(record + SOURCE_TYPE, 4)
    elif kind == Leaf.LF_ALIAS:
        end = skip_name(record, ALIAS_NAME, size)
        if end <= size:
            return hash_v1(record + ALIAS_NAME, end - 1 - ALIAS_NAME)
    return crc32(record, size)


def name_hash(name):
    held = []
    cdef Bytes given = borrow(name, held)
    return hash_v1(given.data, given.size)


def index_records(data, u32 buckets, u32 index, size_t offset):
    """The hash values and the (index, offset) pairs of records that start at this index and offset of their stream.

    A record gets a pair if it is the first or reaches a new block, so the pairs do not depend on how a stream is cut.
    """
    held = []
    cdef Bytes records = borrow(data, held)
    cdef Vector* values = new_vector(held)
    cdef Vector* pairs = new_vector(held)
    cdef size_t at = 0, size
    with nogil:
        while at < records.size:
            size = checked_size(records, at)
            append32(values, type_hash(records.data + at, size) % buckets)
            if offset == 0 or (offset + size) // OFFSET_BLOCK > offset // OFFSET_BLOCK:
                append32(pairs, index)
                append32(pairs, <u32>offset)
            at, offset, index = at + size, offset + size, index + 1
    return contents(values), contents(pairs)
