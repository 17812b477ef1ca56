"""What an image imports and exports. pefile can read these too, but takes a second for a large table of exports."""

import re
import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from typemerge._base.text import decode
from typemerge.coff.image import ARM64, DELAY_IMPORT, EXPORT, IAT, IMPORT, X86, Image

# An imported function `f` has a slot in the address table, `__imp_f`, and a thunk, `f`, that jumps through the slot.
# If its DLL is loaded only at the first call, the slot leads until then to a stub, which link.exe calls `__imp_load_f`.
SLOT_PREFIX, STUB_PREFIX = b"__imp_", b"__imp_load_"

_IMPORT_DESCRIPTOR = struct.Struct("<I8xII")  # The lookup table, the DLL's name, and the address table.
_DELAY_DESCRIPTOR = struct.Struct("<4xI4xII12x")  # The DLL's name, the address table, and the lookup table.
# The first ordinal, the numbers of addresses and of names, and the tables of addresses, of names and of their ordinals.
_EXPORT_DIRECTORY = struct.Struct("<16x6I")
_U16, _U32, _U64 = (struct.Struct(f"<{code}") for code in "HIQ")
_HINT_SIZE = 2  # Before an imported name.
_LONGEST_NAME = 4096
_JUMP = struct.Struct("<2si")  # x86 and x64: jmp [slot]
_ARM64_JUMP = struct.Struct("<III")  # adrp x16, slot; ldr x16, [x16, slot]; br x16


class Export(NamedTuple):
    name: bytes
    ordinal: int
    rva: int
    is_forwarder: bool


class Import(NamedTuple):
    slot: int  # The address of its entry in the address table.
    target: int  # Of a delayed import: the stub that the entry leads to until the DLL is loaded.
    name: int  # The address of its hint and name, or 0 if it is imported by ordinal.
    ordinal: int


class Dll(NamedTuple):
    name: str
    name_at: int
    lookup_table: int
    imports: list[Import]


class Directories:
    """A table that is damaged or cut short just ends there: the loader's complaint is not a PDB's business."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._data = image.file.view()
        self._pointer = _U32 if image.machine == X86 else _U64
        self.pointer_size = self._pointer.size
        self._entries_left = image.file.size // self.pointer_size  # Tables that overlap must not multiply.
        imported = self._descriptors(_IMPORT_DESCRIPTOR, IMPORT)
        delayed = self._descriptors(_DELAY_DESCRIPTOR, DELAY_IMPORT)
        self.imported = [self._dll(name, lookups or addresses, addresses) for lookups, name, addresses in imported]
        self.delayed = [self._dll(name, lookups, addresses) for name, addresses, lookups in delayed]
        self.thunk_size = (_ARM64_JUMP if image.machine == ARM64 else _JUMP).size
        self.slots = {entry.slot: entry for dll in (*self.imported, *self.delayed) for entry in dll.imports}
        self._stubs = {entry.target: entry for dll in self.delayed for entry in dll.imports}
        self.dlls = {dll.name.lower() for dll in (*self.imported, *self.delayed)}

    def read(self, rva: int, size: int) -> bytes:
        """Empty unless the file holds all of it."""
        offset = self._image.offset_of(rva, size)
        return b"" if offset is None else bytes(self._data[offset : offset + size])

    def string(self, rva: int) -> bytes:
        if (offset := self._image.offset_of(rva, 1)) is None:
            return b""
        text, end, _ = bytes(self._data[offset : offset + 128]).partition(b"\0")
        return text if end else bytes(self._data[offset : offset + _LONGEST_NAME]).partition(b"\0")[0]

    def size_through(self, end: re.Pattern[bytes], rva: int) -> int:
        """Of the short stretch from `rva` to the first match of `end`, or 0."""
        offset = self._image.offset_of(rva, 1)
        found = None if offset is None else end.search(bytes(self._data[offset : offset + 512]))
        return found.end() if found else 0

    def exports(self) -> list[Export]:
        """Those that have a name."""
        directory = self._image.directories.get(EXPORT)
        header = self.read(directory.start, _EXPORT_DIRECTORY.size) if directory else b""
        if not directory or not header:
            return []
        base, count, name_count, addresses_at, names_at, ordinals_at = _EXPORT_DIRECTORY.unpack(header)
        addresses = self._array(_U32, addresses_at, count)
        named = zip(self._array(_U32, names_at, name_count), self._array(_U16, ordinals_at, name_count), strict=False)
        return [
            Export(self.string(name), base + index, addresses[index], addresses[index] in directory)
            for name, index in list(named)[:0x10000]
            if index < len(addresses)
        ]

    def are_exports(self, section: memoryview) -> bool:
        """Whether an object's .edata has the image's ordinals and names. What precedes those is relocated."""
        directory = self._image.directories.get(EXPORT)
        linked = self.read(directory.start, len(section)) if directory else b""
        if not directory or len(linked) < _EXPORT_DIRECTORY.size:
            return False
        header = _EXPORT_DIRECTORY.unpack_from(linked)
        ordinals = max(header[-1] - directory.start, 0)
        return header[:3] == _EXPORT_DIRECTORY.unpack_from(section)[:3] and linked[ordinals:] == section[ordinals:]

    def import_tables(self) -> dict[bytes, range]:
        """The parts of the import directory, by the names of the sections that they are made from."""
        size, dlls = self.pointer_size, self.imported
        names = [entry.name for dll in dlls for entry in dll.imports if entry.name]
        parts = {
            b".idata$2": [self._image.directories.get(IMPORT, range(0))],
            b".idata$4": [range(d.lookup_table, d.lookup_table + size * (len(d.imports) + 1)) for d in dlls],
            b".idata$5": [self._image.directories.get(IAT, range(0))],
            b".idata$6": [range(at, at + (_HINT_SIZE + len(self.string(at + _HINT_SIZE)) + 2 & ~1)) for at in names],
            b".idata$7": [range(dll.name_at, dll.name_at + len(dll.name) + 1) for dll in dlls],
        }
        return {
            name: range(min(piece.start for piece in pieces), max(piece.stop for piece in pieces))
            for name, pieces in parts.items()
            if any(pieces)
        }

    def imported_name(self, entry: Import) -> bytes:
        return self.string(entry.name + _HINT_SIZE) if entry.name else b""

    def import_at(self, rva: int) -> Import | None:
        """The one whose slot, stub or thunk is at this address."""
        return self.slots.get(rva) or self._stubs.get(rva) or self.thunk_at(rva)

    def thunk_at(self, rva: int) -> Import | None:
        """The one whose thunk is at this address."""
        if not (code := self.read(rva, self.thunk_size)):
            return None
        if self._image.machine != ARM64:
            opcode, operand = _JUMP.unpack(code)
            slot = operand % 2**32 - self._image.base if self._image.machine == X86 else rva + len(code) + operand
            return self.slots.get(slot) if opcode == b"\xff\x25" else None
        adrp, ldr, _ = _ARM64_JUMP.unpack(code)
        pages = (adrp >> 5 & 0x7FFFF) << 2 | adrp >> 29 & 3  # 21 signed bits, so that the sum wraps at 33.
        slot = ((rva >> 12) + pages << 12) % 2**33 + 8 * (ldr >> 10 & 0xFFF)
        return self.slots.get(slot) if (adrp & 0x9F00001F, ldr & 0xFFC003FF) == (0x90000010, 0xF9400210) else None

    def _array(self, layout: struct.Struct, rva: int, count: int) -> list[int]:
        return [value for (value,) in layout.iter_unpack(self.read(rva, count * layout.size))]

    def _until_zero(self, layout: struct.Struct, rva: int) -> Iterator[tuple[Any, ...]]:
        while self._entries_left > 0 and any(entry := self.read(rva, layout.size)):
            self._entries_left -= 1
            yield layout.unpack(entry)
            rva += layout.size

    def _descriptors(self, layout: struct.Struct, number: int) -> Iterable[tuple[Any, ...]]:
        directory = self._image.directories.get(number)
        return self._until_zero(layout, directory.start) if directory else ()

    def _dll(self, name: int, lookup_table: int, address_table: int) -> Dll:
        lookups = [value for (value,) in self._until_zero(self._pointer, lookup_table)]
        targets = self._array(self._pointer, address_table, len(lookups))
        imports = [
            Import(
                address_table + number * self.pointer_size,
                target - self._image.base,
                *((0, lookup & 0xFFFF) if lookup >> 31 else (lookup, 0)),
            )
            for number, (lookup, target) in enumerate(zip(lookups, targets, strict=False))
        ]
        return Dll(decode(self.string(name)), name, lookup_table, imports)
