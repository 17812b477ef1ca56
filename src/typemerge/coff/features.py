"""The symbol @feat.00, whose value tells how an object was compiled, and the counts that link.exe makes of it."""

import re
import struct
from collections.abc import Iterable

from typemerge._base.files import Buffer
from typemerge.coff._object import ObjectFile

# The debug entry VC_FEATURE: objects from before Visual C++ 11, of C or C++, with /GS, with /sdl, and with /guard.
VC_FEATURE = struct.Struct("<5I")

# As link.exe 14.44 was seen to count objects with each bit.
_RECENT, _C_OR_CPP, _GS, _SDL, _GUARD = 0xF0, 0x80, 0x100, 0x200, 0xC00
# Its name, its value, and the section of absolute symbols.
_SYMBOL = re.compile(rb"@feat\.00(....)\xff\xff", re.DOTALL)


def features_of(data: Buffer) -> int | None:
    coff = ObjectFile(data)
    found = _SYMBOL.search(data, coff.symbol_table, coff.symbol_table + coff.symbol_size * coff.symbol_count)
    return int.from_bytes(found[1], "little") if found else None


def pack_vc_feature(features: Iterable[int | None]) -> bytes:
    known = [value for value in features if value is not None]
    compiled = [value for value in known if value & _C_OR_CPP]
    counts = (sum(bool(value & bits) for value in compiled) for bits in (_GS, _SDL, _GUARD))
    return VC_FEATURE.pack(sum(not value & _RECENT for value in known), len(compiled), *counts)
