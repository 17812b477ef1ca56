"""Builds CodeView type records."""

import struct

FIRST = 0x1000
INT, FLOAT, VOID, NOT_TRANSLATED = 0x74, 0x40, 0x03, 0x07


def pad(data):
    """Pad with F3 F2 F1, as type records and their members are."""
    return data + bytes(range(0xF0 + -len(data) % 4, 0xF0, -1))


def record(kind, payload, padded=True):
    payload = pad(payload) if padded else payload
    return struct.pack("<HH", len(payload) + 2, kind) + payload


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


def text(name):
    return (name if isinstance(name, bytes) else name.encode()) + b"\0"


def numeric(value):
    if 0 <= value < 0x8000:
        return struct.pack("<H", value)
    return struct.pack("<Hq", 0x8009, value) if value < 0 else struct.pack("<HQ", 0x800A, value)


def pointer(to):
    return record(0x1002, words(to, 0x1000C))


def modifier(of, flags=1, padded=True):
    return record(0x1001, struct.pack("<IH", of, flags), padded)


def arglist(*types):
    return record(0x1201, words(len(types), *types))


def procedure(returns, arguments, count=0):
    return record(0x1008, struct.pack("<IHHI", returns, 0, count, arguments))


def vtshape(slots, last=0x50):
    """With an odd number of slots, MSVC ends in 0x50 and clang in 0."""
    return record(0x000A, struct.pack("<H", slots) + b"\x55" * (slots // 2) + bytes([last] * (slots % 2)))


def member(name, of, offset=0):
    return pad(struct.pack("<HHI", 0x150D, 3, of) + numeric(offset) + text(name))


def enumerator(name, value):
    return pad(struct.pack("<HH", 0x1502, 3) + (value if isinstance(value, bytes) else numeric(value)) + text(name))


def field_list(*members):
    return record(0x1203, b"".join(members))


def structure(name, fields=0, size=0, count=0, properties=0, shape=0, unique_name=None):
    names = text(name) + (text(unique_name) if unique_name else b"")
    properties |= 0x200 if unique_name else 0
    return record(0x1505, struct.pack("<HHIII", count, properties, fields, 0, shape) + numeric(size) + names)


def enum(name, fields, count=0, of=INT):
    return record(0x1507, struct.pack("<HHII", count, 0, of, fields) + text(name))


def string_id(string, substrings=0):
    return record(0x1605, words(substrings) + text(string))


def func_id(name, of, scope=0):
    return record(0x1601, words(scope, of) + text(name))


def udt_src_line(udt, file, line):
    return record(0x1606, words(udt, file, line))


def udt_mod_src_line(udt, name_offset, line, module):
    return record(0x1607, struct.pack("<IIIH", udt, name_offset, line, module))


def type_server(guid, path, age=1):
    return record(0x1515, guid + words(age) + text(path))


def precomp(count, signature, path):
    return record(0x1509, words(FIRST, count, signature) + text(path))


def end_precomp(signature):
    return record(0x0014, words(signature))


def split(data):
    """Cut a run of type or symbol records into its records."""
    records, at = [], 0
    while at < len(data):
        records.append(bytes(data[at : at + 2 + int.from_bytes(data[at : at + 2], "little")]))
        at += len(records[-1])
    return records


def kind_of(data):
    return int.from_bytes(data[2:4], "little")
