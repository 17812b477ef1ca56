"""`typemerge diff --addresses`, on the fixtures' PDB and on copies of it with one thing changed."""

import json
import struct
from pathlib import Path

import pytest

import typemerge

from support import records as r
from support import symbols as s
from support.debug_info import DebugInfo, name_at, subsections
from support.objects import types_object
from support.packs import symbols_pdb
from support.pdbs import Pdb, msf
from support.running import cli, link, put
from support.tools import FIXTURES


@pytest.fixture
def info():
    objects = [FIXTURES / name for name in ("a.obj", "b.obj", "c.obj")]
    image = put("app.exe", (FIXTURES / "app.exe").read_bytes())
    link(objects[::-1], "reversed.pdb", image=image, map=FIXTURES / "app.map", stamp=True)
    link(objects, "a.pdb", image=image, map=FIXTURES / "app.map")
    return DebugInfo("a.pdb")


def changed(part, at):
    """The differences after adding 1 to byte `at` of `part`, which the types alone do not show."""
    data = bytearray(Path("a.pdb").read_bytes())
    data[data.index(part) + at] += 1
    assert typemerge.diff("a.pdb", put("b.pdb", data)).equal
    return cli("diff", "--addresses", "a.pdb", "b.pdb")


def test_order_and_numbering_play_no_part(info):
    result = typemerge.diff("a.pdb", "reversed.pdb", addresses=True)
    assert (result.equal, result.compared, result.allowed_a, result.allowed_b) == (True, "addresses", 0, 0)
    assert result.count_a > sum(info.lines.values()) + len(info.publics)


@pytest.mark.parametrize(
    ("kind", "name", "at", "said"),
    [
        (0x1110, 39, 32, "S_GPROC32 length (%s): at 0001:"),
        (0x1110, 39, 16, ": another field differs"),
        (0x110E, 14, 8, "S_PUB32 length: at 0001:"),
    ],
)
def test_a_symbol_that_moved_or_grew(info, kind, name, at, said):
    records = [*info.records, *info.modules[2][1]]
    record = next(one for one in records if r.kind_of(one) == kind and name_at(one, name) == "length")
    status, out, _ = changed(record, at)
    assert status == 1 and said.replace("%s", info.modules[2][0]) in out and "1 record changed, 0 only in" in out


def test_a_line_with_another_number_or_address(info):
    table = next(data for kind, data in subsections(info.modules[2][2]) if kind == 0xF2)
    (line,) = struct.unpack_from("<H", table, 28)
    assert f"c.c:{line + 1}\n1 record changed" in changed(table, 28).out
    assert "0 records changed, 1 only in a.pdb, 1 only in b.pdb" in changed(table, 24).out
    first = json.loads(cli("diff", "--addresses", "a.pdb", "b.pdb", "--json", "-").out)["differences"][0]
    assert (first["change"], first["kind"], first["address_a"][:5], first["index_a"]) == (
        "only_a",
        "line",
        "0001:",
        None,
    )


def test_a_section_that_moved(info):
    assert "changed: section .text: at 0x1000 against 0x1001" in changed(info.debug_stream(5), 12).out


def thunk(name, offset):
    return s.symbol(0x1102, struct.pack("<IIIIHHB", 0, 0, 0, offset, 1, 6, 0) + r.text(name)) + s.end()


def compare(a, b):
    first, second = (put(name, symbols_pdb([], modules=[symbols])) for name, symbols in (("a.pdb", a), ("b.pdb", b)))
    result = typemerge.diff(first, second, addresses=True)
    return [(d.change, d.kind, d.name) for d in result.differences], result.allowed_a + result.allowed_b


F = s.proc("f", 0, s.S_GPROC32, section=1)
NOTE = s.symbol(0x1019, struct.pack("<IHH", 0, 1, 0))
CASES = {
    "a thunk is missing": ([thunk("t", 0)], [], [("only_a", "S_THUNK32", "t")], 0),
    "a thunk moved": ([thunk("t", 0)], [thunk("t", 8)], [("changed", "S_THUNK32", "t")], 0),
    "a local moved": (
        *([F, s.regrel("x", r.INT, at), s.end()] for at in (8, 16)), [("changed", "S_REGREL32", "x")], 0,
    ),
    "a constant changed": (*([s.constant("c", r.INT, n)] for n in (1, 2)), [("changed", "S_CONSTANT", "c")], 0),
    "discarded": ([s.proc("g", 0, s.S_GPROC32), s.local("x", r.INT), s.end(), s.data("v", r.INT)], [], [], 0),
    "undefined": ([s.data("v", r.INT, section=2)], [], [], 0),
    "a typedef alone": ([s.udt("t", r.INT)], [], [], 1),
    "an alias": ([s.public("a"), s.public("b")], [s.public("a")], [], 1),
    "a marker": ([s.public("__bss_end__")], [], [], 1),
    "a stub's name": ([s.public("__imp_load_f")], [], [], 1),
    "a public is missing": ([s.public("a"), s.public("b", 4)], [s.public("a")], [("only_a", "S_PUB32", "b")], 0),
    "erased by lld": ([F, NOTE, s.end()], [F, s.symbol(7, bytes(8)), s.end()], [], 1),
    "lost": ([F, NOTE, s.end()], [F, s.end()], [("only_a", "S_ANNOTATION", "")], 0),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_what_counts(name):
    a, b, *expected = CASES[name]
    assert list(compare(a, b)) == expected


def test_a_type_library_has_no_addresses(info):
    link(FIXTURES / "a.obj")
    status, _, err = cli("diff", "--addresses", "a.pdb", "out.pdb")
    assert status == 2 and "out.pdb: describes no image" in err
    assert typemerge.diff("out.pdb", "out.pdb", addresses=True).compared == "types"


def test_records_that_were_blanked_in_place_are_sound_and_no_difference():
    def pdb(name, dead_type, dead_item):
        types = [dead_type, dead_type, r.pointer(r.INT)]
        return put(name, symbols_pdb(types, [dead_item, dead_item], [[s.data("v", 0x1002, section=1)]]))

    before = pdb("a.pdb", r.structure("Old"), r.string_id("old name"))
    after = pdb("b.pdb", r.record(0x1201, bytes(24)), r.record(0x1604, bytes(16)))
    assert typemerge.diff(before, after, addresses=True, strict=True).equal
    link(put("0.obj", types_object([r.record(0x1201, bytes(24)), r.record(0x1604, bytes(16))])), strict=True)


def merged_code(name, shift, wrong=()):
    """Six functions, of which all but two are behind the debug record. `wrong` gives some another offset."""
    offsets = {f"f{n}": 64 * n + shift * (n > 1) for n in range(6)} | dict(wrong)
    symbols = [s.proc(f, 0, s.S_GPROC32, offset=at, section=1) + s.end() for f, at in offsets.items()]
    trampoline = s.symbol(0x112C, struct.pack("<HHIIHH", 1, 12, 400 + shift, 320 + shift, 1, 1))
    data = symbols_pdb([], modules=[[*symbols, trampoline]])
    header = r.words(20000404, 0, 1)
    data = data.replace(header + bytes(16), header + name.encode().ljust(16))  # The GUID.
    return put(name, data.replace(b".text".ljust(12, b"\0"), b".text\0\0\0" + r.words(512 + shift)))


@pytest.mark.parametrize(
    "wrong",
    [{}, {"f4": 0}, {"f0": 304}, {"f4": 368}, {"f3": 304, "f4": 240}],
    ids=["none", "an earlier one's", "a later one's", "its neighbour's", "swapped"],
)
def test_in_shifted_code_only_a_function_with_anothers_address_differs(wrong):
    result = typemerge.diff(merged_code("a.pdb", 0), merged_code("b.pdb", 48, wrong), addresses=True)
    assert {difference.name for difference in result.differences} == set(wrong)


@pytest.mark.parametrize(("age", "equal"), [(1, False), (2, True)])
def test_a_shift_is_allowed_unless_guid_and_age_show_one_image(age, equal):
    """When link.exe links over an old PDB, it keeps the GUID."""
    shifted = Pdb(merged_code("a.pdb", 48))
    streams = [bytearray(shifted.stream(number)) for number in range(len(shifted.sizes))]
    streams[1][8] = streams[3][8] = age
    assert typemerge.diff(merged_code("a.pdb", 0), put("b.pdb", msf(streams)), addresses=True).equal == equal
