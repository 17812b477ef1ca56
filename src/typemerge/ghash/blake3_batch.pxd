# Hashes many records with BLAKE3 at once, giving digests of 8 bytes.
#
# Most records are one or two blocks long, so vector registers pay only with a different record in each lane. But a
# record's digest needs those of the records that it names, which are often the last few. So some hundreds are
# collected first, as messages with holes for the digests that are not known yet. They are then hashed in the order in
# which they could start if there were any number of lanes, which puts independent ones side by side.

from libc.string cimport memcpy, memset

from typemerge._base.native.buffers cimport load64, lowest_bit, store32, store64, u8, u32
from typemerge.ghash.blake3 cimport (
    BLAKE3_BLOCK, BLAKE3_CHUNK, BLAKE3_SIZE, CHUNK_END, CHUNK_START, PARENT, ROOT, blake3_compress, blake3_iv,
)

cdef extern from "blake3_lanes.h" nogil:
    enum: BLAKE3_LANES

    ctypedef struct Lanes:
        u32 chain[8][BLAKE3_LANES]
        u32 fresh[BLAKE3_LANES]
        u32 counter[BLAKE3_LANES]
        u32 size[BLAKE3_LANES]
        u32 flags[BLAKE3_LANES]
        const u8* block[BLAKE3_LANES]

    const char* vector_instructions()
    void blake3_compress_lanes(Lanes* lanes)

cdef enum:
    BATCH_WIDTH = 8
    BATCH_BLOCKS = 4096  # A batch is full with this many, so it has no more messages than that.
    CHUNK_BLOCKS = BLAKE3_CHUNK // BLAKE3_BLOCK
    # One more message may follow: a record of 64 KiB that is all indices, with its padding and a copy's overrun.
    BATCH_BYTES = BATCH_BLOCKS * BLAKE3_BLOCK + (2 << 16) + 4 * BLAKE3_BLOCK
    BATCH_HOLES = BATCH_BYTES // BATCH_WIDTH


cdef struct Hole:
    u32 at  # In the batch's bytes.
    u32 message  # Whose digest goes there.


cdef struct Message:
    u32 at
    u32 size
    u32 hole  # The first that is not filled yet.
    u32 holes_end
    # In steps of one block for every lane, with any number of lanes.
    u32 start
    u32 end
    u32 chunks_left


cdef struct Batch:
    size_t first  # The number of the record that is message 0.
    u32 count
    u32 size
    u32 hole_count
    u32 next_start  # Of the message that is being written.
    u32 last_start
    Message messages[BATCH_BLOCKS]
    u32 order[BATCH_BLOCKS]
    u32 starting[BATCH_BLOCKS + 1]  # For sorting by start.
    Hole holes[BATCH_HOLES]
    u8 data[BATCH_BYTES]


cdef inline void batch_begin(Batch* batch, size_t first) noexcept nogil:
    batch.first = first
    batch.count = batch.size = batch.hole_count = batch.next_start = batch.last_start = 0


cdef inline u8* batch_room(Batch* batch) noexcept nogil:
    """Where to write the next message."""
    return batch.data + batch.size


cdef inline void batch_leave_hole(Batch* batch, const u8* place, size_t record) noexcept nogil:
    cdef u32 message = <u32>(record - batch.first)
    batch.holes[batch.hole_count] = Hole(<u32>(place - <const u8*>batch.data), message)
    batch.hole_count += 1
    batch.next_start = max(batch.next_start, batch.messages[message].end)


cdef inline bint batch_add(Batch* batch, u32 size) noexcept nogil:
    """Take the message that was written, and return whether the batch is full."""
    cdef u32 blocks = (size + BLAKE3_BLOCK - 1) // BLAKE3_BLOCK, start = batch.next_start
    batch.messages[batch.count] = Message(
        batch.size, size, batch.messages[batch.count - 1].holes_end if batch.count else 0, batch.hole_count,
        start, start + min(blocks, <u32>CHUNK_BLOCKS), (size + BLAKE3_CHUNK - 1) // BLAKE3_CHUNK,
    )
    memset(batch_room(batch) + size, 0, BLAKE3_BLOCK)
    batch.count += 1
    batch.size += blocks * BLAKE3_BLOCK
    batch.last_start, batch.next_start = max(batch.last_start, start), 0
    return batch.size >= BATCH_BLOCKS * BLAKE3_BLOCK


cdef inline void sort_by_start(Batch* batch) noexcept nogil:
    cdef u32 number, start
    memset(batch.starting, 0, sizeof(u32) * (batch.last_start + 2))
    for number in range(batch.count):
        batch.starting[batch.messages[number].start + 1] += 1
    for start in range(batch.last_start):
        batch.starting[start + 1] += batch.starting[start]
    for number in range(batch.count):
        start = batch.messages[number].start
        batch.order[batch.starting[start]] = number
        batch.starting[start] += 1


cdef inline bint fill_holes(Batch* batch, Message* message, const u8* digests) noexcept nogil:
    """Return False if one of the digests is still being computed."""
    cdef Hole hole
    while message.hole < message.holes_end:
        hole = batch.holes[message.hole]
        if batch.messages[hole.message].chunks_left:
            return False
        store64(batch.data + hole.at, load64(digests + BATCH_WIDTH * hole.message))
        message.hole += 1
    return True


cdef inline void join_chunks(const u8* chunks, size_t size, u32 root, u32* chain) noexcept nogil:
    """As `blake3_tree`, where each chunk's first bytes have been replaced by its chaining value."""
    cdef u32 block[16]
    cdef size_t left = BLAKE3_CHUNK
    if size <= BLAKE3_CHUNK:
        memcpy(chain, chunks, BLAKE3_SIZE)
        return
    while 2 * left < size:
        left *= 2
    join_chunks(chunks, left, 0, block)
    join_chunks(chunks + left, size - left, 0, block + 8)
    blake3_iv(chain)
    blake3_compress(chain, block, 0, BLAKE3_BLOCK, PARENT | root)


cdef inline void end_chunk(Batch* batch, u32 number, const Lanes* lanes, size_t lane, u8* digest) noexcept nogil:
    cdef Message* message = batch.messages + number
    cdef u32 chain[8]
    cdef size_t word
    message.chunks_left -= 1
    if message.size <= BLAKE3_CHUNK:
        store64(digest, lanes.chain[0][lane] | <unsigned long long>lanes.chain[1][lane] << 32)
        return
    for word in range(8):
        store32(batch.data + message.at + BLAKE3_CHUNK * lanes.counter[lane] + 4 * word, lanes.chain[word][lane])
    if not message.chunks_left:
        join_chunks(batch.data + message.at, message.size, ROOT, chain)
        memcpy(digest, chain, BATCH_WIDTH)


cdef inline void batch_hash(Batch* batch, u8* all_digests) noexcept nogil:
    """Give every message its digest, and leave the batch empty. A lane works on one chunk until that is done."""
    cdef u8* digests = all_digests + BATCH_WIDTH * batch.first
    cdef Lanes lanes
    # For each lane: its message, the chunk's bytes that are left, and the flags of the chunk's last block.
    cdef u32 owner[BLAKE3_LANES]
    cdef u32 left[BLAKE3_LANES]
    cdef u32 last_flags[BLAKE3_LANES]
    cdef u32 every = (1 << BLAKE3_LANES) - 1, idle = every, ended, started = 0, chunk = 0, more
    cdef size_t lane
    cdef Message* message
    sort_by_start(batch)
    memset(&lanes, 0, sizeof(lanes))
    for lane in range(<size_t>BLAKE3_LANES):
        lanes.block[lane], left[lane], last_flags[lane] = batch.data, 0, 0
    while started < batch.count or idle != every:
        while idle and started < batch.count:
            message = batch.messages + batch.order[started]
            if not fill_holes(batch, message, digests):
                break
            lane = lowest_bit(idle)
            idle &= idle - 1
            owner[lane], left[lane] = batch.order[started], min(message.size - BLAKE3_CHUNK * chunk, <u32>BLAKE3_CHUNK)
            last_flags[lane] = CHUNK_END | (ROOT if message.size <= BLAKE3_CHUNK else 0)
            lanes.block[lane] = batch.data + message.at + BLAKE3_CHUNK * chunk
            lanes.counter[lane], lanes.fresh[lane] = chunk, 0xFFFFFFFFU
            chunk += 1
            if BLAKE3_CHUNK * chunk >= message.size:
                started, chunk = started + 1, 0
        # Without branches, since which lanes end cannot be predicted.
        for lane in range(<size_t>BLAKE3_LANES):
            more = 0 - <u32>(left[lane] > BLAKE3_BLOCK)
            lanes.size[lane] = min(left[lane], <u32>BLAKE3_BLOCK)
            lanes.flags[lane] = lanes.fresh[lane] & CHUNK_START | last_flags[lane] & ~more
            left[lane] -= lanes.size[lane]
        blake3_compress_lanes(&lanes)
        memset(lanes.fresh, 0, sizeof(lanes.fresh))
        ended = 0
        for lane in range(<size_t>BLAKE3_LANES):
            lanes.block[lane] += BLAKE3_BLOCK * <u32>(left[lane] != 0)
            ended |= <u32>(left[lane] == 0) << lane
        ended, idle = ended & ~idle, ended
        while ended:
            lane = lowest_bit(ended)
            ended &= ended - 1
            end_chunk(batch, owner[lane], &lanes, lane, digests + BATCH_WIDTH * owner[lane])
    batch_begin(batch, batch.first + batch.count)
