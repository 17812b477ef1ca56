"""Builds CodeView symbol records, subsections and .debug$S sections.

Records come unpadded, as in MSVC's objects; `aligned` pads one as a PDB needs.
"""

import struct

from support.records import kind_of, numeric, text, words

S_END, S_INLINESITE_END, S_PROC_ID_END = 0x0006, 0x114E, 0x114F
S_LPROC32, S_GPROC32, S_LPROC32_ID, S_GPROC32_ID = 0x110F, 0x1110, 0x1146, 0x1147
S_LDATA32, S_GDATA32, S_LTHREAD32, S_GTHREAD32 = 0x110C, 0x110D, 0x1112, 0x1113
S_PROCREF, S_LPROCREF = 0x1125, 0x1127
S_CALLEES, S_CALLERS, S_INLINEES = 0x115A, 0x115B, 0x1168
SYMBOLS, LINES, STRINGS, CHECKSUMS, FRAME_DATA, INLINEE_LINES = range(0xF1, 0xF7)


def symbol(kind, payload=b""):
    return struct.pack("<HH", len(payload) + 2, kind) + payload


def zero_padded(data):
    return data + bytes(-len(data) % 4)


def aligned(record):
    return symbol(kind_of(record), zero_padded(record[4:]))


def objname(name, signature=0):
    return symbol(0x1101, words(signature) + text(name))


def compile3(version="test", language=1, machine=0xD0):
    return symbol(0x113C, struct.pack("<IH8H", language, machine, *[19, 0, 0, 0] * 2) + text(version))


def proc(name, of=0, kind=S_GPROC32_ID, size=16, offset=0, section=0, parent=0, end=0):
    """`of` is an id in the _ID kinds and a type in the others. The address is at 32 and 36."""
    return symbol(kind, words(parent, end, 0, size, 0, size, of, offset) + struct.pack("<HB", section, 0) + text(name))


def block(size=8, offset=0, section=0, parent=0, end=0):
    return symbol(0x1103, words(parent, end, size, offset) + struct.pack("<H", section) + text(""))


def inline_site(inlinee, annotations=b"", parent=0, end=0):
    return symbol(0x114D, words(parent, end, inlinee) + annotations)


def end(kind=S_END):
    return symbol(kind)


def function(name, of, *inner):
    """A procedure as compilers write it, with an id for `of`, around its inner records."""
    return proc(name, of) + b"".join(inner) + end(S_PROC_ID_END)


def data(name, of, kind=S_GDATA32, offset=0, section=0):
    """The address is at 8 and 12."""
    return symbol(kind, struct.pack("<IIH", of, offset, section) + text(name))


def local(name, of, flags=0):
    return symbol(0x113E, struct.pack("<IH", of, flags) + text(name))


def regrel(name, of, offset=8, register=335):
    return symbol(0x1111, struct.pack("<iIH", offset, of, register) + text(name))


def file_static(name, of, file_name_offset):
    return symbol(0x1153, struct.pack("<IIH", of, file_name_offset, 0) + text(name))


def udt(name, of):
    return symbol(0x1108, words(of) + text(name))


def constant(name, of, value):
    return symbol(0x1107, words(of) + numeric(value) + text(name))


def build_info(item):
    return symbol(0x114C, words(item))


def callees(*items, kind=S_CALLEES):
    return symbol(kind, words(len(items), *items))


def public(name, offset=0, section=1, flags=0):
    return symbol(0x110E, struct.pack("<IIH", flags, offset, section) + text(name))


def proc_ref(name, module, offset, kind=S_PROCREF):
    """`module` counts from 1."""
    return symbol(kind, struct.pack("<IIH", 0, offset, module) + text(name))


def subsection(kind, payload):
    return words(kind, len(payload)) + zero_padded(payload)


def symbols(*records):
    return subsection(SYMBOLS, b"".join(records))


def strings(*names):
    """The first name is at offset 1, after the empty string."""
    return subsection(STRINGS, b"\0" + b"".join(map(text, names)))


def checksums(*name_offsets, digest=bytes(16)):
    """A file's id is the offset of its entry: 0, 24, 48 and so on with the default MD5."""
    kind = {0: 0, 16: 1, 20: 2, 32: 3}[len(digest)]
    entries = (zero_padded(struct.pack("<IBB", offset, len(digest), kind) + digest) for offset in name_offsets)
    return subsection(CHECKSUMS, b"".join(entries))


def lines(*pairs, file=0, size=16, offset=0, section=0):
    """One block of (code offset, line) pairs. The address is at 0 and 4 of the payload."""
    entries = b"".join(words(at, 0x80000000 | line) for at, line in pairs)
    header = struct.pack("<IHHI", offset, section, 0, size)
    return subsection(LINES, header + words(file, len(pairs), 12 + len(entries)) + entries)


def inlinee_lines(*entries, extra_files=None):
    """Each entry is (id, file, line). With `extra_files`, every entry also lists those."""
    extra = b"" if extra_files is None else words(len(extra_files), *extra_files)
    return subsection(INLINEE_LINES, words(bool(extra)) + b"".join(words(*entry) + extra for entry in entries))


def frame_entry(start, program_offset=0, size=16):
    return words(start, size, 0, 0, 0, program_offset, 0, 0)


def frame_data(*entries, base=0):
    return subsection(FRAME_DATA, words(base) + b"".join(entries))


def debug_s(*subsections, signature=4):
    """A section for `objects.coff`, or for the `more` of `objects.types_object`."""
    return ".debug$S", words(signature) + b"".join(subsections)
