"""/Yc and /Yu objects, and the order in which dependencies are merged."""

import re
from itertools import permutations

import pytest

import typemerge

from support import records as r
from support.objects import archive, debug_h, types_object
from support.pdbs import Pdb, server_pdb
from support.running import link, put, put_objects
from support.tools import lld_pdb

P = r.pointer


def object_name(signature):
    symbol = r.record(0x1101, r.words(signature) + b"x.obj\0\0\0")
    return [(".debug$S", r.words(4, 0xF1, len(symbol)) + symbol)]


def creator(signature=7, shared=r.INT):
    """S_OBJNAME holds 0 for the signature, as some compilers leave it."""
    return types_object([P(shared), r.end_precomp(signature)], ".debug$P", object_name(0))


def user(signature=7, path="c:\\b\\stdafx.obj", count=1):
    return types_object([r.precomp(count, signature, path), r.modifier(0x1000)], more=object_name(signature))


@pytest.mark.parametrize("in_library", [False, True])
@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_the_end_mark_takes_an_index_and_the_reference_none(order, in_library):
    private = [r.modifier(0x1000), P(0x1003)]
    own = [r.arglist(0x1000), r.procedure(r.VOID, 0x1002), r.func_id("f", 0x1003, 0x1001)]
    files = [
        ("StdAfx.obj", types_object([P(r.INT), r.string_id("ns"), r.end_precomp(7), *private], ".debug$P")),
        ("user.obj", types_object([r.precomp(2, 7, "c:\\b\\stdafx.obj"), *own])),
        ("plain.obj", types_object([P(r.INT), r.arglist(0x1000)])),
    ]
    files = [files[number] for number in order]
    pdb = link(put("x.lib", archive(files)) if in_library else [put(*file) for file in files], strict=True)
    assert pdb.types == [P(r.INT), r.modifier(0x1000), P(0x1001), r.arglist(0x1000), r.procedure(r.VOID, 0x1003)]
    assert pdb.items == [r.string_id("ns"), r.func_id("f", 0x1004, 0x1000)]


@pytest.mark.parametrize("folders", ["AB", "BA"])
@pytest.mark.parametrize(
    ("signatures", "recorded", "name"),
    [
        ((1, 2), "c:\\a\\stdafx.obj", "A/user.obj"),
        ((2, 2), "c:\\b\\stdafx.obj", "A/user.obj"),
        ((2, 2), "c:\\elsewhere\\stdafx.obj", "B/user.obj"),
        ((0, 0), "c:\\b\\stdafx.obj", "user.obj"),
    ],
    ids=["signature", "then path", "then place", "no signature"],
)
def test_creators_of_one_name(folders, signatures, recorded, name):
    put("A/stdafx.obj", creator(signatures[0], r.INT))
    put("B/stdafx.obj", creator(signatures[1], r.FLOAT))
    inputs = [put(name, user(signatures[1], recorded)), *(f"{folder}/stdafx.obj" for folder in folders)]
    types = link(inputs, strict=True).types
    assert types[-1] == r.modifier(0x1000 + types.index(P(r.FLOAT)))


def test_a_renamed_creator_is_known_by_its_signature_unless_that_is_0():
    assert len(link([put("a.obj", user()), put("b.obj", creator())], strict=True).types) == 2
    assert len(link([put("a.obj", user(0)), put("b.obj", creator(0))]).types) == 1


@pytest.mark.parametrize(
    ("users", "cause"),
    [
        ([user(8), user(9)], "in StdAfx.obj are stale"),
        ([user(count=2), user(count=0xFFFFFFFF)], "in StdAfx.obj are stale"),
        ([user(8, "c:\\other.obj"), user(8, "C:\\Other.obj")], "no input holds"),
    ],
    ids=["signature", "count", "missing"],
)
def test_one_warning_for_a_creator_that_cannot_be_used(users, cause):
    pdb = link([put("StdAfx.obj", creator()), *(put(f"{n}.obj", data) for n, data in enumerate(users))])
    assert pdb.types == [P(r.INT)]
    assert re.fullmatch(f".*{cause}.* 2 objects .*", *pdb.result.warnings)


def test_both_sides_may_be_irregular_and_stored_hashes_are_not_believed():
    shared = [P(0x1001), r.modifier(r.INT, padded=False), r.end_precomp(7)]
    own = [r.precomp(2, 7, "c.obj"), P(0x1003), P(0x1000)]
    put("c.obj", types_object(shared, ".debug$P", [debug_h([bytes(8)] * 3)]))
    put("u.obj", types_object(own, more=[debug_h([bytes(8)] * 2)]))
    assert link(["u.obj", "c.obj"], strict=True).types == [r.modifier(r.INT), P(0x1000), P(0x1001), P(0x1002)]


def test_a_user_cannot_reach_the_creators_private_records():
    put("c.obj", types_object([P(r.INT), r.end_precomp(7), P(r.FLOAT)], ".debug$P"))
    with pytest.raises(typemerge.InputError, match=r"0\.obj: \.debug\$T\+0x1c: index 0x1002 is past"):
        link(["c.obj", *put_objects([r.precomp(1, 7, "c.obj"), P(0x1002)])])


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (r.record(0x1509, r.words(0x1000)), "LF_PRECOMP is cut short"),
        (r.record(0x1509, r.words(0x2000, 1, 7) + b"x\0"), "the precompiled types start at index 0x2000"),
        (r.record(0x0014, b""), "LF_ENDPRECOMP is cut short"),
    ],
)
def test_broken_marks(record, cause):
    with pytest.raises(typemerge.InputError, match=rf"a\.obj: \.debug\$P\+0x4: {cause}"):
        link(put("a.obj", types_object([record], ".debug$P")))


@pytest.mark.parametrize(
    "inputs",
    [
        "plain.obj zi0.obj yu0.obj yc0.obj zi1.obj yc1.obj",
        "zi2.obj all.lib yu0.obj plain.obj yc0.obj zi0.obj",
        "yc0.obj zi0.obj zi1.obj s1.pdb s2.pdb plain.obj",
    ],
)
def test_the_order_is_llds(inputs):
    files = {"plain.obj": types_object([P(r.VOID)], more=object_name(0))}
    for n in range(3):
        guid = bytes(range(n, n + 16))
        files[f"s{n}.pdb"] = server_pdb(guid, [P(0x10 + n)], [r.string_id(f"s{n}")])
        files[f"zi{n}.obj"] = types_object([r.type_server(guid, f"s{n}.pdb")], more=object_name(0))
        files[f"yc{n}.obj"] = creator(n + 1, 0x20 + n)
        files[f"yu{n}.obj"] = user(n + 1, f"yc{n}.obj")
    files["all.lib"] = archive([(name, files[name]) for name in ("yu1.obj", "zi1.obj", "yc1.obj")], "gnu")
    for file in files.items():
        put(*file)
    assert link(inputs.split(), strict=True).records == Pdb(lld_pdb(inputs.split())).records
