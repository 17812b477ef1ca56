# Takes stretches out of a buffer, and tells where the other bytes went.

from libc.string cimport memmove

from typemerge._base.native.buffers cimport Vector, count_up_to, extend, u32, u64


cdef struct Cut:
    u64 start
    size_t end
    size_t removed  # By this cut and those before it.


cdef inline int add_cut(Vector* cuts, size_t start, size_t end) except -1 nogil:
    """Cuts come in rising order. One that is empty, or that repeats the last, is passed over."""
    cdef Cut last = (<Cut*>(cuts.data + cuts.size) - 1)[0] if cuts.size else Cut(0, 0, 0)
    if last.end <= start < end:
        (<Cut*>extend(cuts, sizeof(Cut)))[0] = Cut(start, end, last.removed + end - start)
    return 0


cdef inline void apply_cuts(const Vector* cuts, Vector* buffer) noexcept nogil:
    cdef const Cut* cut = <const Cut*>cuts.data
    cdef size_t count = cuts.size // sizeof(Cut), at, end
    for at in range(count):
        end = cut[at + 1].start if at + 1 < count else buffer.size
        memmove(buffer.data + cut[at].end - cut[at].removed, buffer.data + cut[at].end, end - cut[at].end)
    buffer.size -= cut[count - 1].removed if count else 0


cdef inline u32 moved(const Vector* cuts, size_t offset) noexcept nogil:
    """Where the byte is after the cuts, or 0 if it is gone."""
    cdef const Cut* cut = <const Cut*>cuts.data
    cdef size_t begun = count_up_to(cuts, sizeof(Cut), offset)
    if not begun:
        return <u32>offset
    return <u32>(offset - cut[begun - 1].removed) if offset >= cut[begun - 1].end else 0
