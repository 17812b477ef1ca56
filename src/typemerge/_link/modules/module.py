"""A module: one of the parts that a PDB says the program was made from."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from typemerge._inputs.objects import InputObject

LINKER_MODULE = "* Linker *"


class ModuleKind(Enum):
    OBJECT = auto()
    PDB = auto()  # One that was given as an input. It has only brought types.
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
    def of(cls, obj: InputObject) -> Module:
        return cls(ModuleKind.OBJECT, obj.member, obj.library, obj)
