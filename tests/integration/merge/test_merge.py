"""The merge against its definition, with every hasher and thread count."""

import hashlib
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import typemerge

from support import records as r
from support.graphs import graphs, naive_merge, records_of
from support.running import link, put_objects
from support.tools import FIXTURES

HASHERS = ["auto", "xxh64", "sha1", "sha1-20", "blake3", "xxh3", "blake2b", hashlib.sha256]
SHAPES = [FIXTURES / name for name in ("a.obj", "b.obj", "c.obj")]


def one_byte(data):
    return bytes([zlib.crc32(data) & 0xFF])


@given(
    st.lists(graphs(), min_size=1, max_size=5), st.sampled_from([*HASHERS, one_byte]), st.integers(1, 4), st.booleans()
)
def test_merge_equals_the_naive_reference(all_graphs, hasher, jobs, exact):
    inputs = put_objects(*map(records_of, all_graphs))
    assert link(inputs, hasher=hasher, jobs=jobs, exact=exact).records == naive_merge(all_graphs)


@pytest.mark.parametrize("hasher", HASHERS)
@pytest.mark.parametrize("jobs", [1, 3])
def test_every_hasher_and_thread_count_writes_the_same_file(hasher, jobs):
    assert link(SHAPES * 3, hasher=hasher, jobs=jobs).data == link(SHAPES * 3, jobs=1).data


def test_threads_agree_while_the_table_grows():
    def chain(seed):
        return [r.modifier(r.INT, seed), *(r.pointer(r.FIRST + n) for n in range(3000))]

    inputs = put_objects(*(chain(number * 7 % 23) for number in range(60)))
    alone = link(inputs, jobs=1)
    assert len(alone.types) == 23 * 3001
    assert all(link(inputs, jobs=jobs).data == alone.data for jobs in (2, 5, 16))


def test_a_run_of_known_records_that_is_longer_than_a_chunk_of_the_log():
    count = (1 << 19) + 100
    records = [r.modifier(r.INT), *(r.pointer(r.FIRST + n) for n in range(count - 1))]
    result = typemerge.link(put_objects(records, [*records, r.arglist()]), "out.pdb", jobs=1)
    assert (result.tpi_records, result.inputs[1].new_bytes) == (count + 1, len(r.arglist()))


def test_exact_survives_an_eight_bit_hasher_and_counts_its_collisions():
    inputs = put_objects([r.modifier(r.INT, flags) for flags in range(1000)], [r.pointer(r.INT), r.pointer(r.FIRST)])
    expected = link(inputs, exact=True)
    pdb = link(inputs, hasher=one_byte, exact=True)
    assert pdb.data == expected.data
    assert (expected.result.collisions, pdb.result.collisions) == (0, 1002 - 256)
    assert "746 hash collisions" in pdb.result.warnings[0]


def test_a_digest_narrower_than_the_key_is_never_trusted():
    inputs = put_objects([r.modifier(r.INT, flags) for flags in range(1000)])
    assert len(link(inputs, hasher=one_byte).types) == 1000


def test_guid_follows_the_content():
    guids = [link(put_objects([r.pointer(to)])).guid for to in (r.INT, r.FLOAT, r.INT)]
    assert guids[0] == guids[2] != guids[1]


def test_result_counts_what_went_in_and_came_out():
    records = [r.pointer(r.INT), r.string_id("abc")]
    result = link(put_objects(records, [*records, r.pointer(r.FIRST)])).result
    assert (result.objects, result.input_records, result.input_bytes) == (2, 5, 60)
    assert (result.tpi_records, result.tpi_bytes, result.ipi_records, result.ipi_bytes) == (2, 24, 1, 12)
    assert [(merged.name, merged.new_bytes) for merged in result.inputs] == [("0.obj", 24), ("1.obj", 12)]


@pytest.mark.parametrize(
    ("hasher", "message"),
    [
        ("md7", "no hasher is called 'md7'; choose from auto, xxh64"),
        (lambda data: "text", "returned str"),
        (lambda data: data + b"x", "digests of one length"),
        (lambda data: 1 // (len(data) == 0), "ZeroDivisionError"),
    ],
)
def test_a_bad_hasher_is_named(hasher, message):
    with pytest.raises(typemerge.UsageError, match=message):
        link(SHAPES, hasher=hasher)
