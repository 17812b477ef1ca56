import platform
import subprocess
import sys

import pytest

SCRIPT = """
from typemerge._base import _heap

def resident():
    return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0])

blocks = [bytearray(b"x" * 50_000) for _ in range(1000)]
kept = blocks[::50]
del blocks
before = resident()
_heap.trim()
print(before - resident())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is asked")
def test_blocks_freed_among_kept_ones_go_back_to_the_system():
    kilobytes = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True).stdout
    assert int(kilobytes) > 30_000
