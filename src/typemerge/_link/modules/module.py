"""A module: one of the parts that a PDB says the program was made from, and its content before it has addresses."""

from enum import Enum, auto
from typing import NamedTuple

from typemerge._base.files import Buffer
from typemerge._inputs.objects import InputObject

LINKER_MODULE = "* Linker *"


class ModuleKind(Enum):
    OBJECT = auto()
    PDB = auto()  # A PDB that was given as an input. It brings types, typedefs and constants, and its module is empty.
    NOT_PASSED = auto()  # An object that only the map tells of.
    DLL = auto()  # Stands for an import library's descriptor, and holds nothing.
    IMPORTS = auto()  # A DLL's thunks and entries of the address table.
    LINKER = auto()


class Module(NamedTuple):
    """Its number is its position in `Context.modules`."""

    kind: ModuleKind
    name: str
    library: str | None = None
    obj: InputObject | None = None
    owner: str = ""  # The map's name for one that has no object.

    @classmethod
    def of(cls, obj: InputObject) -> "Module":
        return cls(ModuleKind.OBJECT, obj.member, obj.library, obj)


class Part(NamedTuple):
    data: bytearray | memoryview
    fixups: Buffer  # One for each field of `data` that needs an address; see `fixups.pxd`.


class Parts(NamedTuple):
    stream: Part  # The module's own stream: its symbols, then its lines. Empty if it needs none.
    globals: Part  # Its records for the table of global symbols, but for typedefs and constants.
    frame_data: Part
    fpo: Part


class ModuleContent(NamedTuple):
    parts: Parts
    symbol_bytes: int  # Where the lines start in the stream.
    externals: Buffer  # The symbols whose addresses the fixups need by name.
