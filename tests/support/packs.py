"""Inputs for the tests of `pack` and `diff`, and PDBs that hold nothing but types and symbols."""

import struct
from pathlib import Path

from support import records as r
from support import symbols as s
from support.objects import types_object
from support.pdbs import msf, type_stream


def files_in(folder):
    """The bytes of everything in a folder and below it, by relative name. Folders give None."""
    paths = sorted(Path(folder).rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None for path in paths}


def symbols_object(records, *symbols, **options):
    return types_object(records, more=[s.debug_s(s.symbols(*symbols))], **options)


def struct_object(name, member=r.INT):
    """An object with one structure, and a name for a pointer to it."""
    records = [r.field_list(r.member("m", member)), r.structure(name, 0x1000, 4, 1), r.pointer(0x1001)]
    return symbols_object(records, s.udt(f"{name}_pointer", 0x1002))


def symbols_pdb(types, items=(), modules=(), global_symbols=(), dead=(), c13=b""):
    """Each module is a list of symbols. The `dead` records are in the globals' stream but not in their table."""
    streams = [b"", r.words(20000404, 0, 1) + bytes(16) + r.words(0, 0, 1, 0, 0, 0, 20140508), type_stream(types), b""]
    records, entries = b"".join(map(s.aligned, dead)), b""
    for symbol in global_symbols:
        entries += r.words(len(records) + 1, 1)
        records += s.aligned(symbol)
    streams += [type_stream(items), r.words(0xFFFFFFFF, 0xF12F091A, len(entries), 0) + entries, records]
    table = b""
    for number, symbols in enumerate(modules):
        data = r.words(4) + b"".join(map(s.aligned, r.split(b"".join(symbols))))
        fixed = struct.pack("<34xHIII16x", len(streams), len(data), 0, len(c13))
        table += s.zero_padded(fixed + 2 * r.text(f"{number}.obj"))
        streams.append(data + c13 + r.words(0))
    slots = struct.pack("<6H", *[0xFFFF] * 5, len(streams))  # The last is for the section headers of an image.
    header = struct.pack("<iII6Hi20xi12x", -1, 19990903, 1, 5, 0, 0xFFFF, 0, 6, 0, len(table), len(slots))
    streams[3] = header + table + slots
    return msf([*streams, b".text".ljust(40, b"\0")])
