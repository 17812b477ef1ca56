"""Works round a fault of DIA 14.51: if an MSFZ file has a table of thunks, it finds no public symbol by its address.

link.exe /INCREMENTAL ends the publics stream with that table. In a compressed file the table stays where it is, but
its two counts move from the header to the stream's end, so that readers see none. Decompressing moves them back.
"""

import struct

from typemerge._base.files import Buffer
from typemerge.pdb.gsi import PUBLICS_HEADER

_COUNTS = struct.Struct("<II")  # Of thunks and of sections.
_THUNK_SIZE, _SECTION_SIZE = 4, 8


def fit_thunks(publics: memoryview, compressed: bool) -> list[Buffer]:
    """The pieces of the publics stream, as it must be in a compressed file or in a plain one."""
    if len(publics) < PUBLICS_HEADER.size:
        return [publics]
    table_size, map_size, thunks, *place, sections = PUBLICS_HEADER.unpack_from(publics)
    body = publics[PUBLICS_HEADER.size :]
    if compressed and thunks:
        return [PUBLICS_HEADER.pack(table_size, map_size, 0, *place, 0), body, _COUNTS.pack(thunks, sections)]
    hidden = len(body) - table_size - map_size - _COUNTS.size
    if not compressed and not thunks and hidden > 0:
        thunks, sections = _COUNTS.unpack(body[-_COUNTS.size :])
        if hidden == _THUNK_SIZE * thunks + _SECTION_SIZE * sections:
            return [PUBLICS_HEADER.pack(table_size, map_size, thunks, *place, sections), body[: -_COUNTS.size]]
    return [publics]
