"""Names the slots and thunks of the image's imports. The image has only the names that the DLLs know them by."""

import os
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from typemerge._base.text import decode, encode
from typemerge._inputs.objects import InputObject
from typemerge._placement.computed._arrangement import Arrangement
from typemerge._placement.owners import owner_name
from typemerge._placement.placer import LinkedImage, LinkerSymbol
from typemerge._placement.report import LayoutMismatch
from typemerge.coff.directories import SLOT_PREFIX, Directories

# A short import member: its hint or ordinal, and its types. The symbol, the DLL and perhaps the exported name follow.
_HEADER = struct.Struct("<16xHH")
_CODE, _CONST = 0, 2
_BY_ORDINAL, _BY_SYMBOL, _WITHOUT_PREFIX, _UNDECORATED, _EXPORTED_AS = range(5)
_THUNK = re.compile(rb"(?s)(?=\xff\x25|.{8}\x00\x02\x1f\xd6)")  # jmp [slot], or three instructions that end in br x16.
_DESCRIPTOR_SIZE = 20
_IMPORT_TABLE = 1  # Among the data directories.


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
    starts = (area.start + found.start() for area in thunk_areas for found in _THUNK.finditer(_bytes(linked, area)))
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
    tables, by_dll = linked.directories, {owner.partition(":")[2].lower(): owner for owner in reversed(list(owners))}
    start = linked.image.directories.get(_IMPORT_TABLE, range(0)).start
    for number, dll in enumerate(tables.imported):
        if (owner := by_dll.get(dll.name.lower())) and dll.imports:
            stem = encode(os.path.splitext(owner.partition(":")[2])[0])
            yield LinkerSymbol(b"__IMPORT_DESCRIPTOR_" + stem, start + number * _DESCRIPTOR_SIZE, owner)
            yield LinkerSymbol(b"\x7f%b_NULL_THUNK_DATA" % stem, dll.imports[-1].slot + tables.pointer_size, owner)
    ends = (found[0] for cause in causes if (found := re.search(r"__NULL_IMPORT_DESCRIPTOR\S*", cause)))
    first = by_dll.get(tables.imported[0].name.lower()) if tables.imported else None
    for number, name in enumerate(ends if first else (), len(tables.imported)):
        yield LinkerSymbol(encode(name), start + number * _DESCRIPTOR_SIZE, first or "")


def _bytes(linked: LinkedImage, area: range) -> bytes:
    return linked.directories.read(area.start, len(area)) if area else b""
