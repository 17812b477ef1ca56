"""Builds a PDB with every kind of stream, in which a test can change any one thing.

Change the attributes of a `FullPdb` and all that derives from them stays consistent; use `edit` or `poke` to change a
finished stream and nothing else.
"""

import struct
import zlib
from itertools import accumulate

from support import records as r
from support import symbols as s
from support.pdbs import msf
from support.records import FIRST, words

STREAMS = (
    "old", "info", "tpi", "dbi", "ipi", "names", "tpi hash", "ipi hash", "globals", "publics", "records", "fpo",
    "frames", "a.obj", "b.obj",
)  # fmt: skip
NUMBER = {name: number for number, name in enumerate(STREAMS)}
GUID = bytes(range(16))
LLD_GUID = bytes(range(8)) + b"LLD PDB."
BUCKETS = 0x1000
# The offsets of the strings in /names.
A_CPP, B_CPP, HEADER_H, POINT = 1, 7, 13, 22
POINT_TYPE, FUNCTION_TYPE, INLINEE, LIST = 0x1001, 0x1003, 0x1000, 0x1002


def hash_v1(name):
    whole = len(name) & ~3
    parts = [name[at : at + 4] for at in range(0, whole, 4)] + [name[whole : len(name) & ~1], name[len(name) & ~1 :]]
    value = 0
    for part in parts:
        value ^= int.from_bytes(part, "little")
    value |= 0x20202020
    value ^= value >> 11
    return value ^ value >> 16


def hash_v2(name):
    value, whole = 0xB170A1BF, len(name) & ~3
    for part in (*struct.unpack(f"<{whole // 4}I", name[:whole]), *name[whole:]):
        value = (value + part) * 1025 & 0xFFFFFFFF
        value ^= value >> 6
    return value * 1664525 + 1013904223 & 0xFFFFFFFF


def crc(record):
    return zlib.crc32(record, 0xFFFFFFFF) ^ 0xFFFFFFFF


def type_hash(record):
    """Enough for the records of these tests: small structures that are not scoped, and aliases."""
    if r.kind_of(record) in (0x1606, 0x1607):
        return hash_v1(record[4:8])
    at = {0x1505: 22, 0x150A: 8}.get(r.kind_of(record))
    name = record[at:].split(b"\0")[0] if at else b"<unnamed-tag>"
    return crc(record) if name == b"<unnamed-tag>" else hash_v1(name)


def probe(hashed, capacity):
    """Place (hash, value) pairs, and return the value of each slot that is used."""
    slots = {}
    for slot, value in hashed:
        while slot % capacity in slots:
            slot += 1
        slots[slot % capacity] = value
    return dict(sorted(slots.items()))


def serialized_map(slots, capacity, deleted=0):
    """`slots` maps a slot below 32 to its (key, value)."""
    pairs = (word for slot in sorted(slots) for word in slots[slot])
    return words(len(slots), capacity, 1, sum(1 << slot for slot in slots), 1, deleted, *pairs)


def contribution(section, offset, size, module):
    return struct.pack("<H2xiiIH2xII", section, offset, size, 0x60000020, module, 0, 0)


def link_scopes(records):
    """A module's symbols with their signature, and with the parent and end of each scope filled in."""
    data, scopes = bytearray(words(4)), []
    for record in map(s.aligned, records):
        at, kind = len(data), r.kind_of(record)
        data += record
        if kind in (s.S_GPROC32, s.S_LPROC32, s.S_GPROC32_ID, 0x1103, 0x114D):
            data[at + 4 : at + 8] = words(scopes[-1] if scopes else 0)
            scopes.append(at)
        elif kind in (s.S_END, s.S_PROC_ID_END, s.S_INLINESITE_END) and scopes:
            opener = scopes.pop()
            data[opener + 8 : opener + 12] = words(at)
    return bytes(data)


def symbol_table(entries):
    """`entries` are (name, record offset)."""
    ordered = sorted(entries, key=lambda e: (hash_v1(e[0]) % 4096, len(e[0]), e[0].lower() if e[0].isascii() else e[0]))
    starts = {}
    for position, (name, _) in enumerate(ordered):
        starts.setdefault(hash_v1(name) % 4096, 12 * position)
    buckets = sum(1 << bucket for bucket in starts).to_bytes(516, "little") + words(*starts.values())
    listed = b"".join(words(offset + 1, 1) for _, offset in ordered)
    return words(0xFFFFFFFF, 0xF12F091A, len(listed), len(buckets)) + listed + buckets


class Module:
    def __init__(self, name, symbols, files, lines):
        self.name, self.symbols, self.files = name, symbols, files
        self.subsections = [*lines, s.checksums(*files)]
        self.stream = NUMBER[name]


class FullPdb:
    def __init__(self):
        self.guid, self.age, self.link_age, self.features, self.page_size = GUID, 3, 2, [20140508], 512
        self.strings = b"\0a.cpp\0b.cpp\0header.h\0Point\0"
        self.names_version, self.names_capacity = 1, 7
        self.stream_map = serialized_map({hash_v1(b"/names") % 0x10000 % 4: (0, NUMBER["names"])}, 4)
        self.types = [
            r.field_list(r.member("x", r.INT)),
            r.structure("Point", 0x1000, 4, 1),
            r.arglist(POINT_TYPE),
            r.procedure(r.VOID, 0x1002, 1),
        ]
        self.items = [
            r.func_id("inlined", FUNCTION_TYPE),
            r.string_id("head"),
            r.record(0x1604, words(1, 0x1001)),
            r.string_id("tail", LIST),
            r.udt_mod_src_line(POINT_TYPE, HEADER_H, 3, 1),
        ]
        self.adjusters = serialized_map({POINT % 4: (POINT, POINT_TYPE)}, 4)
        main = [s.proc("main", FUNCTION_TYPE, s.S_GPROC32), s.block(), s.local("p", POINT_TYPE), s.end()]
        main += [s.inline_site(INLINEE), s.end(s.S_INLINESITE_END), s.end(), s.file_static("n", r.INT, A_CPP)]
        helper = [s.proc("helper", FUNCTION_TYPE, s.S_LPROC32), s.end()]
        self.modules = [
            Module("a.obj", main, [A_CPP, HEADER_H], [s.lines((0, 1)), s.inlinee_lines((INLINEE, 24, 5))]),
            Module("b.obj", helper, [B_CPP], [s.lines((0, 1), (4, 2))]),
        ]
        self.contributions = [contribution(1, 0, 16, 0), contribution(1, 16, 0, 1), contribution(1, 16, 16, 1)]
        self.contributions_version = 0xF12EBA2D
        self.publics = [("main", 1, 0), ("helper", 1, 16), ("value", 2, 0)]  # Name, section and offset.
        self.globals = [
            (b"main", s.proc_ref("main", 1, 4)),
            (b"helper", s.proc_ref("helper", 2, 4, s.S_LPROCREF)),
            (b"Point", s.udt("Point", POINT_TYPE)),
        ]
        self.fpo = [words(0, 16, 0, 0), words(16, 16, 0, 0)]
        self.frames = [s.frame_entry(0), s.frame_entry(16)]
        self.more_streams = []
        self._edits = []

    def edit(self, stream, change):
        """`change` takes the finished stream's bytes and returns others. The stream "file" is the whole file."""
        self._edits.append((stream, change))

    def poke(self, stream, offset, data):
        """Overwrite bytes; an integer is a u32, and a negative offset counts from the end."""
        data = words(data) if isinstance(data, int) else data
        self.edit(stream, lambda old: old[:offset] + data + old[offset:][len(data) :])

    def substream(self, number):
        """The offset in the DBI of the modules (0), contributions (1), section map (2) or file info (3)."""
        return 64 + sum(map(len, self._substreams()[:number]))

    def build(self):
        streams = {"old": b"", "names": self._names(), "fpo": b"".join(self.fpo), "frames": b"".join(self.frames)}
        streams["info"] = words(20000404, 0, self.age) + self.guid + words(7) + b"/names\0" + self.stream_map
        streams["info"] += words(0, *self.features)
        streams |= self._type_stream("tpi", self.types, self.adjusters) | self._type_stream("ipi", self.items, b"")
        streams |= self._symbol_tables() | {"dbi": self._dbi()}
        streams |= {m.name: link_scopes(m.symbols) + b"".join(m.subsections) + words(0) for m in self.modules}
        ordered = [self._edited(name, streams[name]) for name in STREAMS]
        return self._edited("file", msf([*ordered, *self.more_streams], self.page_size))

    def _edited(self, name, data):
        for stream, change in self._edits:
            data = change(data) if stream == name else data
        return data

    def _string(self, offset):
        return self.strings[offset:].split(b"\0")[0]

    def _names(self):
        starts = [at + 1 for at, byte in enumerate(self.strings[:-1]) if not byte]
        hash_of = hash_v2 if self.names_version == 2 else hash_v1
        slots = probe([(hash_of(self._string(at)), at) for at in starts], self.names_capacity)
        table = words(self.names_capacity, *(slots.get(slot, 0) for slot in range(self.names_capacity)), len(slots))
        return words(0xEFFEEFFE, self.names_version, len(self.strings)) + self.strings + table

    def _type_stream(self, name, records, adjusters):
        data = b"".join(records)
        values = words(*(type_hash(record) % BUCKETS for record in records))
        pairs = words(FIRST, 0, FIRST + 1, len(records[0]))
        header = words(20040203, 56, FIRST, FIRST + len(records), len(data), 0xFFFF0000 | NUMBER[f"{name} hash"])
        header += words(4, BUCKETS, 0, len(values), len(values), 16, len(values) + 16, len(adjusters))
        return {name: header + data, f"{name} hash": values + pairs + adjusters}

    def _symbol_tables(self):
        named = [(name.encode(), s.public(name, offset, section)) for name, section, offset in self.publics]
        records = [s.aligned(record) for _, record in named + self.globals]
        offsets = list(accumulate(map(len, records), initial=0))
        entries = list(zip((name for name, _ in named + self.globals), offsets, strict=False))
        table, count = symbol_table(entries[: len(named)]), len(named)
        by_address = words(*(offsets[n] for n in sorted(range(count), key=lambda n: self.publics[n][1:])))
        publics = words(len(table), len(by_address), 0, 0, 0, 0, 0) + table + by_address
        return {"records": b"".join(records), "globals": symbol_table(entries[count:]), "publics": publics}

    def _substreams(self):
        modules = b""
        for m in self.modules:
            sizes = len(link_scopes(m.symbols)), 0, len(b"".join(m.subsections)), len(m.files)
            fixed = struct.pack("<4x28sHHIIIH14x", contribution(1, 0, 0, 0), 0, m.stream, *sizes)
            modules += s.zero_padded(fixed + 2 * r.text(m.name))
        files = [offset for m in self.modules for offset in m.files]
        counts = [len(self.modules), len(files), *[0] * len(self.modules), *(len(m.files) for m in self.modules)]
        # The file info has strings of its own, so the offsets are made to differ from those of /names.
        file_info = struct.pack(f"<{len(counts)}H", *counts) + words(*(at + 3 for at in files)) + b"xx\0" + self.strings
        debug = struct.pack("<11H", NUMBER["fpo"], *[0xFFFF] * 8, NUMBER["frames"], 0xFFFF)
        contributions = words(self.contributions_version) + b"".join(self.contributions)
        return [modules, contributions, words(0), s.zero_padded(file_info), debug]

    def _dbi(self):
        *first, debug = self._substreams()
        numbers = NUMBER["globals"], 0x8E0B, NUMBER["publics"], 0, NUMBER["records"], 0
        header = struct.pack("<iII6H", -1, 19990903, self.link_age, *numbers)
        return header + words(*map(len, first), 0, 0, len(debug), 0, 0x86640000, 0) + b"".join(first) + debug


def image(guid=GUID, age=2):
    """The smallest x64 EXE that names a PDB; with `guid=None`, one that names none."""
    record = b"RSDS" + (guid or b"") + words(age) + r.text("app.pdb")
    directories = words(*[0] * 12, *((0x1000, 28) if guid else (0, 0)), *[0] * 18)
    optional = struct.pack("<H22xQII16xII44xI", 0x20B, 0x140000000, 0x1000, 0x200, 0x2000, 0x200, 16) + directories
    headers = b"MZ" + bytes(58) + words(64) + b"PE\0\0" + struct.pack("<HH12xHH", 0x8664, 1, len(optional), 0x22)
    headers += optional + b".rdata\0\0" + words(0x200, 0x1000, 0x200, 0x200, 0, 0, 0, 0x40000040)
    section = words(0, 0, 0, 2, len(record), 0x1000 + 28, 0x200 + 28) + record
    return headers.ljust(0x200, b"\0") + section.ljust(0x200, b"\0")
