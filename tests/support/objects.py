"""Builds COFF objects and archives, and takes sections out of objects."""

import struct

from support.records import words

X64, X86, ARM64 = 0x8664, 0x14C, 0xAA64
DEBUG_FLAGS = 0x42300040
BIGOBJ_CLASS = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")
SECTION = struct.Struct("<8sIIIIIIHHI")


def coff(sections, machine=X64, bigobj=False):
    """An object with no symbols. Each section is (name, data) or (name, data, flags)."""
    at = (56 if bigobj else 20) + SECTION.size * len(sections)
    table, strings = bytearray(), b""
    for name, data, *flags in sections:
        name = name.encode()
        if len(name) > 8:
            name, strings = b"/%d" % (4 + len(strings)), strings + name + b"\0"
        table += SECTION.pack(name, 0, 0, len(data), at, 0, 0, 0, 0, *(flags or [DEBUG_FLAGS]))
        at += len(data)
    if bigobj:
        header = struct.pack("<4HI16s16x3I", 0, 0xFFFF, 2, machine, 0, BIGOBJ_CLASS, len(sections), at, 0)
    else:
        header = struct.pack("<HHIIIHH", machine, len(sections), 0, at, 0, 0, 0)
    return header + table + b"".join(section[1] for section in sections) + words(4 + len(strings)) + strings


def types_object(records, section=".debug$T", more=(), **options):
    return coff([(section, words(4) + b"".join(records)), *more], **options)


def debug_h(digests, algorithm=2, version=0):
    return ".debug$H", struct.pack("<IHH", 0x0133C9C5, version, algorithm) + b"".join(digests)


def import_member(symbol="f", dll="x.dll"):
    names = f"{symbol}\0{dll}\0".encode()
    return struct.pack("<HHHHIIHH", 0, 0xFFFF, 0, X64, 0, len(names), 0, 4) + names


def archive(members, style="microsoft"):
    """`members` is a list of (name, data). The styles are microsoft, gnu, bsd and thin."""

    def entry(name, data, stored=True):
        header = b"%-16b%-12d%-6d%-6d%-8d%-10d`\n" % (name, 0, 0, 0, 644, len(data))
        return header + (data + b"\n" * (len(data) % 2) if stored else b"")

    long_names, entries = b"", []
    for name, data in members:
        name = name.encode()
        if style == "bsd":
            entries.append(entry(b"#1/%d" % len(name), name + data))
        elif len(name) > 15 or b"/" in name or style == "thin":
            entries.append(entry(b"/%d" % len(long_names), data, style != "thin"))
            long_names += name + (b"\0" if style == "microsoft" else b"/\n")
        else:
            entries.append(entry(name + b"/", data))
    indices = {"microsoft": entry(b"/", words(0)) + entry(b"/", words(0, 0)), "bsd": b""}
    tables = indices.get(style, entry(b"/", words(0))) + (entry(b"//", long_names) if long_names else b"")
    return (b"!<thin>\n" if style == "thin" else b"!<arch>\n") + tables + b"".join(entries)


def sections_of(data):
    """The (name field, data) of each section."""
    big = data[:4] == b"\0\0\xff\xff"
    (count,) = struct.unpack_from("<I", data, 44) if big else struct.unpack_from("<H", data, 2)
    headers = SECTION.iter_unpack(data[56 if big else 20 :][: SECTION.size * count])
    return [(name.rstrip(b"\0").decode(), data[at : at + size] if at else b"") for name, _, _, size, at, *_ in headers]
