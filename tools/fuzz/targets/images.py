"""The headers, directories and code of an image, through `link --image` with and without `--stamp`."""

import struct

import jobs
import mutate
import seeds

from support.objects import SECTION
from support.running import put


def places_in(image):
    (header,) = struct.unpack_from("<I", image, 0x3C)
    count, optional_size = struct.unpack_from("<H12xH", image, header + 6)
    table = header + 24 + optional_size
    sections = range(table, table + SECTION.size * (count + 1))
    record = max(image.find(b"RSDS"), 64)
    directories = range(table - 128, table)
    return [range(header, table), directories, sections, sections, range(record - 64, record + 32), range(len(image))]


def case(rng):
    stamp = rng.random() < 0.6
    files = seeds.program(rng, stamped=not stamp or rng.random() < 0.5)
    places = places_in(files["app.exe"])
    for _ in mutate.a_few(rng):
        files["app.exe"] = mutate.number(rng, files["app.exe"], rng.choice(places))
    if rng.random() < 0.1:
        files["app.exe"] = mutate.raw(rng, files["app.exe"])
    jobs.link_program(rng, [put(*file) for file in files.items()], stamp)
