"""The symbols of the module `* Linker *`: who wrote the PDB, and the image's sections."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from typemerge._base.version import VERSION
from typemerge._link.modules.module import LINKER_MODULE
from typemerge.codeview._kinds import Sym
from typemerge.codeview.references import C13_SIGNATURE, RECORD_PREFIX
from typemerge.coff.image import PROCESSORS, ImageSection

_COMPILE3 = struct.Struct("<IH4H4H")  # Language, processor, and the versions of the front and back end.
_SECTION = struct.Struct("<HBxIII")  # Number, log2 of the alignment, address, size, flags.
_LANGUAGE_LINK = 7
_BACK_END = (14, 10, 25019, 0)  # With zeros here, WinDbg is reported to find no private symbols.


def linker_symbols(machine: int, sections: Sequence[ImageSection], alignment: int) -> bytes:
    compiler = _COMPILE3.pack(_LANGUAGE_LINK, PROCESSORS[machine], 0, 0, 0, 0, *_BACK_END)
    records = [
        _symbol(Sym.S_OBJNAME, bytes(4), LINKER_MODULE.encode()),
        _symbol(Sym.S_COMPILE3, compiler, f"typemerge {VERSION}".encode()),
    ]
    for number, section in enumerate(sections, 1):
        fields = _SECTION.pack(number, (alignment >> 1).bit_length(), section.rva, section.virtual_size, section.flags)
        records.append(_symbol(Sym.S_SECTION, fields, section.name.partition(b"\0")[0]))
    return C13_SIGNATURE + b"".join(records)


def _symbol(kind: Sym, fields: bytes, name: bytes) -> bytes:
    payload = fields + name + bytes(4 - len(fields + name) % 4)
    return RECORD_PREFIX.pack(len(payload) + 2, kind) + payload
