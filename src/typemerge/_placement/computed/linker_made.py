"""Names what the linker made itself: the slots and thunks of imports, and lld's lists for MinGW.

The image has only the names that the DLLs know their exports by, so the symbols come from the import libraries.
"""

import os
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from typemerge._base.text import decode, encode
from typemerge._inputs.objects import InputObject
from typemerge._placement.computed._arrangement import Arrangement
from typemerge._placement.owners import owner_name, split_owner
from typemerge._placement.placer import LinkedImage, LinkerSymbol
from typemerge._placement.report import LayoutMismatch
from typemerge.coff.directories import SLOT_PREFIX, Directories
from typemerge.coff.image import IMPORT

# A short import member: its hint or ordinal, and its types. The symbol, the DLL and perhaps the exported name follow.
_HEADER = struct.Struct("<16xHH")
_CODE, _CONST = 0, 2
_BY_ORDINAL, _BY_SYMBOL, _WITHOUT_PREFIX, _UNDECORATED, _EXPORTED_AS = range(5)
_THUNK = re.compile(rb"(?s)(?=\xff\x25|.{8}\x00\x02\x1f\xd6)")  # jmp [slot], or three instructions that end in br x16.
_DESCRIPTOR_SIZE = 20
# lld defines these even if a library does. On x86 they have one more underscore.
MINGW_LISTS = (
    b"__CTOR_LIST__",
    b"__DTOR_LIST__",
    b"__RUNTIME_PSEUDO_RELOC_LIST__",
    b"__RUNTIME_PSEUDO_RELOC_LIST_END__",
)
_PSEUDO_RELOCATIONS = struct.pack("<III", 0, 0, 1)  # The header of their list. An entry has the same size.


class Member(NamedTuple):
    symbol: bytes
    kind: int
    library: str
    dll: str


def read_members(members: Iterable[InputObject], tables: Directories) -> dict[tuple[str, bytes | int], list[Member]]:
    """Those that the image may import, by the DLL and the name or ordinal under which it exports the symbol."""
    found: dict[tuple[str, bytes | int], list[Member]] = {}
    wanted = {tables.imported_name(entry) or entry.ordinal for entry in tables.slots.values()}
    view = cache(lambda file: file.view())
    for member in members:
        data = bytes(view(member.file)[member.offset : member.offset + member.size])
        if data.startswith(b"\0\0\xff\xff") and len(texts := data[_HEADER.size :].split(b"\0")) > 2:
            (ordinal, types), symbol = _HEADER.unpack_from(data), texts[0]
            name = symbol if (way := types >> 2 & 7) == _BY_SYMBOL else _exported_name(way, ordinal, texts)
            if name in wanted:
                dll = decode(texts[1])
                found.setdefault((dll.lower(), name), []).append(Member(symbol, types & 3, member.library or "", dll))
    return found


def _exported_name(way: int, ordinal: int, texts: Sequence[bytes]) -> bytes | int:
    bare = texts[0][texts[0][:1] in b"?@_" :]
    names = {_WITHOUT_PREFIX: bare, _UNDECORATED: bare.partition(b"@")[0], _EXPORTED_AS: texts[2]}
    return ordinal if way == _BY_ORDINAL else names.get(way, texts[0])


def import_symbols(
    linked: LinkedImage,
    members: dict[tuple[str, bytes | int], list[Member]],
    arrangement: Arrangement,
    thunk_areas: Iterable[range],
) -> Iterator[tuple[LinkerSymbol, str]]:
    """Each with the path of its library. Imports that GNU's libraries bring are objects, and are not among these."""
    tables = linked.directories
    code = ((area.start, tables.read(area.start, len(area))) for area in thunk_areas if area)
    starts = (start + found.start() for start, data in code for found in _THUNK.finditer(data))
    thunks = {entry.slot: rva for rva in reversed(list(starts)) if (entry := tables.thunk_at(rva))}
    for dll in (*tables.imported, *tables.delayed):
        for entry in dll.imports:
            thunk = thunks.get(entry.slot)
            rivals = members.get((dll.name.lower(), tables.imported_name(entry) or entry.ordinal), [])
            # Several symbols may stand for one export. Relocations show which is meant, if kept code refers to it.
            seen = {rival: arrangement.seen_at(SLOT_PREFIX + rival.symbol) for rival in rivals}
            proven = [r for r in rivals if seen[r] == entry.slot or (thunk and arrangement.seen_at(r.symbol) == thunk)]
            unseen = [r for r in rivals if seen[r] is None and arrangement.address_of(SLOT_PREFIX + r.symbol) is None]
            if not (proven or unseen):
                continue
            member = (proven or unseen)[0]
            addresses = {SLOT_PREFIX + member.symbol: entry.slot}
            if rva := entry.slot if member.kind == _CONST else thunk if member.kind == _CODE else None:
                addresses[member.symbol] = rva
            for name, rva in addresses.items():
                if arrangement.seen_at(name) not in (None, rva):
                    raise LayoutMismatch(f"the import '{decode(name)}' is not where the code refers to it")
                if arrangement.section_of(name) is None:
                    yield LinkerSymbol(name, rva, owner_name(member.library, member.dll)), member.library


def descriptor_symbols(linked: LinkedImage, owners: Iterable[str], causes: Iterable[str]) -> Iterator[LinkerSymbol]:
    """link.exe builds the import table from three more members of each library, which have public symbols.

    Most libraries share the one that ends the table. Rust's each have their own, and the `causes` of the loads name it.
    """
    tables, by_dll = linked.directories, {split_owner(owner)[1].lower(): owner for owner in reversed(list(owners))}
    start = linked.image.directories.get(IMPORT, range(0)).start
    for number, dll in enumerate(tables.imported):
        if (owner := by_dll.get(dll.name.lower())) and dll.imports:
            stem = encode(os.path.splitext(split_owner(owner)[1])[0])
            yield LinkerSymbol(b"__IMPORT_DESCRIPTOR_" + stem, start + number * _DESCRIPTOR_SIZE, owner)
            yield LinkerSymbol(b"\x7f%b_NULL_THUNK_DATA" % stem, dll.imports[-1].slot + tables.pointer_size, owner)
    ends = (found[0] for cause in causes if (found := re.search(r"__NULL_IMPORT_DESCRIPTOR\S*", cause)))
    first = by_dll.get(tables.imported[0].name.lower()) if tables.imported else None
    for number, name in enumerate(ends if first else (), len(tables.imported)):
        yield LinkerSymbol(encode(name), start + number * _DESCRIPTOR_SIZE, first or "")


def unreferenced_lists(tables: Directories, arrangement: Arrangement, area: range) -> Iterator[tuple[bytes, int]]:
    """The name and address of each list that no C runtime refers to. `area` follows the objects' part of .rdata."""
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
