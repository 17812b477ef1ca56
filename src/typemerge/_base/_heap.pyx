"""Returns freed memory to the system."""

cdef extern from "portable.h" nogil:
    void trim_heap()


def trim():
    """Only glibc is asked, which otherwise keeps every small block that lies below one still in use."""
    with nogil:
        trim_heap()
