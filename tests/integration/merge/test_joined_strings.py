"""Long strings come in parts: an LF_STRING_ID goes on from an LF_SUBSTR_LIST of other strings."""

import pytest

import typemerge

from support import records as r
from support.objects import types_object
from support.running import link, put, put_objects


def substrings(*items):
    return r.record(0x1604, r.words(len(items), *items))


START = [r.pointer(r.INT), r.string_id("head"), substrings(0x1001)]
DAMAGED = {
    "a string": r.string_id("tail", 0x1001),
    "a type": r.string_id("tail", 0x1000),
    "a built-in type": r.string_id("tail", r.INT),
    "itself": r.string_id("tail", 0x1003),
    "a list of a list": substrings(0x1001, 0x1002),
    "a list of nothing": substrings(0),
}


def precompiled(record):
    creator = types_object([*START, r.end_precomp(7)], ".debug$P")
    return [put("pch.obj", creator), put("0.obj", types_object([r.precomp(3, 7, "pch.obj"), record]))]


BUILDS = {"one object": lambda record: put_objects([*START, record]), "precompiled": precompiled}


@pytest.mark.parametrize("build", BUILDS)
def test_the_parts_are_renumbered(build):
    pdb = link(BUILDS[build](r.string_id("tail", 0x1002)), strict=True)
    assert pdb.items == [r.string_id("head"), substrings(0x1000), r.string_id("tail", 0x1001)]


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("name", DAMAGED)
def test_a_part_of_another_kind_is_an_error(name, build):
    with pytest.raises(typemerge.InputError, match=r"^0\.obj: \.debug\$T\+0x\w+: LF_\w+ .* which is no earlier LF_"):
        link(BUILDS[build](DAMAGED[name]))
