"""Asks DIA all that a debugger would. `facts.py` runs this as a script, so that a crash in the DLL is only a finding.

The Python that runs it may be another, under Wine, so it imports nothing of typemerge. It reads one request in JSON.
For each PDB it prints a JSON array for each fact, with the fields of `Fact`, and then an empty array.
"""

import ctypes
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

CASE_SENSITIVE = 1  # Of NameSearchOptions.
STATIC, THREAD_LOCAL = 1, 2  # Of LocationType.
# What is read of each kind of symbol, beyond its name, address and type.
PROPERTIES = {
    "CompilandDetails": ("language", "platform", "compilerName"),
    "CompilandEnv": ("value",),
    "Function": ("length",),
    "PublicSymbol": ("length",),
    "Block": ("length",),
    "Data": ("dataKind", "locationType", "registerId", "offset", "bitPosition", "value", "liveRangeLength",
             "liveRangeStartRelativeVirtualAddress"),
    "Thunk": ("length", "thunkOrdinal", "targetRelativeVirtualAddress"),
    "BaseClass": ("offset", "virtualBaseClass"),
    "Export": ("ordinal",),
    "CoffGroup": ("length", "characteristics"),
    "UDT": ("length",),
}  # fmt: skip


class Reader:
    """One open PDB. No fact holds a number that DIA or the PDB gave to a type, symbol or module."""

    def __init__(self, library: Any, one_in: int) -> None:
        self.library, self.one_in = library, one_in
        names = (name for name in vars(library) if name.startswith("SymTag") and name != "SymTagEnum")
        self.tags = {name.removeprefix("SymTag"): getattr(library, name) for name in names}
        self.tags["Enum"] = self.tags["UDT"] + 1  # The enumeration's own name hides this member.
        self.kinds = {tag: kind for kind, tag in self.tags.items()}
        self.type_names: dict[int, str] = {}
        self.found_by_name: dict[tuple[str, str], set[int]] = {}
        self.module = ""

    def tell(self, topic: str, name: str | None = "", address: int = 0, detail: str = "", scope: str = "") -> None:
        print(json.dumps([topic, self.module, scope, name or "", address, detail]))

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        from comtypes import COMError

        try:
            yield
        except COMError as error:
            self.tell("error", what, detail=f"{error.hresult & 0xFFFFFFFF:#010x}")

    def is_chosen(self, name: str | None) -> bool:
        return zlib.crc32(ascii(name).encode()) % self.one_in == 0

    def read(self, source: Any, path: str) -> None:
        with self.attempt("read the file"):
            source.loadDataFromPdb(path)
            self.session = source.openSession()
            self.root = self.session.globalScope
            for module in self.children(self.root, "Compiland"):
                self.module = base_name(module.name)
                self.tell("Compiland")
                with self.attempt("list the symbols"):
                    self.read_scope(module, "")
                with self.attempt("list the lines"):
                    self.read_lines(module)
            self.module = ""
            for kind in ("Data", "PublicSymbol", "Typedef", "UDT", "Enum"):
                with self.attempt(f"list the symbols of kind {kind}"):
                    self.read_globals(kind)
            with self.attempt("list the contributions"):
                self.read_contributions()

    def children(self, parent: Any, kind: str = "Null", name: str | None = None) -> Iterator[Any]:
        """The other way to ask, `findChildren`, passes over the locals that have ranges, which are all of clang's."""
        return items(parent.findChildrenEx(self.tags[kind], name, CASE_SENSITIVE if name else 0))

    def read_scope(self, parent: Any, scope: str) -> None:
        for symbol in self.children(parent):
            kind, name = self.kinds.get(symbol.symTag, "?"), symbol.name
            if not scope and kind == "Function" and not self.is_chosen(name):
                continue
            if (address := self.describe(symbol, kind, name, scope)) is None:
                continue
            if not scope and kind in ("Function", "Thunk"):
                self.look_up(kind, name, address)
            if kind == "InlineSite":
                for line in items(symbol.findInlineeLines()):
                    self.tell("inlined line", name, line.relativeVirtualAddress, line_name(line), scope)
            if kind in ("Function", "Block", "InlineSite"):
                self.read_scope(symbol, scope or f"{name} at {address:#x}")

    def describe(self, symbol: Any, kind: str, name: str | None, scope: str = "") -> int | None:
        """Tell of the symbol and return its address, which may be 0. None if it needs one and has no real one."""
        location = optional(symbol, "locationType")
        address: int = optional(symbol, "relativeVirtualAddress") or 0
        details = [f"{each}={value}" for each in PROPERTIES.get(kind, ()) if (value := optional(symbol, each))]
        if location == THREAD_LOCAL and symbol.addressSection:
            details.append(f"slot={symbol.addressOffset}")
        elif location in (STATIC, THREAD_LOCAL) and not address and not scope.startswith("type "):
            return None
        if number := optional(symbol, "typeId"):
            details.append(f"type={self.type_name(number)}")
        self.tell(kind, name, address, " ".join(details), scope)
        return address

    def type_name(self, number: int) -> str:
        """With its size, which is 0 if a declaration did not lead to its definition."""
        if number not in self.type_names:
            self.type_names[number] = "?"  # In case it refers to itself.
            if not (symbol := self.session.symbolById(number)):  # A type of .NET, which only the image describes.
                return "?"
            kind = self.kinds.get(symbol.symTag, "?")
            if kind in ("PointerType", "ArrayType", "FunctionType"):
                parts = [symbol, *(self.children(symbol, "FunctionArgType") if kind == "FunctionType" else ())]
                name = f"{kind}({', '.join(self.type_name(part.typeId) for part in parts if part.typeId)})"
            else:
                name = symbol.name or f"{kind}{symbol.baseType}"
            self.type_names[number] = f"{name}[{symbol.length}]"
        return self.type_names[number]

    def look_up(self, kind: str, name: str | None, address: int) -> None:
        """Of folded functions a search by address finds any one, so only the address of what it finds is a fact."""
        if name and (kind, name) not in self.found_by_name:
            self.found_by_name[kind, name] = {
                one.relativeVirtualAddress for one in self.children(self.root, kind, name)
            }
        if name and address in self.found_by_name[kind, name]:
            self.tell(f"{kind} by name", name, address)
        one = optional(self.session, "findSymbolByRVA", address, self.tags[kind])
        if one and one.relativeVirtualAddress == address:
            self.tell(f"{kind} by address", name, address)
        if kind == "Function" and any(items(self.session.findLinesByRVA(address, 1))):
            self.tell("line by address", name, address)

    def read_lines(self, module: Any) -> None:
        for file in items(self.session.findFile(module, None, 0)):
            name = base_name(file.fileName)
            for line in items(self.session.findLines(module, file) if self.is_chosen(name + self.module) else None):
                if address := line.relativeVirtualAddress:
                    self.tell("line", f"{name}:{line.lineNumber}", address)

    def read_globals(self, kind: str) -> None:
        for symbol in self.children(self.root, kind):
            if not self.is_chosen(name := symbol.name):
                continue
            if address := self.describe(symbol, kind, name):
                self.look_up(kind, name, address)
            if kind in ("UDT", "Enum"):
                for member in self.children(symbol):
                    self.describe_member(member, name)
                if line := optional(symbol, "getSrcLineOnTypeDefn"):
                    self.tell("definition", name, detail=line_name(line))

    def describe_member(self, member: Any, owner: str) -> None:
        kind = self.kinds.get(member.symTag, "?")
        if kind == "Function":  # DIA would search all modules for its address, which is a fact of its own already.
            self.tell(kind, member.name, detail=self.type_name(member.typeId), scope=f"type {owner}")
        else:
            self.describe(member, kind, member.name, f"type {owner}")

    def read_contributions(self) -> None:
        tables = self.session.getEnumTables()
        for table in (tables.Item(number) for number in range(tables.count)):
            if table.name == "Sections":
                for part in items(table.QueryInterface(self.library.IDiaEnumSectionContribs)):
                    if length := part.length:
                        self.module = base_name(part.compiland.name)
                        self.tell("contribution", "", part.relativeVirtualAddress, str(length))
        self.module = ""


def items(enumerator: Any) -> Iterator[Any]:
    """DIA gives a null pointer for some empty lists."""
    while enumerator and (taken := enumerator.Next(1))[1]:
        yield taken[0]


def optional(thing: Any, name: str, *arguments: int) -> Any:
    """A property that does not apply, or a search that finds nothing, gives either nothing or an error."""
    from comtypes import COMError

    try:
        value = getattr(thing, name)
        return value(*arguments) if name.startswith(("get", "find")) else value
    except COMError:
        return None


def base_name(path: str | None) -> str:
    return (path or "").replace("\\", "/").rsplit("/", 1)[-1]


def line_name(line: Any) -> str:
    return f"{base_name(line.sourceFile.fileName)}:{line.lineNumber}"


def main() -> None:
    from comtypes.client import GetModule
    from comtypes.server import IClassFactory

    request = json.load(sys.stdin)
    library = GetModule(request["dll"])
    # Asking the DLL itself for its class spares the user from registering it.
    factory: Any = ctypes.POINTER(IClassFactory)()
    get_class = vars(ctypes)["OleDLL"](request["dll"]).DllGetClassObject
    get_class(ctypes.byref(library.DiaSource._reg_clsid_), ctypes.byref(IClassFactory._iid_), ctypes.byref(factory))
    print("[]", flush=True)  # Whatever goes wrong from here on is the doing of a PDB.
    for path in request["pdbs"]:
        Reader(library, request["one_in"]).read(factory.CreateInstance(interface=library.IDiaDataSource), path)
        print("[]", flush=True)


if __name__ == "__main__":
    main()
