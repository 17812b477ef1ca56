"""The MSF container: numbered streams, each stored in any pages of a file.

Page 0 is the superblock. With pages of S bytes, pages k*S + 1 and k*S + 2 are reserved, for every k, for the two free
page maps. The superblock lists the pages that list the pages of the directory, and the directory holds the number of
streams, their sizes, and their pages.
"""

import struct

MAGIC = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0"
# Magic, page size, active free page map, page count, directory size, unused. Page numbers follow.
SUPERBLOCK = struct.Struct("<32sIIIII")
NIL_SIZE = 0xFFFFFFFF
NO_STREAM = 0xFFFF
READABLE_PAGE_SIZES = tuple(1 << bits for bits in range(9, 17))
WRITABLE_PAGE_SIZES = READABLE_PAGE_SIZES[:-1]  # LLVM's readers stop at 32,768.
USUAL_PAGE_SIZE = 4096  # All that older debuggers read.


def pages_for(size: int, page_size: int) -> int:
    return -(-size // page_size)


def is_reserved(page: int, page_size: int) -> bool:
    return page % page_size in (1, 2)
