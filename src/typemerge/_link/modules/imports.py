"""The code that the linker made for calls into DLLs: thunks, and the stubs that load a DLL at its first call."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from typemerge._base.text import encode
from typemerge._link.modules.module import Module, ModuleKind
from typemerge._placement.owners import split_owner
from typemerge._placement.placer import ImageContents, LinkedImage, LinkerSymbol
from typemerge.coff.directories import SLOT_PREFIX, STUB_PREFIX
from typemerge.coff.image import ARM64, X86

RANGE_THUNK_SIZE = 12
LOADER_PREFIX = b"__tailMerge_"  # Names the code to which all the stubs of one DLL jump, and which loads it.
_LOADER_END = re.compile(rb"(\x59|\xeb\x00|\xc4.)\xff\xe0|\x00\x02\x1f\xd6")  # It jumps to eax, rax or x16.


class Stub(NamedTuple):
    name: bytes
    rva: int
    size: int  # 0 if it is not known.


class Imports:
    def __init__(self, linked: LinkedImage, contents: ImageContents) -> None:
        self._contents = contents
        self._tables = linked.directories
        self._machine = linked.image.machine
        self._stub_size = 10 if self._machine == X86 else 12
        self.symbols: dict[str, list[LinkerSymbol]] = {}  # By their owner, which is "library:DLL".
        # link.exe writes a DLL's name into the image in the ANSI code page, so it may differ from the owner's name.
        # An owner that has a symbol at an import slot therefore counts as a DLL too.
        with_slots = {s.owner for s in contents.linker_symbols if contents.by_link_exe and s.rva in self._tables.slots}
        for symbol in contents.linker_symbols:
            if symbol.owner in with_slots or split_owner(symbol.owner)[1].lower() in self._tables.dlls:
                self.symbols.setdefault(symbol.owner, []).append(symbol)
        self.thunks = {owner: self._thunks(symbols) for owner, symbols in self.symbols.items()}
        named = {symbol.rva for symbol in contents.linker_symbols}
        self.delay_stubs = [stub for stub in self._delay_stubs() if stub.rva not in named]  # Only link.exe names them.
        # On ARM64 these carry a branch further than it can reach. Only lld names them.
        self.range_thunks = [s.rva for s in contents.linker_symbols if s.name == b"range_extension_thunk"]

    def modules(self) -> Iterator[Module]:
        """Two for each DLL, as both linkers write."""
        for owner in self.symbols:
            library, dll = split_owner(owner)
            path = self._contents.import_libraries.get(owner) or library or None
            yield Module(ModuleKind.DLL, dll, path)
            yield Module(ModuleKind.IMPORTS, f"Import:{dll}", path, owner=owner)

    def sizes(self, owner: str) -> dict[int, int]:
        """The size of each thunk and each slot of the address table, by its address."""
        tables = self._tables
        slots = (rva for name, rva, _ in self.symbols[owner] if name.startswith(SLOT_PREFIX) and rva in tables.slots)
        return dict.fromkeys(slots, tables.pointer_size) | {thunk.rva: thunk.size for thunk in self.thunks[owner]}

    def _thunks(self, symbols: list[LinkerSymbol]) -> list[Stub]:
        """One for each address. An alias gives way to the import's own name, which is the one that has a slot."""
        tables, names = self._tables, {symbol.name for symbol in symbols}
        found: dict[int, Stub] = {}
        for name, rva, _ in symbols:
            if tables.thunk_at(rva):
                if rva not in found or SLOT_PREFIX + name in names:
                    found[rva] = Stub(name, rva, tables.thunk_size)
            elif name.startswith(STUB_PREFIX) and rva not in tables.slots and self._contents.by_link_exe:
                found[rva] = Stub(name, rva, self._stub_size)
            elif name.startswith(LOADER_PREFIX) and self._contents.by_link_exe:
                found[rva] = Stub(name, rva, tables.size_through(_LOADER_END, rva))
        return [self._undecorated(stub) for stub in found.values()] if self._contents.by_link_exe else [*found.values()]

    def _undecorated(self, stub: Stub) -> Stub:
        from typemerge._link.modules.undecorate import undecorate

        if stub.name.startswith(LOADER_PREFIX):
            return stub
        prefix = STUB_PREFIX if stub.name.startswith(STUB_PREFIX) else b""
        return stub._replace(name=prefix + undecorate(stub.name.removeprefix(prefix), self._machine == X86))

    def _delay_stubs(self) -> Iterator[Stub]:
        """They are found through the slots, and get the names that lld's PDB gives them. Each ends in a jump."""
        directories, size = self._tables, self._stub_size
        slots = {symbol.rva: symbol.name.removeprefix(SLOT_PREFIX) for symbol in self._contents.linker_symbols}
        for dll in directories.delayed:
            loaders = set()
            for entry in dll.imports:
                if last := 0 < entry.target < 1 << 32 and directories.read(entry.target + size - 4, 4):
                    name = directories.imported_name(entry) or slots.get(entry.slot, b"%x" % entry.slot)
                    yield Stub(b"__imp___load_" + name, entry.target, size)
                    loaders.add(self._jump_target(entry.target + size, int.from_bytes(last, "little", signed=True)))
            if len(loaders) == 1 and directories.read(rva := loaders.pop(), 1):
                yield Stub(LOADER_PREFIX + encode(dll.name), rva, 0)

    def _jump_target(self, end: int, last_word: int) -> int:
        if self._machine == ARM64:  # 26 signed bits, in words from the instruction's start.
            return end - 4 + 4 * ((last_word & 0x1FFFFFF) - (last_word & 0x2000000))
        return end + last_word
