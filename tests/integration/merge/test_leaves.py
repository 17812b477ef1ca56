"""Every kind of type record, and records that are out of order, unknown or broken."""

import re

import pytest

import typemerge

from support import records as r
from support.leaves import ID_LEAVES, MEMBERS, NUMERICS, TYPE_LEAVES, spell
from support.objects import coff, types_object
from support.running import link, put, put_objects

P = r.pointer
INT_POINTER = P(r.INT)
LEAVES = TYPE_LEAVES | ID_LEAVES


def assert_remapped(build, stream="types"):
    """`build(type, id)` makes a record. An earlier object moves both indices, by different amounts."""
    earlier = [P(r.FLOAT), P(r.VOID), *map(r.string_id, "abcde")]
    pdb = link(put_objects(earlier, [INT_POINTER, r.string_id("x"), build(0x1000, 0x1001)]), strict=True)
    assert getattr(pdb, stream)[-1] == build(0x1002, 0x1005)


@pytest.mark.parametrize("name", LEAVES)
def test_leaf(name):
    kind, layout = LEAVES[name]
    assert_remapped(lambda *indices: r.record(kind, spell(layout, *indices)), "items" if name in ID_LEAVES else "types")


@pytest.mark.parametrize("name", MEMBERS)
def test_member_and_the_one_after_it(name):
    assert_remapped(lambda of, _: r.field_list(r.pad(spell(MEMBERS[name], of)), r.member("last", of)))


@pytest.mark.parametrize("number", NUMERICS, ids=lambda number: number[1::-1].hex())
def test_numeric_in_every_member(number):
    def build(of, _):
        return r.field_list(*(r.pad(spell(layout, of, number=number)) for layout in MEMBERS.values()))

    assert_remapped(build)


def test_members_need_no_padding_between_them():
    assert_remapped(lambda of, _: r.field_list(*(spell(layout, of) for layout in MEMBERS.values())))


def test_field_lists_that_are_empty_far_or_chained():
    assert_remapped(lambda of, _: r.field_list())
    assert_remapped(lambda of, _: r.field_list(r.member("far", of, 70_000), r.member("last", of)))

    def chain(first):
        parts = [[r.enumerator(f"name{n}", n) for n in range(at, at + 2500)] for at in range(0, 10_000, 2500)]
        for number, part in enumerate(parts[1:]):
            part.append(spell(MEMBERS["INDEX"], first + number))
        return [*(r.field_list(*part) for part in parts), r.enum("Long", first + 3, 10_000)]

    assert link(put_objects([INT_POINTER], chain(0x1000))).types == [INT_POINTER, *chain(0x1001)]


def test_the_longest_record():
    assert_remapped(lambda of, _: r.arglist(*[of] * 16_382))


def test_names_keep_their_bytes():
    names = [r.string_id("é漢"), r.string_id(b"\xe9\xff")]
    assert link(put_objects(names)).items == names


def test_repeats_within_one_object():
    records = [INT_POINTER, INT_POINTER, P(0x1000), P(0x1001), r.string_id("x"), r.string_id("x")]
    assert link(put_objects(records)).records == ([INT_POINTER, P(0x1000)], [r.string_id("x")])


def test_an_unpadded_record_and_its_twin_are_one():
    pdb = link(put_objects([r.modifier(r.INT, padded=False), P(0x1000)], [r.modifier(r.INT), P(0x1000)]), strict=True)
    assert pdb.types == [r.modifier(r.INT), P(0x1000)]


def test_different_structures_of_one_name_are_both_kept():
    objects = [[r.field_list(r.member("x", of)), r.structure("S", 0x1000, 4, 1)] for of in (r.INT, r.FLOAT)]
    assert link(put_objects(*objects)).types == [*objects[0], objects[1][0], r.structure("S", 0x1002, 4, 1)]


def test_forward_references_merge_with_backward_ones():
    backward = [r.arglist(), r.procedure(r.VOID, 0x1000)]
    assert link(put_objects([r.procedure(r.VOID, 0x1001), r.arglist()], backward), strict=True).types == backward


def test_a_long_chain_of_forward_references():
    count = 100_000
    pdb = link(put_objects([*map(P, range(0x1001, 0x1001 + count)), INT_POINTER]), strict=True)
    assert pdb.types == [INT_POINTER, *map(P, range(0x1000, 0x1000 + count))]


UNKNOWN_MEMBER = b"\x77\x14\0\0" + r.words(0x1000)


@pytest.mark.parametrize(
    ("records", "kept", "warning"),
    [
        ([P(0x1001), P(0x1000)], [P(7), P(0x1001)], "0x10: .* cycle"),
        ([P(0x1000), P(0x1001)], [P(7)], "0x4: .* cycle"),
        ([r.record(0x1777, r.words(0x1000))] * 2 + [P(0x1001)], [P(7)], "0x4: kind 0x1777 is unknown"),
        ([r.field_list(UNKNOWN_MEMBER, r.member("a", 0x1000)), P(0x1000)], [P(7)], "0x4: kind 0x1477 is unknown"),
        ([r.string_id("x"), P(0x1000)], [P(7)], "0x10: an index names an id"),
        ([P(r.FLOAT), r.type_server(bytes(16), "x.pdb")], [P(r.FLOAT)], "0x10: kind 0x1515"),
    ],
    ids=["cycle", "itself", "unknown leaf", "unknown member", "wrong stream", "late reference"],
)
def test_what_cannot_be_kept_gets_one_warning_and_no_stale_index(records, kept, warning):
    pdb = link(put_objects([INT_POINTER], records))
    assert pdb.types == [INT_POINTER, *kept]
    (only,) = pdb.result.warnings
    assert re.match(rf"1\.obj: \.debug\$T\+{warning}", only)


BROKEN = {
    "index past the end": (P(0x1002), "index 0x1002 is past the last record"),
    "index with the top bit": (P(0x80001000), "index 0x80001000 is past"),
    "cut short": (INT_POINTER[:-1], "needs 12 bytes and 11 are left"),
    "half a length": (b"\x0a", "cut short"),
    "length 0": (bytes(4), "length 0 is below 2"),
    "length 1": (b"\1\0\2", "length 1 is below 2"),
    "no room for an index": (r.record(0x1009, r.words(r.INT)), "kind 0x1009 do not fit"),
    "arguments": (r.record(0x1201, r.words(2, r.INT)), "kind 0x1201 do not fit"),
    "count that wraps": (r.record(0x1201, r.words(0x40000001, r.INT)), "kind 0x1201 do not fit"),
    "rank that wraps": (r.record(0x120A, r.words(0x80000000, r.INT)), "kind 0x120a do not fit"),
    "build arguments": (r.record(0x1603, b"\xff\xff" + r.words(0)), "kind 0x1603 do not fit"),
    "vtable slots": (r.record(0x000A, b"\x09\0\x55\x55"), "kind 0x000a do not fit"),
    "method without its slot": (r.record(0x1206, r.words(0x13, r.INT)), "kind 0x1206 do not fit"),
    "name without an end": (r.field_list(b"\x02\x15\3\0\0\0ab"), "kind 0x1203 do not fit"),
    "unknown numeric": (r.field_list(r.enumerator("e", b"\x12\x80")), "kind 0x1203 do not fit"),
    "too long to pad": (r.record(0x1605, bytes(65_533), padded=False), "too long to be padded"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_record_is_an_error_with_its_place(name):
    with pytest.raises(typemerge.InputError, match=rf"^0\.obj: \.debug\$T\+0x10: .*{BROKEN[name][1]}"):
        link(put_objects([INT_POINTER, BROKEN[name][0]]))


# The kinds that compilers write. A debugger stops reading a stream at one of these that is cut anywhere.
USUAL = "MODIFIER POINTER PROCEDURE MFUNCTION ARGLIST BITFIELD VTSHAPE ARRAY CLASS STRUCTURE UNION ENUM VFTABLE"


@pytest.mark.parametrize("name", [*USUAL.split(), *ID_LEAVES])
def test_a_usual_leaf_cut_at_any_length_is_an_error(name):
    kind, layout = LEAVES[name]
    payload = spell(layout, r.INT, number=r.numeric(70_000))
    for size in range(len(payload)):
        with pytest.raises(typemerge.InputError, match="do not fit its length"):
            link(put_objects([r.record(kind, payload[:size], padded=False)]))


@pytest.mark.parametrize(("second", "kept"), [(".debug$T", INT_POINTER), (".debug$P", P(r.FLOAT))])
def test_a_second_type_section_is_not_dropped_in_silence(second, kept):
    pdb = link(put("a.obj", types_object([INT_POINTER], more=[(second, r.words(4) + P(r.FLOAT))])))
    assert pdb.types == [kept]
    assert "a.obj: has 2 type sections" in pdb.result.warnings[0]


def test_types_after_an_empty_section_or_in_a_comdat():
    types = r.words(4) + INT_POINTER
    for sections in ([(".debug$T", r.words(4)), (".debug$T", types)], [(".debug$T", types, 0x42301040)]):
        assert link(put("a.obj", coff(sections)), strict=True).types == [INT_POINTER]


def test_an_old_signature_is_passed_over_and_a_strange_one_refused():
    pdb = link([put("old.obj", coff([(".debug$T", r.words(2) + P(r.FLOAT))])), *put_objects([INT_POINTER])])
    assert pdb.types == [INT_POINTER]
    assert re.fullmatch(r"old\.obj: .* Visual C\+\+ 6 .*", *pdb.result.warnings)
    for start, cause in ((r.words(9), "the signature is 0x9"), (b"\4\0", "the signature is cut short")):
        with pytest.raises(typemerge.InputError, match=rf"a\.obj: \.debug\$T\+0x0: {cause}"):
            link(put("a.obj", coff([(".debug$T", start)])))
