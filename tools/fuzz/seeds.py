"""Sound inputs for the mutations to start from."""

import functools
import os
from pathlib import Path

import mutate
from sanitizers import ROOT

import typemerge

from support import records as r
from support.full_pdb import FullPdb
from support.leaves import every_record
from support.objects import archive, types_object
from support.pdbs import server_pdb
from support.running import put

FIXTURES = {
    folder: {path.name: path.read_bytes() for path in sorted((ROOT / "fixtures/objs" / folder).glob("*.obj"))}
    for folder in (".", "ghash", "x86", "arm64")
}
GUID = bytes(range(16))
BASE = [r.pointer(r.INT), r.string_id("x")]
EVERY_KIND = [*BASE, *every_record(0x1000, 0x1001), r.vtshape(3, 0), r.vtshape(3, 0x50)]


def compiled(rng):
    """The objects of one small program, by name."""
    return dict(rng.choice(list(FIXTURES.values())))


def some_records(rng):
    return BASE + rng.sample(EVERY_KIND[len(BASE) :], rng.choice([1, 3, 30]))


def server(rng):
    chosen = some_records(rng)
    if rng.random() < 0.2:
        return server_pdb(GUID, chosen, None, 512)
    types = [record for record in chosen if not 0x1601 <= r.kind_of(record) <= 0x1607]
    items = [r.string_id("x"), r.func_id("f", 0x1000, 0x1000), r.udt_mod_src_line(0x1000, 1, 10, 1)]
    return server_pdb(GUID, types, items, 512, strings=b"\0a.h\0b.h\0")


def msvc_like(rng):
    """A /Yc object, its user and a /Zi object, by name. The last needs `server` as x.pdb."""
    shared = some_records(rng)
    last = r.FIRST + len(shared)
    own = [r.precomp(len(shared), 7, "c:\\yc.obj"), r.pointer(0x1000), r.func_id("f", last, 0x1001)]
    return {
        "yu.obj": types_object(own, bigobj=rng.random() < 0.3),
        "yc.obj": types_object([*shared, r.end_precomp(7), r.modifier(0x1000), r.pointer(last + 1)], ".debug$P"),
        "zi.obj": types_object([r.type_server(GUID, "c:\\x.pdb")]),
    }


@functools.cache
def linked(folder):
    """A PDB of our own making."""
    names = [put(*file) for file in FIXTURES[folder].items()]
    typemerge.link(names, "seed.pdb")
    data = Path("seed.pdb").read_bytes()
    for name in (*names, "seed.pdb"):
        os.remove(name)
    return data


def damaged_objects(rng):
    """Write objects of any kind, perhaps in a library, with one of them damaged. Return the inputs' names."""
    objects = compiled(rng)
    if rng.random() < 0.3:
        objects = msvc_like(rng)
        put("x.pdb", server(rng))
    elif rng.random() < 0.3:
        objects["kinds.obj"] = types_object(mutate.records(rng, some_records(rng)))
    name = rng.choice(list(objects))
    objects[name] = mutate.coff(rng, objects[name])
    if rng.random() < 0.2:
        library = archive(list(objects.items()), rng.choice(["microsoft", "gnu", "bsd"]))
        objects = {"x.lib": mutate.archive_headers(rng, library) if rng.random() < 0.3 else library}
    return [put(*file) for file in objects.items()]


def damaged_pdb(rng):
    """Write a damaged type server or linked PDB, and return its name."""
    sound = server(rng) if rng.random() < 0.4 else linked(rng.choice(list(FIXTURES)))
    return put("x.pdb", (mutate.compressed_pdb if rng.random() < 0.15 else mutate.pdb)(rng, sound))


@functools.cache
def _finished(folder):
    names = [put(*file) for file in _program(folder, False).items()]
    embedded = [put("a.natvis", "<a/>")]
    typemerge.link(
        names[:-2], "seed.pdb", image="app.exe", map="app.map", stamp=True, pdb_alt_path="a", natvis=embedded
    )
    data = Path("seed.pdb").read_bytes()
    for name in (*names, *embedded, "seed.pdb"):
        os.remove(name)
    return data


def finished_pdb(rng):
    """The bytes of a PDB with addresses, lines and publics."""
    return FullPdb().build() if rng.random() < 0.5 else _finished(rng.choice([".", "x86", "arm64"]))


def sound_pdb(rng):
    return put("sound.pdb", linked(rng.choice(list(FIXTURES))))


@functools.cache
def _program(folder, stamped):
    files = FIXTURES[folder] | {n: (ROOT / "fixtures/objs" / folder / n).read_bytes() for n in ("app.exe", "app.map")}
    if stamped:
        names = [put(*file) for file in files.items()]
        typemerge.link(names[:-2], "seed.pdb", image="app.exe", map="app.map", stamp=True, pdb_alt_path="seed.pdb")
        files["app.exe"] = Path("app.exe").read_bytes()
        os.remove("seed.pdb")
    return files


def program(rng, stamped=True):
    """A linked program by file name: its objects, app.exe and app.map."""
    return dict(_program(rng.choice([".", "x86", "arm64"]), stamped))
