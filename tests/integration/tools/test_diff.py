"""`typemerge diff`, on PDBs whose differences are known by construction."""

import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import typemerge

from support import records as r
from support import symbols as s
from support.graphs import TYPE, graphs, naive_merge
from support.packs import struct_object, symbols_pdb
from support.running import cli, link, put
from support.tools import FIXTURES, lld_pdb, sample_cases

FORWARD = 0x80


def diff(a, b, **options):
    return typemerge.diff(put("a.pdb", a), put("b.pdb", b), **options)


def brief(result):
    return [(d.change, d.kind, d.name, d.scope, d.within) for d in result.differences]


def program(member=r.INT, unused=0, local="p"):
    """void f(), with a local that points to an Outer, which holds an Inner."""
    first = r.FIRST + unused
    types = [
        *(r.modifier(r.FLOAT, flags) for flags in range(unused)),
        r.field_list(r.member("m", member)),
        r.structure("Inner", first),
        r.field_list(r.member("inner", first + 1)),
        r.structure("Outer", first + 2),
        r.pointer(first + 3),
        r.arglist(),
        r.procedure(r.VOID, first + 5),
    ]
    return symbols_pdb(types, modules=[[s.proc("f", first + 6, s.S_GPROC32), s.local(local, first + 4), s.end()]])


def test_numbering_and_unreferenced_types_play_no_part():
    result = diff(program(), program(unused=5))
    assert (result.equal, result.compared, result.count_a, result.count_b) == (True, "symbols", 2, 2)


def test_a_deep_change_is_traced_to_the_innermost_named_type():
    result = diff(program(), program(r.FLOAT, unused=2))
    assert result.differences == (("changed", "S_LOCAL", "p", "f", "0.obj", 0x1004, 0x1006, "Inner"),)


def test_a_renamed_symbol_is_missing_on_each_side():
    assert brief(diff(program(), program(local="q"))) == [
        ("only_a", "S_LOCAL", "p", "f", ""),
        ("only_b", "S_LOCAL", "q", "f", ""),
    ]


@given(graphs(), graphs(), graphs(), st.data())
def test_equal_exactly_when_a_merge_would_make_the_types_one(noise, one, other, data):
    def pdb_naming(before, graph):
        """A last record, unlike any other, points to one of the graph's types."""
        chosen = data.draw(st.sampled_from([r.INT, *(r.FIRST + n for n, g in enumerate(graph) if g[0][1] == TYPE)]))
        marked = [*graph, ((lambda of: r.modifier(of, 7), TYPE, [TYPE]), [chosen])]
        types, items = naive_merge([before, marked])
        return marked, symbols_pdb(types, items, global_symbols=[s.udt("t", r.FIRST + len(types) - 1)])

    (marked_a, a), (marked_b, b) = pdb_naming([], one), pdb_naming(noise, data.draw(st.sampled_from([one, other])))
    marks = [t for t in naive_merge([marked_a, marked_b])[0] if r.kind_of(t) == 0x1001 and t[8] == 7]
    assert diff(a, b).equal == (len(marks) == 1)


def opaque(*members, unique_name=None):
    """A global that points to a declared type, and a definition of that type for each of `members`."""
    types = [r.structure("S", properties=FORWARD, unique_name=unique_name), r.pointer(0x1000)]
    for member in members:
        types += [r.field_list(r.member("m", member)), r.structure("S", r.FIRST + len(types), unique_name=unique_name)]
    return symbols_pdb(types, global_symbols=[s.data("g", 0x1001)])


@pytest.mark.parametrize("unique_name", [None, ".?AUS@@"])
def test_declarations_are_followed_to_their_definitions(unique_name):
    result = diff(opaque(r.INT, unique_name=unique_name), opaque(r.FLOAT, unique_name=unique_name))
    assert (result.equal, result.changed, result.changed_definitions) == (False, 0, 1)
    assert brief(result) == [("changed", "LF_STRUCTURE", "S", "", "S")]


def test_a_further_definition_is_no_difference():
    assert diff(opaque(r.INT), opaque(r.FLOAT, r.INT)).equal
    result = diff(opaque(), opaque(r.INT))
    assert (result.equal, result.defined_only_a, result.defined_only_b) == (True, 0, 1)
    assert "note: only b.pdb defines 1 type" in cli("diff", "a.pdb", "b.pdb").out


def test_namesakes_in_a_procedure_keep_their_order_but_modules_need_not():
    def module(name, first, second):
        inner = [s.local("i", first), s.block(), s.local("i", second), s.end()]
        return [s.proc(name, 0, s.S_LPROC32), *inner, s.end()]

    f, g = module("f", r.INT, r.FLOAT), module("g", r.INT, r.INT)
    assert diff(symbols_pdb([], modules=[f, g]), symbols_pdb([], modules=[g, f])).equal
    assert diff(symbols_pdb([], modules=[f]), symbols_pdb([], modules=[module("f", r.FLOAT, r.INT)])).changed == 2
    result = diff(symbols_pdb([], modules=[f, f, g]), symbols_pdb([], modules=[f, g]))
    assert (result.changed, result.only_a, result.only_b) == (0, 3, 0)


def test_repeated_and_dead_globals_do_not_count():
    live = s.udt("t", r.INT)
    other = symbols_pdb([], global_symbols=[live, live], dead=[s.udt("old", r.FLOAT)])
    assert diff(symbols_pdb([], global_symbols=[live]), other).equal


def test_ids_in_inline_sites_lists_and_inlinee_lines():
    def pdb(returns):
        inner = [s.inline_site(0x1000), s.end(s.S_INLINESITE_END), s.callees(0, 0x1000)]
        return symbols_pdb(
            [r.arglist(), r.procedure(returns, 0x1000)],
            [r.func_id("g", 0x1001)],
            [[s.proc("f", 0, s.S_GPROC32), *inner, s.end()]],
            c13=s.inlinee_lines((0x1000, 0, 1)),
        )

    assert brief(diff(pdb(r.INT), pdb(r.FLOAT))) == [
        ("changed", "S_INLINESITE", "g", "f", "g"),
        ("changed", "S_CALLEES", "", "f", "g"),
        ("changed", "inlinee lines", "g", "", "g"),
    ]


def test_without_symbols_the_definitions_are_compared():
    link([put("1.obj", struct_object("A")), put("2.obj", struct_object("B"))], "a.pdb", types_only=True)
    link(["2.obj", "1.obj"], "b.pdb", types_only=True)
    link([put("3.obj", struct_object("A", r.FLOAT))], "c.pdb", types_only=True)
    assert typemerge.diff("a.pdb", "b.pdb").equal
    result = typemerge.diff("a.pdb", "c.pdb")
    assert result.compared == "types"
    assert brief(result) == [("changed", "LF_STRUCTURE", "A", "", "A"), ("only_a", "LF_STRUCTURE", "B", "", "")]


def test_type_libraries_with_equal_symbols_still_have_their_definitions_compared():
    link([FIXTURES / "a.obj", put("1.obj", struct_object("Unused"))], "a.pdb")
    link([FIXTURES / "a.obj", put("2.obj", struct_object("Unused", r.FLOAT))], "b.pdb")
    link(["1.obj", FIXTURES / "a.obj"], "c.pdb")
    link(["1.obj", FIXTURES / "a.obj"], "d.pdb", types_only=True)
    assert ("changed", "LF_STRUCTURE", "Unused", "", "Unused") in brief(typemerge.diff("a.pdb", "b.pdb"))
    assert typemerge.diff("a.pdb", "c.pdb").equal
    assert {(d.change, d.kind[:2]) for d in typemerge.diff("a.pdb", "d.pdb").differences} == {("only_a", "S_")}


def test_what_cannot_be_compared_is_reported():
    odd = symbols_pdb([], modules=[[s.symbol(0x11FF, r.words(0x1000)), s.udt("t", 0x2000)]])
    result = diff(odd, symbols_pdb([], modules=[[s.udt("t", r.INT)]]))
    assert result.changed == 1
    assert [warning.split(" ")[1:3] for warning in result.warnings] == [["1", "symbol"], ["1", "reference"]]


def test_the_command():
    put("a.pdb", program()), put("b.pdb", program(r.FLOAT)), put("c.pdb", program(local="\x1b[2J"))
    assert cli("diff", "a.pdb", "a.pdb") == (0, "no differences in 2 symbols\n", "")
    status, out, _ = cli("diff", "a.pdb", "b.pdb")
    assert (status, out.splitlines()[0]) == (
        1,
        "changed: S_LOCAL p in f (0.obj): 0x1004 against 0x1004, differing in Inner",
    )
    assert "only in c.pdb: S_LOCAL \\x1b[2J in f" in cli("diff", "a.pdb", "c.pdb").out
    assert "and 1 more" in cli("diff", "a.pdb", "c.pdb", "--limit", 1).out
    report = json.loads(cli("diff", "a.pdb", "b.pdb", "--json", "-").out)
    assert (report["version"], report["equal"], report["differences"][0]["within"]) == (1, False, "Inner")
    assert "refusing to overwrite" in cli("diff", "a.pdb", "b.pdb", "--json", "b.pdb").err
    status, _, err = cli("diff", "a.pdb", put("x.obj", struct_object("S")))
    assert status == 2 and err.startswith("typemerge: error: x.obj: ")


def test_damage_gives_a_result_or_one_line():
    good, chance = program(), random.Random(1)
    used = [at for at in range(len(good)) if any(good[at & ~7 :][:8])]
    failures = 0
    for _ in range(200):
        bad = bytearray(good)
        bad[chance.choice(used)] = chance.choice([0, 1, 0x10, 0xFF, chance.randrange(256)])
        try:
            diff(good, bad)
        except typemerge.InputError as error:
            assert str(error).startswith("b.pdb: ")
            failures += 1
    assert 0 < failures < 200


def test_llds_pdbs_in_either_order_and_with_an_object_missing():
    a, b, c = (FIXTURES / name for name in ("a.obj", "b.obj", "c.obj"))
    first = lld_pdb([a, b, c], output="first")
    second = lld_pdb([c, a, b], output="second")
    assert Path(first).read_bytes() != Path(second).read_bytes()
    assert typemerge.diff(first, second).equal
    result = typemerge.diff(first, lld_pdb([a, b], output="less"))
    assert result.only_a > 0 == result.only_b == result.changed


@pytest.mark.parametrize("folder", sample_cases())
def test_microsofts_own_pdbs_are_read_in_full(folder):
    for path in folder.rglob("*.pdb"):
        result = typemerge.diff(path, path, strict=True)
        assert result.equal and result.count_a > 0
