"""A compiler's type server keeps the definitions from before each edit. `odr` and `dump` go by those in use."""

import pytest

import typemerge

from support import records as r
from support import symbols as s
from support.full_pdb import serialized_map
from support.packs import symbols_object
from support.pdbs import Pdb, msf, server_pdb
from support.running import cli, put

GUID = bytes(range(16))
OUTER, INNER = (0x1002, 0x1006), (0x1004, 0x1008)  # Before the edit, and after.


def build(size, at):
    """An Outer, and then the Inner that it holds, in the order of cl.exe."""
    return [
        r.field_list(r.member(f"inner{size}", 0x1000)),
        r.structure("Outer", at, size, 1, unique_name=".?AUOuter@@"),
        r.field_list(r.member("x", {8: 0x13, 4: r.INT}[size])),
        r.structure("Inner", at + 2, size, 1, unique_name=".?AUInner@@"),
    ]


TYPES = [r.structure("Inner", properties=0x80, unique_name=".?AUInner@@"), *build(8, 0x1001), *build(4, 0x1005)]


def server(preferred=()):
    """`preferred` are the definitions that hash adjusters name, as after an edit that was undone."""
    pdb = Pdb(server_pdb(GUID, TYPES))
    streams = [pdb.stream(number) for number in range(5)]
    adjusters = serialized_map({slot: (slot, index) for slot, index in enumerate(preferred)}, 4)
    streams[2] = streams[2][:20] + b"\5\0" + streams[2][22:52] + r.words(len(adjusters)) + streams[2][56:]
    return put("vc.pdb", msf([*streams, adjusters]))


def user(name, *definitions):
    named = (s.udt("T", index) for index in definitions)
    return put(name, symbols_object([r.type_server(GUID, "vc.pdb")], s.compile3(), *named))


def sizes(inputs, **selection):
    return [(record.size, record.fields[0].size) for record in typemerge.dump(inputs, **selection)]


@pytest.mark.parametrize("with_object", [False, True])
@pytest.mark.parametrize(("preferred", "size"), [((), 4), ((OUTER[0], INNER[0]), 8)])
def test_only_the_definitions_in_use_count(preferred, size, with_object):
    inputs = server(preferred)
    inputs = user("a.obj") if with_object else inputs
    assert cli("odr", inputs)[:2] == (0, "0 conflicts among 4 definitions; 2 from before an edit\n")
    assert sizes(inputs, names="Outer") == [(size, size)]
    assert sizes(inputs, indices=OUTER) == [(8, 8), (4, 4)]


def test_an_object_that_was_not_rebuilt_is_a_conflict():
    server()
    result = typemerge.odr([user("stale.obj", OUTER[0]), user("fresh.obj", OUTER[1])])
    assert [[side.objects for side in found.sides] for found in result.conflicts] == [[("stale.obj",), ("fresh.obj",)]]
    assert result.old_definitions == 1


@pytest.mark.parametrize("pdb", ["packed/types.pdb", "linked.pdb"])
def test_what_we_write_has_seen_no_edit(pdb):
    objects = [put(f"{size}.obj", symbols_object([TYPES[0], *build(size, 0x1001)], s.compile3())) for size in (4, 8)]
    typemerge.pack(objects, "packed", pdb="types.pdb")
    typemerge.link(objects, "linked.pdb")
    result = typemerge.odr(pdb)
    assert ([conflict.name for conflict in result.conflicts], result.old_definitions) == (["Inner", "Outer"], 0)


def test_a_size_that_would_overrun_its_class_is_unknown():
    records = [TYPES[0], *build(4, 0x1001)[:2], *build(8, 0x1001)[2:]]
    assert sizes(put("a.obj", symbols_object(records)), names="Outer") == [(4, None)]
