"""Mutations for each layer of the formats.

Most damage one layer and rebuild those around it, so that a case gets past the outer checks. `rng` is a
`random.Random`.
"""

import struct

from support import records as r
from support.msfz import msfz
from support.objects import SECTION
from support.pdbs import Pdb, msf

EDGES = (0, 1, 2, 3, 4, 7, 0x7F, 0x80, 0xF1, 0xFF, 0xFFF, 0x1000, 0x7FFF, 0x8000, 0x8010, 0x801B, 0xFEFF, 0xFFFF)
EDGES += (0x10000, 0x0FFFFFFF, 0x3FFFFFFF, 0x40000000, 0x7FFFFFFF, 0x80000000, 0x80001000, 0xFFFFFFFC, 0xFFFFFFFF)


def a_few(rng):
    return range(rng.choice([1, 1, 1, 2, 3, 6]))


def number(rng, data, within=None):
    """Change one integer that starts in the range `within`, to an edge or to a value near a telling one."""
    if not data:
        return data
    width = rng.choice([1, 2, 4, 4])
    at = min(rng.choice(within or range(len(data))), len(data) - 1)
    at -= at % width if rng.random() < 0.7 else 0
    old = data[at : at + width]
    near = rng.choice([int.from_bytes(old, "little")] * 2 + [len(data), len(data) - at, 0x1004]) + rng.randint(-4, 4)
    value = rng.choice([near, near, rng.choice(EDGES), rng.getrandbits(32)])
    return data[:at] + (value % 256 ** len(old)).to_bytes(len(old), "little") + data[at + width :]


def raw(rng, data):
    """Damage that knows no format. It favours the start, where headers are."""
    start = rng.randint(0, len(data))
    end = start + rng.choice([1, 2, 4, 8, 64])
    return rng.choice(
        [
            lambda: number(rng, data),
            lambda: number(rng, data),
            lambda: number(rng, data, range(64)),
            lambda: data[:start],
            lambda: data[: -rng.randint(1, 4)],
            lambda: data[:start] + data[end:],
            lambda: data[:end] + data[start:],
            lambda: data[:start] + data[start:].replace(b"\0", b"A", rng.choice([1, 4, 1000])),
        ]
    )()


def records(rng, given):
    """Damage a list of type or symbol records. Each keeps a true length, and a kind that some record has."""
    changed = list(given)
    for _ in a_few(rng) if changed else ():
        at, other = rng.randrange(len(changed)), rng.randrange(len(changed))
        kind, payload = r.kind_of(changed[at]), changed[at][4:]
        match rng.randrange(8):
            case 0:
                changed[at], changed[other] = changed[other], changed[at]
            case 1:
                changed.insert(other, changed[at])
            case 2:
                del changed[at + 1 :]  # An overrun shows only at the end of a buffer.
                changed[at] = r.record(kind, raw(rng, payload)[:0xFFF0], padded=rng.random() < 0.5)
            case 3:
                changed[at] = r.record(r.kind_of(changed[other]) + rng.choice([0, 0, 0, 1]) & 0xFFFF, payload[:0xFFF0])
            case 4:
                place = 4 * rng.randint(0, len(payload) // 4)
                index = r.words(r.FIRST + other)
                changed[at] = r.record(kind, (payload[:place] + index + payload[place + 4 :])[:0xFFF0])
            case _:
                changed[at] = r.record(kind, raw(rng, payload)[:0xFFF0], padded=rng.random() < 0.8)
    return changed


def record_run(rng, data):
    """Damage records that lie end to end."""
    return b"".join(records(rng, r.split(data))) if rng.random() < 0.9 else raw(rng, data)


def _section_headers(data):
    big = data[:4] == b"\0\0\xff\xff"
    (count,) = struct.unpack_from("<I", data, 44) if big else struct.unpack_from("<H", data, 2)
    return range(56 if big else 20, (56 if big else 20) + SECTION.size * count, SECTION.size)


def section(rng, data, name, change):
    """Replace a section whose name starts so with `change(rng, its data)`. Symbols and relocations stay."""
    headers = [at for at in _section_headers(data) if data[at:].startswith(name)]
    if not headers:
        return data
    at = rng.choice([headers[0], rng.choice(headers)])
    size, offset = struct.unpack_from("<II", data, at + 16)
    new = change(rng, data[offset : offset + size])
    return data[: at + 16] + r.words(len(new), len(data)) + data[at + 24 :] + new


def type_section(rng, data):
    return data[:4] + record_run(rng, data[4:])


def symbol_section(rng, data):
    """Damage one subsection of a .debug$S."""
    subsections, at = [], 4
    while at + 8 <= len(data):
        kind, size = struct.unpack_from("<II", data, at)
        subsections.append([kind, data[at + 8 : at + 8 + size]])
        at += 8 + size + -size % 4
    if not subsections or rng.random() < 0.1:
        return raw(rng, data)
    chosen = rng.choice(subsections)
    chosen[1] = (record_run if chosen[0] == 0xF1 else raw)(rng, chosen[1])
    if rng.random() < 0.3:
        subsections.append(rng.choice([chosen, [rng.randint(0xF1, 0xF8), chosen[1]]]))
    return data[:4] + b"".join(r.words(kind, len(body)) + body + bytes(-len(body) % 4) for kind, body in subsections)


def coff_tables(rng, data):
    """Damage an object's header, section headers, relocations or symbols."""
    headers = _section_headers(data)
    (symbols,) = struct.unpack_from("<I", data, 48 if headers.start == 56 else 8)
    relocations = [SECTION.unpack_from(data, at) for at in headers]
    places = [range(headers.start), range(headers.stop), range(headers.stop), range(symbols, len(data))]
    places += rng.sample([range(h[5], h[5] + 10 * h[7]) for h in relocations], min(2, len(headers)))
    for _ in a_few(rng):
        data = number(rng, data, rng.choice(places))
    return raw(rng, data) if rng.random() < 0.2 else data


def coff(rng, data):
    """Damage any layer of an object."""
    layer = rng.randrange(6)
    if layer == 0:
        return coff_tables(rng, data)
    if layer == 1:
        return section(rng, data, b".debug$", raw)
    if layer < 4:
        return section(rng, data, b".debug$S", symbol_section)
    return section(rng, data, (b".debug$T", b".debug$P"), type_section)


def archive_headers(rng, data):
    names = [b"/", b"//", b"/0", b"/1", b"/99999999999", b"#1/0", b"#1/7", b"#1/99999", b"", b"a\0b/", b"/-1", b"./"]
    ends = [at for at in range(58, len(data)) if data[at : at + 2] == b"`\n"]
    if not ends or rng.random() < 0.3:
        return raw(rng, data)
    end = rng.choice(ends)
    if rng.random() < 0.5:
        return data[: end - 58] + rng.choice(names).ljust(16) + data[end - 42 :]
    size = rng.choice([-60, -1, rng.choice(EDGES), len(data) - end - 2 + rng.randint(-2, 2)])
    return data[: end - 10] + b"%-10d" % size + data[end:]


def msf_tables(rng, data):
    """Damage a PDB's superblock, page list or directory."""
    pdb = Pdb(data)
    directory_size = 4 * (1 + len(pdb.sizes) + sum(map(len, pdb.pages)))
    directory, page_list = (pages[0] * pdb.page_size for pages in (pdb.directory_pages, pdb.list_pages))
    places = [range(32, 56), range(page_list, page_list + 8), *[range(directory, directory + directory_size)] * 2]
    for _ in a_few(rng):
        data = number(rng, data, rng.choice(places))
    return raw(rng, data) if rng.random() < 0.1 else data


def pdb(rng, data):
    """Damage any layer of a PDB."""
    if rng.random() < 0.2:
        return msf_tables(rng, data)
    parsed = Pdb(data)
    streams = [parsed.stream(stream) for stream in range(len(parsed.sizes))]
    for _ in a_few(rng):
        chosen = rng.choice([rng.randint(1, 4), rng.choice([n for n, size in enumerate(parsed.sizes) if size])])
        old = streams[chosen]
        if chosen in (2, 4) and len(old) > 56 and rng.random() < 0.7:
            new = records(rng, r.split(old[56:]))
            streams[chosen] = old[:12] + r.words(r.FIRST + len(new), sum(map(len, new))) + old[20:56] + b"".join(new)
        else:
            streams[chosen] = raw(rng, old)
    return msf(streams, rng.choice([512, 4096]))


def compressed_pdb(rng, data):
    """Convert a PDB to MSFZ, and damage its header, its tables or its chunks."""
    parsed = Pdb(data)
    streams = [parsed.stream(stream) for stream in range(len(parsed.sizes))]
    data = msfz(streams, rng.choice([100, 1000, 1 << 20]), rng.randrange(3), rng.choice([0, 0, 1, 2]))
    tables = range(int.from_bytes(data[40:48], "little"), len(data))
    for _ in a_few(rng):
        data = number(rng, data, rng.choice([range(32, 80), tables, tables, None]))
    return raw(rng, data) if rng.random() < 0.1 else data
