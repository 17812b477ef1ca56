"""The search for the types that an object's symbols name."""

import ctypes
import mmap
import sys

import pytest

from typemerge._merge._uses import named_entries


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no mprotect")
def test_a_section_too_short_for_its_signature_is_not_read_past_the_files_end():
    page = mmap.PAGESIZE
    file = mmap.mmap(-1, 2 * page)
    start = ctypes.addressof(ctypes.c_char.from_buffer(file))
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(start + page), ctypes.c_size_t(page), 0) == 0
    assert named_entries(memoryview(file)[:page], [(b".debug$S", 1, page - 2, 2)], b"", b"") == b""
