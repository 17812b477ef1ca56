"""Returns freed memory to the system."""

cdef extern from "portable.h" nogil:
    void trim_heap()


def trim():
    """glibc keeps freed small blocks that lie below one still in use. With other C libraries this does nothing."""
    with nogil:
        trim_heap()
