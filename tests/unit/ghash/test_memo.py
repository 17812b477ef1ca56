"""A memo spares the hashing of records that come again, and never changes a digest."""

import hashlib
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from typemerge.codeview._types import TypeRecords
from typemerge.ghash._digests import hash_records
from typemerge.ghash._memo import DigestMemo

from support import records as r
from support.graphs import graphs, records_of
from support.running import link, put_objects


class Counting:
    def __init__(self):
        self.calls = 0

    def __call__(self, data):
        self.calls += 1
        return hashlib.sha1(data).digest()[:8]


def constant(data):
    return bytes(8)


def check(inputs, function="xxh64"):
    """Hash each list of records with one memo and with none, and return the digests."""
    memo, results = DigestMemo(), []
    for records in inputs:
        read = TypeRecords(b"".join(records))
        results.append(hash_records(read, function, 8, memo=memo))
        assert results[-1] == hash_records(read, function, 8)
    return results


def calls_for(inputs):
    """How many records of each input go through the hash function."""
    memo, counts = DigestMemo(), []
    for records in inputs:
        hash_records(TypeRecords(b"".join(records)), function := Counting(), 8, memo=memo)
        counts.append(function.calls)
    return counts


def chain(seed, length, first=0):
    return [r.modifier(r.INT, seed), *(r.pointer(r.FIRST + first + n) for n in range(length - 1))]


@given(graphs(), st.data(), st.sampled_from(["xxh64", constant]))
def test_inputs_that_differ_in_a_word_or_a_record(graph, data, function):
    original = [r.record(r.kind_of(record), record[4:]) for record in records_of(graph)]
    inputs = [original]
    for _ in range(6 if original else 0):
        records = list(original)
        at = data.draw(st.integers(0, len(records) - 1))
        word = 4 * data.draw(st.integers(1, len(records[at]) // 4 - 1))
        index = r.words(data.draw(st.sampled_from([r.INT, *range(r.FIRST, r.FIRST + len(records) + 1)])))
        changed = records[at][:word] + index + records[at][word + 4 :]
        records[at : at + 1] = data.draw(st.sampled_from([[changed], [changed], [], [records[at]] * 2]))
        inputs.append(records)
    check(inputs, function)


def test_a_run_is_recalled_under_other_indices():
    inputs = [chain(1, 1000), [r.arglist(), r.string_id("s"), *chain(1, 1000, first=2)]]
    check(inputs)
    assert calls_for(inputs) == [1000, 3]


def test_equal_bytes_that_name_other_records_are_hashed():
    anchor = r.arglist()
    first, second = check([[r.modifier(r.INT, flags), anchor, r.pointer(r.FIRST)] for flags in (1, 2)])
    assert first[16:] != second[16:]


@pytest.mark.parametrize("function", ["xxh64", constant])
@pytest.mark.parametrize("wrong", [0, 2, 3, 4], ids=["an id", "itself", "a later twin", "past the end"])
def test_an_irregular_input_is_not_made_regular(wrong, function):
    def records(target):
        return [r.string_id("s"), r.arglist(), r.pointer(r.FIRST + target), r.arglist()]

    assert [digests is None for digests in check([records(1), records(wrong)], function)] == [False, True]


def test_records_that_continue_different_bases():
    memo, own = DigestMemo(), b"".join([r.arglist(), r.pointer(r.FIRST), r.pointer(r.FIRST + 2)])
    counts = []
    for flags in (1, 1, 2):
        base = TypeRecords(r.modifier(r.INT, flags))
        records, borrowed = TypeRecords(own, base.entries), hash_records(base, Counting(), 8)
        expected = hash_records(records, Counting(), 8, borrowed)
        function = Counting()
        assert hash_records(records, function, 8, borrowed, memo=memo) == expected
        counts.append(function.calls)
    assert counts == [3, 1, 3]


@pytest.mark.parametrize(
    "filler",
    [
        lambda seed: chain(seed, 3000),
        lambda seed: [r.string_id(f"{seed} {n}".ljust(60_000)) for n in range(2)],
        lambda seed: [r.modifier(r.INT, seed), r.arglist(*[r.FIRST] * 16_382)],
        lambda seed: chain(seed, 20 * 3**seed),
    ],
    ids=["records", "bytes", "references", "growing inputs"],
)
def test_a_memo_that_overflows(filler):
    check(filler(seed) for seed in range(9) for _ in range(2))


def test_a_memo_rests_while_inputs_have_nothing_in_common():
    counts = calls_for([chain(seed, 50) for seed in range(16)] + [chain(0, 50)] * 10)
    assert counts[16:] == [50] * 8 + [1, 1]


def test_one_group_of_new_headers_does_not_put_a_memo_to_rest():
    group = [chain(seed, 50) for seed in range(8)] + [chain(0, 50)] * 8
    assert calls_for(group + [chain(seed, 50) for seed in range(8, 16)] + [chain(0, 50)])[8::16] == [1, 1]


def test_a_memo_grows_to_hold_more_than_a_few_inputs():
    inputs = [chain(seed, 4000) for seed in range(4)]  # Twice what the smallest memo holds.
    assert max(calls_for([inputs[0]] * 200 + inputs * 2)[-4:]) < 10


def test_many_threads_share_a_few_memos():
    function = Counting()
    link(put_objects(*[chain(1, 500)] * 100), hasher=lambda data: time.sleep(0) or function(data), jobs=32)
    assert function.calls < 5 * 500


def test_a_link_hashes_what_objects_share_once():
    function = Counting()
    assert len(link(put_objects(*[chain(1, 500)] * 10), hasher=function, jobs=1).types) == 500
    assert function.calls < 600
