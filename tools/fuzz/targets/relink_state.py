"""The state of an incremental link. Most damage comes with fresh hashes, so that it gets past them."""

import json
from pathlib import Path

import jobs
import seeds
from xxhash import xxh3_64_intdigest

import typemerge
from typemerge._link.incremental.state import HEADER

from support.running import put

STATE = Path("out.pdb.relink")
ODD_VALUES = [None, -1, 0, 1, 7, 0x1000, 2**31, 2**64, 0.5, "", "x", [], [0], {}, True]


def containers(value):
    if isinstance(value, list | dict):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers(inner)


def is_piece(value):
    return isinstance(value, list) and len(value) == 3 and all(type(n) is int for n in value) and value[2] >> 40


def case(rng):
    files = seeds.program(rng)
    inputs = [put(*file) for file in files.items() if file[0].endswith(".obj")]
    options = {"image": put("app.exe", files["app.exe"]), "map": put("app.map", files["app.map"])}
    options = options if rng.random() < 0.8 else {}
    typemerge.link(inputs, "out.pdb", incremental=True, **options)
    data = bytearray(STATE.read_bytes())
    magic, version, start, _, _ = HEADER.unpack_from(data)
    index, choice = json.loads(data[start:]), rng.random()
    if choice < 0.6:
        piece = rng.choice([value for value in containers(index) if is_piece(value) and value[1]])
        for _ in range(rng.randint(1, 4)):
            data[piece[0] + rng.randrange(piece[1])] = rng.choice([0, 1, 4, 0x7F, 0xFF, rng.randrange(256)])
        piece[2] = xxh3_64_intdigest(data[piece[0] : piece[0] + piece[1]])
    elif choice < 0.9:
        chosen = rng.choice([value for value in containers(index) if value])
        chosen[rng.choice(list(chosen) if isinstance(chosen, dict) else range(len(chosen)))] = rng.choice(ODD_VALUES)
    text = json.dumps(index).encode()
    data[start:] = text
    HEADER.pack_into(data, 0, magic, version, start, len(text), xxh3_64_intdigest(text))
    if choice >= 0.9:
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    STATE.write_bytes(data)
    if rng.random() < 0.5:
        name = rng.choice(inputs)
        put(name, files[name] + bytes(1))
    # A state that lies with the right hashes can give a wrong PDB, but never a crash. Any other must give a sound one.
    if jobs.attempt(typemerge.link, inputs, "out.pdb", incremental=True, **options) and choice >= 0.9:
        assert not typemerge.verify("out.pdb", jobs=1).findings
