"""The kernel's hash functions against their reference libraries, and global type hashes against clang's."""

import hashlib
import random
import zlib

import blake3
import pytest
import xxhash

from typemerge.codeview._types import TypeRecords
from typemerge.ghash._digests import hash_bytes, hash_records
from typemerge.pdb._hashes import index_records, name_hash

from support import records as r
from support.objects import sections_of
from support.tools import FIXTURES

REFERENCES = [
    ("xxh64", 8, lambda data: xxhash.xxh64_digest(data)[::-1]),
    ("sha1", 20, lambda data: hashlib.sha1(data).digest()),
    ("sha1", 8, lambda data: hashlib.sha1(data).digest()[-8:]),
    ("blake3", 32, lambda data: blake3.blake3(data).digest()),
    ("blake3", 8, lambda data: blake3.blake3(data).digest(8)),
]


@pytest.mark.parametrize(("name", "width", "reference"), REFERENCES)
def test_functions_equal_their_references(name, width, reference):
    data = random.Random(0).randbytes(140_000)
    for size in [*range(260), *(1024 * chunks + more for chunks in (1, 2, 3, 4, 7, 8, 130) for more in (-1, 0, 1))]:
        assert hash_bytes(data[1 : 1 + size], name, width) == reference(data[1 : 1 + size]), size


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
