"""Finds the lists that lld makes for MinGW, in a program that has no C runtime to refer to them."""

import struct
from collections.abc import Iterator

from typemerge._placement.computed._arrangement import Arrangement
from typemerge.coff.directories import Directories

# lld defines these even if a library does. On x86 they have one more underscore.
MINGW_LISTS = (
    b"__CTOR_LIST__",
    b"__DTOR_LIST__",
    b"__RUNTIME_PSEUDO_RELOC_LIST__",
    b"__RUNTIME_PSEUDO_RELOC_LIST_END__",
)
_PSEUDO_RELOCATIONS = struct.pack("<III", 0, 0, 1)  # The header of their list. An entry has the same size.


def unreferenced_lists(tables: Directories, arrangement: Arrangement, area: range) -> Iterator[tuple[bytes, int]]:
    """The name and address of each that has no address yet. `area` is what follows the objects' part of .rdata."""
    names = [b"_" * (tables.pointer_size == 4) + name for name in MINGW_LISTS]
    if missing := [name for name in names if arrangement.address_of(name) is None]:
        yield from (found for found in zip(names, _addresses(tables, area), strict=False) if found[0] in missing)


def _addresses(tables: Directories, area: range) -> list[int]:
    """In the order of `MINGW_LISTS`, as far as they can be told.

    The pseudo-relocations come first, and take no room if there are none. Each of the other lists starts with -1.
    """
    size, start = tables.pointer_size, area.start + -area.start % 4
    data = tables.read(start, area.stop - start) if start < area.stop else b""
    heads = [at for at in range(-start % size, len(data), size) if data.startswith(b"\xff" * size, at)][:2]
    if len(heads) < 2:
        return []
    padding = heads[0] % len(_PSEUDO_RELOCATIONS) if data.startswith(_PSEUDO_RELOCATIONS) else heads[0]
    return [start + at for at in (*heads, *([0, heads[0] - padding] if padding < size else []))]
