"""What the linker made for calls into DLLs, and for branches that do not reach: thunks and stubs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from typemerge._base.text import encode
from typemerge._inputs.objects import Scan
from typemerge._link.modules.module import Module, ModuleKind
from typemerge._placement.linker_map import split_owner
from typemerge._placement.program import MapSymbol, Program
from typemerge.coff.image import Image

RANGE_THUNK_SIZE = 12
SLOT_PREFIX = b"__imp_"


class _Code(NamedTuple):
    """One machine's stubs."""

    thunk_size: int
    thunk_start: int  # The bits of its first word under `thunk_mask`.
    thunk_mask: int
    delay_stub_size: int  # It ends in a jump to the code that all of its DLL's stubs share.


_X86_JUMP = (6, 0x25FF, 0xFFFF)
_ARM64 = 0xAA64
_CODE = {0x14C: _Code(*_X86_JUMP, 10), 0x8664: _Code(*_X86_JUMP, 12), _ARM64: _Code(12, 0x90000010, 0x9F00001F, 12)}


class Stub(NamedTuple):
    name: bytes
    rva: int
    size: int  # 0 if it is not known.


class Imports:
    """The thunks by owner, the stubs of delayed imports that the map does not name, and the range extensions."""

    def __init__(self, program: Program, image: Image) -> None:
        self._program = program
        self._machine = image.machine
        self._code = _CODE[image.machine]
        dlls = (*program.directories.imported, *program.directories.delayed)
        self._slots = {entry.slot for dll in dlls for entry in dll.imports}
        self.symbols: dict[str, list[MapSymbol]] = {}
        for symbol in program.linker_made:
            if split_owner(symbol.owner)[1].lower() in program.directories.dlls:
                self.symbols.setdefault(symbol.owner, []).append(symbol)
        self.thunks = {owner: list(self._thunks(symbols)) for owner, symbols in self.symbols.items()}
        named = {symbol.rva for symbol in program.linker_made}
        self.delay_stubs = [stub for stub in self._delay_stubs() if stub.rva not in named]
        self.range_thunks = [s.rva for s in program.linker_made if s.name == b"range_extension_thunk"]

    def modules(self, scan: Scan) -> Iterator[Module]:
        """Two for each DLL, as both linkers write."""
        paths = {self._program.owner(member): member.library for member in scan.imports}
        for owner in self.symbols:
            library, dll = split_owner(owner)
            path = paths.get(self._program.owner_named(owner)) or library or None
            yield Module(ModuleKind.DLL, dll, path)
            yield Module(ModuleKind.IMPORTS, f"Import:{dll}", path, owner=owner)

    def sizes(self, owner: str) -> dict[int, int]:
        """The size of each thunk and each entry of the address table, by its address."""
        slots = (symbol.rva for symbol in self.symbols[owner] if symbol.name.startswith(SLOT_PREFIX))
        in_tables = (rva for rva in slots if rva in self._slots)
        return dict.fromkeys(in_tables, self._program.directories.pointer_size) | {
            thunk.rva: thunk.size for thunk in self.thunks[owner]
        }

    def _thunks(self, symbols: list[MapSymbol]) -> Iterator[Stub]:
        code, seen = self._code, set()
        for name, rva, _ in symbols:
            first = int.from_bytes(self._program.directories.read(rva, 4), "little")
            if first & code.thunk_mask == code.thunk_start and not name.startswith(SLOT_PREFIX) and rva not in seen:
                seen.add(rva)
                yield Stub(name, rva, code.thunk_size)

    def _delay_stubs(self) -> Iterator[Stub]:
        """Until a DLL is loaded, its address table leads to these. They get the names that lld's PDB gives them."""
        directories, size = self._program.directories, self._code.delay_stub_size
        slots = {symbol.rva: symbol.name.removeprefix(SLOT_PREFIX) for symbol in self._program.linker_made}
        for dll in directories.delayed:
            shared = set()
            for entry in dll.imports:
                if last := 0 < entry.target < 1 << 32 and directories.read(entry.target + size - 4, 4):
                    name = directories.imported_name(entry) or slots.get(entry.slot, b"%x" % entry.slot)
                    yield Stub(b"__imp___load_" + name, entry.target, size)
                    shared.add(self._jump_target(entry.target + size, int.from_bytes(last, "little", signed=True)))
            if len(shared) == 1 and directories.read(rva := shared.pop(), 1):
                yield Stub(b"__tailMerge_" + encode(dll.name), rva, 0)

    def _jump_target(self, end: int, last_word: int) -> int:
        if self._machine == _ARM64:  # 26 signed bits, in words from the instruction's start.
            return end - 4 + 4 * ((last_word & 0x1FFFFFF) - (last_word & 0x2000000))
        return end + last_word
