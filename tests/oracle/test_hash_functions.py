"""The kernel's hash functions against their reference libraries, and global type hashes against clang's."""

import hashlib
import random
import sys
import zlib
from pathlib import Path

import blake3
import pytest
import xxhash

import typemerge
from typemerge.codeview._types import TypeRecords
from typemerge.ghash._digests import hash_bytes, hash_records, instructions_of
from typemerge.ghash.hashers import Hasher
from typemerge.ghash.sidecar import entry_key, pack_sidecar
from typemerge.pdb._hashes import index_records, name_hash

from support import records as r
from support.objects import sections_of
from support.running import put_objects
from support.tools import FIXTURES

REFERENCES = [
    ("xxh64", 8, lambda data: xxhash.xxh64_digest(data)[::-1]),
    ("xxh3", 8, xxhash.xxh3_64_digest),
    ("sha1", 20, lambda data: hashlib.sha1(data).digest()),
    ("sha1", 8, lambda data: hashlib.sha1(data).digest()[-8:]),
    ("blake3", 32, lambda data: blake3.blake3(data).digest()),
    ("blake3", 8, lambda data: blake3.blake3(data).digest(8)),
]


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize(("name", "width", "reference"), REFERENCES)
def test_functions_equal_their_references(name, width, reference, portable):
    data = random.Random(0).randbytes(140_000)
    for size in [*range(260), *(1024 * chunks + more for chunks in (1, 2, 3, 4, 7, 8, 130) for more in (-1, 0, 1))]:
        assert hash_bytes(data[1 : 1 + size], name, width, portable) == reference(data[1 : 1 + size]), size


def tangle(count):
    """Records of all sizes that name recent ones and old ones, among them some of several BLAKE3 chunks."""
    chance, records = random.Random(count), [r.arglist()]
    for number in range(1, count):
        named = range(r.FIRST + max(number - chance.choice([1, 5, count]), 0), r.FIRST + number)
        indices = chance.choice([0, 1, 1, 2, 7, 8, 15, chance.randrange(700) if number % 20 == 0 else 3])
        records.append(r.arglist(number % 200, *chance.choices(named, k=indices)))
    return records


SHAPES = {
    "none": [],
    "a tangle": tangle(3000),
    "one chain": [r.arglist(), *(r.pointer(r.FIRST + number) for number in range(9000))],
    "all apart": [r.modifier(r.INT, number) for number in range(9000)],
    "ends of blocks and chunks": [
        r.string_id("x" * (size + more - 9)) for size in (64, 128, 1024, 2048, 3072, 5120) for more in (-4, 0, 4)
    ],
    "the longest behind a nearly full batch": [*[r.arglist()] * 4095, *[r.arglist(*[r.FIRST + 7] * 16_382)] * 3],
    "the end of a precompiled header": [*tangle(50), r.record(0x0014, r.words(1)), r.pointer(r.FIRST + 49)],
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("name", "width", "reference"), REFERENCES)
def test_records_get_the_digests_of_the_reference_on_every_code_path(name, width, reference, shape):
    records = TypeRecords(b"".join(SHAPES[shape]))
    expected = hash_records(records, reference, width)
    assert len(expected) == width * len(SHAPES[shape])
    assert hash_records(records, name, width) == hash_records(records, name, width, portable=True) == expected


def test_blake3_in_lanes_continues_a_base_and_refuses_a_forward_reference():
    base = TypeRecords(b"".join(tangle(9)))
    borrowed = hash_records(base, "blake3", 8)
    records = TypeRecords(r.pointer(r.FIRST + 8) + r.arglist(r.FIRST, r.FIRST + 9), base.entries)
    expected = hash_records(records, lambda data: blake3.blake3(data).digest(8), 8, borrowed)
    assert hash_records(records, "blake3", 8, borrowed) == expected is not None
    assert hash_records(TypeRecords(r.pointer(r.FIRST + 1) + r.arglist()), "blake3", 8) is None


def test_a_sidecar_that_xxh3_wrote_as_a_plug_in_is_used():
    (path,) = put_objects(tangle(100))
    records, plug_in = TypeRecords(b"".join(tangle(100))), Hasher("xxh3", 8, xxhash.xxh3_64_digest)
    entries = {entry_key(records, None, plug_in): hash_records(records, plug_in.function, 8)}
    Path(f"{path}.ghash").write_bytes(pack_sidecar(plug_in, entries))
    assert typemerge.link(path, "out.pdb", hasher="xxh3").hashes["sidecar"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists the processor's features")
def test_the_instructions_that_the_processor_has_are_chosen():
    flags = Path("/proc/cpuinfo").read_text().split()
    for name, known in {
        "sha1": {"sha_ni": "SHA-NI", "sha1": "ARMv8 SHA"},
        "blake3": {"avx2": "AVX2", "asimd": "NEON"},
    }.items():
        assert instructions_of(name) == next((known[flag] for flag in known if flag in flags), None)


@pytest.mark.parametrize("name", ["a.obj", "b.obj", "c.obj"])
def test_digests_equal_clangs(name):
    sections = dict(sections_of((FIXTURES / "ghash" / name).read_bytes()))
    records = TypeRecords(sections[".debug$T"][4:])
    assert hash_records(records, "blake3", 8, fold_shapes=True) == sections[".debug$H"][8:]


def stored_hash(record):
    return int.from_bytes(index_records(record, 0xFFFFFFFF, r.FIRST, 0)[0], "little")


def test_crc_of_every_length_equals_zlibs():
    payload = random.Random(0).randbytes(5000)
    for size in [*range(100), 4999]:
        record = r.record(0x1203, payload[:size], padded=False)
        assert stored_hash(record) == zlib.crc32(record, 0xFFFFFFFF) ^ 0xFFFFFFFF, size


def test_pdb_hash_functions():
    assert (name_hash(b"/names"), name_hash(b"")) == (0x6D6CFC21, 0x20240400)
    assert stored_hash(r.arglist()) == 0x17131EC0


@pytest.mark.parametrize(
    ("record", "hashed_by"),
    [
        (r.structure("S"), b"S"),
        (r.structure("S", properties=0x100, unique_name="?AUS"), b"?AUS"),
        (r.record(0x150A, r.words(r.INT) + b"Alias\0"), b"Alias"),
        (r.udt_src_line(0x1234, 0x1000, 7), r.words(0x1234)),
        (r.structure("S", properties=0x80), None),
        (r.structure("S", properties=0x100), None),
        (r.structure("<unnamed-tag>"), None),
        (r.structure("Outer::__unnamed"), None),
    ],
)
def test_records_are_hashed_by_microsofts_rules(record, hashed_by):
    crc = ~zlib.crc32(record, 0xFFFFFFFF) & 0xFFFFFFFF
    assert stored_hash(record) == (name_hash(hashed_by) if hashed_by else crc)
