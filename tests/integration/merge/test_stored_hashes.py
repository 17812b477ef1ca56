"""Links that read .debug$H."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import typemerge

from support import records as r
from support.graphs import TYPE, graphs, naive_merge, records_of
from support.hashes import hashed_object, naive_digests, pointers, sources
from support.objects import debug_h, types_object
from support.running import cli, link, put, put_objects
from support.tools import FIXTURES

GRAPH = pointers(r.INT, r.FLOAT, r.FIRST)
RECORDS = records_of(GRAPH)
STORES = st.none() | st.tuples(st.integers(0, 2), st.booleans()) | st.sampled_from(["xxh64", "blake3", "blake2b"])


def class_with_shape(last):
    return [
        ((lambda: r.vtshape(3, last), TYPE, []), []),
        ((lambda shape: r.structure("S", shape=shape), TYPE, [TYPE]), [r.FIRST]),
        *pointers(r.FIRST + 1, r.INT),
    ]


@settings(max_examples=100)
@given(
    st.lists(st.tuples(graphs(), STORES), min_size=1, max_size=5),
    st.sampled_from(["auto", "auto", "blake3", "sha1"]),
    st.integers(1, 3),
    st.booleans(),
)
def test_any_mix_of_stored_hashes_gives_the_naive_reference(tmp_path_factory, objects, hasher, jobs, cached):
    folder, inputs = tmp_path_factory.mktemp("mix"), []
    for number, (graph, store) in enumerate(objects * 2):
        store = objects[number % len(objects) - 1][1] if number >= len(objects) else store
        more = [debug_h(naive_digests(graph, *store), store[0])] if isinstance(store, tuple) else []
        inputs.append(put(folder / f"{number}.obj", types_object(records_of(graph), more=more)))
        if isinstance(store, str):
            assert typemerge.add_hashes(inputs[-1], sidecar=True, hasher=store).ok
    pdb = link(inputs, hasher=hasher, jobs=jobs, cache="cache" if cached else None)
    assert pdb.records == naive_merge([graph for graph, _ in objects])
    assert not any(".obj" in warning for warning in pdb.result.warnings)


@pytest.mark.parametrize("algorithm", [0, 1, 2])
def test_each_algorithm_is_used(algorithm):
    pdb = link(put("a.obj", hashed_object(RECORDS, naive_digests(GRAPH, algorithm), algorithm)), strict=True)
    assert (pdb.types, sources(pdb)) == (RECORDS, ["stored"])


@pytest.mark.parametrize("count", [0, 2, 4])
def test_too_few_or_too_many_digests(count):
    inputs = [put("a.obj", hashed_object(RECORDS, [bytes(8)] * count)), *put_objects([r.pointer(r.VOID)])]
    pdb = link(inputs)
    assert (pdb.types, sources(pdb)) == ([*RECORDS, r.pointer(r.VOID)], ["computed"] * 2)
    assert pdb.result.warnings == (f"a.obj: .debug$H has {count} digests for 3 records, so it is ignored",)


@pytest.mark.parametrize(
    ("section", "reason"),
    [
        (debug_h([bytes(8)] * 3, version=1), "unknown version 1"),
        (debug_h([bytes(8)] * 3, algorithm=3), "unknown algorithm 3"),
        ((".debug$H", bytes(32)), "not its magic number"),
        ((".debug$H", b"abc"), "cut short"),
    ],
)
def test_a_section_that_cannot_be_read_is_recomputed_and_said_so(section, reason):
    assert link(put("a.obj", types_object(RECORDS, more=[section]))).types == RECORDS
    assert reason in cli("link", "a.obj", "-o", "out.pdb", "-v").err.splitlines()[-1]


def test_all_zeros_and_all_ones_are_ordinary_digests():
    put("a.obj", hashed_object(RECORDS, [bytes(8), b"\xff" * 8, b"whatever"]))
    pdb = link(["a.obj", "a.obj"], strict=True)
    assert (pdb.types, sources(pdb)) == (RECORDS, ["stored"] * 2)


def test_two_records_with_one_digest():
    digests = naive_digests(GRAPH)
    put("a.obj", hashed_object(RECORDS, [digests[0], digests[0], digests[2]]))
    pdb = link("a.obj", exact=True)
    assert (pdb.types, pdb.result.collisions) == (RECORDS, 1)
    assert pdb.result.warnings[0].startswith("a.obj: 1 hash collision")
    checked = cli("hash", "--check", "a.obj")
    assert (checked.status, checked.out) == (1, "1 stale\n")
    assert checked.err == "typemerge: error: a.obj: .debug$H has 1 stale digest, of record 0x1001\n"


@pytest.mark.parametrize("hashed", ["a", "b", "ab", "bc"])
def test_clangs_hashes_on_some_objects(hashed):
    pdb = link([FIXTURES / ("ghash" if name in hashed else ".") / f"{name}.obj" for name in "abc"], strict=True)
    assert pdb.records == link([FIXTURES / f"{name}.obj" for name in "abc"]).records
    assert sources(pdb) == ["stored" if name in hashed else "computed" for name in "abc"]


@pytest.mark.parametrize("ends", [(0, 0x50), (0x50, 0), (0, 0x50, 0, 0x50)])
@pytest.mark.parametrize("exact", [False, True])
def test_one_class_from_clang_and_from_msvc(ends, exact):
    classes = [class_with_shape(last) for last in ends]
    digests = [naive_digests(graph, as_clang=True) for graph in classes]
    assert digests[0] == digests[1]
    inputs = [put(f"{n}.obj", hashed_object(records_of(graph), digests[n])) for n, graph in enumerate(classes)]
    pdb = link(inputs, exact=exact, strict=True)
    assert (pdb.records, pdb.result.collisions, set(sources(pdb))) == (naive_merge(classes), 0, {"stored"})


def test_an_explicit_hasher_uses_only_its_own_digests():
    inputs = [put(f"{n}.obj", hashed_object(RECORDS, naive_digests(GRAPH, n), n)) for n in range(3)]
    pdb = link(inputs, hasher="sha1")
    assert sources(pdb) == ["computed", "stored", "computed"]
    assert pdb.result.inputs[2].reason == ".debug$H holds blake3, and sha1 was asked for"


def test_stored_hashes_do_not_let_a_forward_reference_through():
    records = [r.pointer(r.FIRST + 1), r.pointer(r.INT)]
    pdb = link(put("a.obj", hashed_object(records, [b"11111111", b"22222222"])))
    assert (pdb.types, sources(pdb)) == ([r.pointer(r.INT), r.pointer(r.FIRST)], ["computed"])


def test_the_reports_count_each_source():
    inputs = [put("a.obj", hashed_object(RECORDS, naive_digests(GRAPH))), *put_objects(RECORDS, RECORDS, RECORDS)]
    typemerge.add_hashes("0.obj", sidecar=True)
    done = cli("link", *inputs, "-o", "out.pdb", "--summary", "-v", "--json", "out.json")
    assert "1 stored, 1 sidecar, 2 computed" in done.out
    assert done.err.count("hashes computed, as it has no stored hashes") == 2
    with open("out.json") as file:
        assert json.load(file)["hashes"] == {"stored": 1, "sidecar": 1, "computed": 2}
