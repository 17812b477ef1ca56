"""`typemerge pack`: what it writes, what it leaves alone, and how it fails."""

import json
import os
import random
import shutil
import sys
from pathlib import Path

import pytest

import typemerge

from support import records as r
from support import symbols as s
from support.objects import archive, coff, debug_h, import_member, sections_of, types_object
from support.packs import files_in, struct_object, symbols_object
from support.pdbs import Pdb, server_pdb
from support.running import cli, link, put
from support.tools import FIXTURES, need, run

GUID = bytes(range(16))
UNKNOWN_SYMBOL = s.symbol(0x11FF, r.words(0x1000))
FIXTURE_OBJECTS = [FIXTURES / "ghash" / name for name in ("a.obj", "b.obj", "c.obj")]


def sections(path):
    return sections_of(Path(path).read_bytes())


def reference(result, path=None):
    return ".debug$T", r.words(4) + r.type_server(Pdb(result.pdb).guid, path or Path(result.pdb).name)


def creator(*symbols):
    records = [r.pointer(r.INT), r.end_precomp(7), r.modifier(0x1000)]
    return symbols_object(records, s.objname("pch.obj", 7), s.udt("own", 0x1002), *symbols, section=".debug$P")


def user(*symbols):
    return symbols_object([r.precomp(1, 7, "pch.obj"), r.pointer(0x1000)], s.udt("u", 0x1001), *symbols)


def served(folder, to, *symbols, guid=GUID):
    put(f"{folder}/vc140.pdb", server_pdb(guid, [r.pointer(to)], [r.string_id("x")]))
    own = [s.udt("t", 0x1000), s.build_info(0x1000), *symbols]
    return put(f"{folder}/{folder}.obj", symbols_object([r.type_server(guid, "C:\\b\\vc140.pdb")], *own))


@pytest.mark.parametrize("bigobj", [False, True])
def test_every_index_in_every_section_is_renumbered_and_nothing_else(bigobj):
    def debug_sections(pointer, procedure, function, string):
        inner = [s.local("odd", pointer), s.regrel("b", r.INT), s.inline_site(function), s.callees(0, function)]
        first = s.debug_s(
            s.symbols(s.build_info(string), s.proc("old", procedure, s.S_GPROC32), s.end()),
            s.inlinee_lines((function, 0, 0x1000), (function, 0, 1), extra_files=[0x1000]),
            s.subsection(0x800000F1, s.udt("ignored", 0x1000)),
        )
        comdat = (*s.debug_s(s.symbols(s.function("f", function, *inner)), s.lines((0x1000, 5))), 0x42301040)
        return [first, (".text", r.words(0x1000, 0x1001), 0x60500020), comdat]

    records = [r.string_id("s"), r.pointer(r.FLOAT), r.arglist(), r.procedure(0x1001, 0x1002), r.func_id("f", 0x1003)]
    put("b.obj", types_object(records, more=debug_sections(0x1001, 0x1003, 0x1004, 0x1000), bigobj=bigobj))
    result = typemerge.pack([put("a.obj", struct_object("S")), "b.obj"], "out", strict=True)
    expected = [section[:2] for section in debug_sections(0x1003, 0x1005, 0x1001, 0x1000)]
    assert sections("out/b.obj") == [reference(result), *expected]


def test_stored_hashes_go_and_code_stays():
    result = typemerge.pack(FIXTURE_OBJECTS, "out")
    for original, copy in zip(FIXTURE_OBJECTS, result.outputs, strict=True):
        before, after = ([part for part in sections(path) if part[0] != ".debug$S"] for path in (original, copy))
        assert ".debug$H" in dict(before)
        assert after == [reference(result) if p[0] == ".debug$T" else p for p in before if p[0] != ".debug$H"]
    assert result.bytes_before == sum(path.stat().st_size for path in FIXTURE_OBJECTS)
    assert result.bytes_after == sum(len(data) for name, data in files_in("out").items() if name != "objs.rsp")


def test_the_filler_adds_no_type_and_does_not_accumulate():
    first = typemerge.pack(FIXTURE_OBJECTS, "first")
    second = typemerge.pack("@first/objs.rsp", "second")
    merged = link(FIXTURE_OBJECTS)
    assert link("@first/objs.rsp").records == link("@second/objs.rsp").records == merged.records
    assert Pdb(first.pdb).records == Pdb(second.pdb).records
    filler = Pdb(first.pdb).types[len(merged.types) :]
    assert len(filler) == first.filler_records > (len(merged.types) + len(merged.items)) // 10
    assert set(filler) == {min(merged.types, key=len)}


def test_the_same_bytes_from_any_folder_with_any_number_of_threads(monkeypatch):
    for place, jobs in (("here", 1), ("some/where else", 4)):
        shutil.copytree(FIXTURES / "ghash", place)
        put(f"{place}/u.lib", archive([("pch.obj", creator()), ("user.obj", user())]))
        with monkeypatch.context() as patch:
            patch.chdir(place)
            names = ["a.obj", "b.obj", "u.lib", served("zi", r.FLOAT), served("odd", r.VOID, UNKNOWN_SYMBOL)]
            typemerge.pack(map(os.path.abspath, names), "out", jobs=jobs)
    assert files_in("here/out") == files_in("some/where else/out")


def test_namesakes_get_numbers_and_the_list_keeps_the_order():
    names = ["x/u.obj", "y/U.obj", "z/u.obj", "u-2.obj", "x/u.obj", "objs.rsp", "my é.obj"]
    result = typemerge.pack([put(name, struct_object(name)) for name in names], "out")
    expected = ["u.obj", "U-3.obj", "u-4.obj", "u-2.obj", "objs-2.rsp", "my é.obj"]
    assert [Path(path).name for path in result.outputs] == expected
    listed = Path("out/objs.rsp").read_text("utf-8-sig").splitlines()
    assert listed == [*(f"out/{name}" for name in expected[:-1]), '"out/my é.obj"']
    assert b"z/u.obj_pointer" in Path("out/u-4.obj").read_bytes()
    assert link("@out/objs.rsp", strict=True).result.objects == 6


def test_names_for_the_server():
    put("a.obj", struct_object("S"))
    result = typemerge.pack("a.obj", "out")
    name = f"types-{result.guid.replace('-', '')[:16].lower()}.pdb"
    assert sorted(files_in("out")) == ["a.obj", "objs.rsp", name]
    result = typemerge.pack("a.obj", "out", pdb_alt_path="S:\\1\\%_PDB%")
    assert sections("out/a.obj")[0] == reference(result, f"S:\\1\\{name}")
    result = typemerge.pack("a.obj", "out", pdb="mine.pdb")
    assert sections("out/a.obj")[0] == reference(result, "mine.pdb")
    for bad in ("", "..", "sub/x.pdb", "OBJS.RSP", "a\0b", "x" * 70_000):
        with pytest.raises(typemerge.UsageError):
            typemerge.pack("a.obj", "out", pdb=bad)


def test_many_servers_become_one():
    result = typemerge.pack([served("x", r.INT), served("y", r.FLOAT, guid=GUID[::-1])], "out", depfile="out.d")
    assert Pdb(result.pdb).records == ([r.pointer(r.INT), r.pointer(r.FLOAT)], [r.string_id("x")])
    assert sections("out/y.obj") == [reference(result), s.debug_s(s.symbols(s.udt("t", 0x1001), s.build_info(0x1000)))]
    rule = Path("out.d").read_text().replace("\\\n", "").split()
    assert rule == ["out/objs.rsp:", "x/x.obj", "y/y.obj", "x/vc140.pdb", "y/vc140.pdb"]


def test_precompiled_types_are_packed_with_their_users():
    result = typemerge.pack([put("user.obj", user(s.udt("shared", 0x1000))), put("pch.obj", creator())], "out")
    assert sections("out/user.obj")[1] == s.debug_s(s.symbols(s.udt("u", 0x1002), s.udt("shared", 0x1000)))
    assert sections("out/pch.obj") == [
        reference(result),
        s.debug_s(s.symbols(s.objname("pch.obj", 7), s.udt("own", 0x1001))),
    ]


def test_a_user_that_stays_as_it_is_keeps_its_yc_object():
    inputs = [put("pch.obj", creator()), put("good.obj", user()), put("odd.obj", user(UNKNOWN_SYMBOL))]
    result = typemerge.pack(inputs, "out")
    assert result.warnings[0] == "pch.obj: odd.obj still needs its precompiled types; copied as it is"
    assert (Path("out/pch.obj").read_bytes(), Path("out/odd.obj").read_bytes()) == (creator(), user(UNKNOWN_SYMBOL))
    assert sections("out/good.obj")[0] == reference(result)
    assert sorted(link("@out/objs.rsp", strict=True).types) == sorted(link(inputs).types)


def test_users_are_packed_though_their_yc_object_is_not():
    result = typemerge.pack([put("pch.obj", creator(UNKNOWN_SYMBOL)), put("user.obj", user())], "out")
    assert [name for name, _ in result.unpacked_objects] == ["pch.obj"]
    assert sections("out/user.obj")[0] == reference(result)


def test_a_yc_object_with_no_user_here_is_kept_for_those_elsewhere():
    typemerge.pack(put("pch.obj", creator()), "out", strict=True)
    assert Path("out/pch.obj").read_bytes() == creator()


POINTER = [r.pointer(r.FLOAT)]
UNSAFE = {
    "symbol kind 0x11ff is unknown": symbols_object(POINTER, s.udt("t", 0x1000), UNKNOWN_SYMBOL),
    "index 0x1001 is past the last record": symbols_object(POINTER, s.udt("t", 0x1001)),
    "names a record of the wrong kind": symbols_object(POINTER, s.build_info(0x1000)),
    "subsection of kind 0xf8": types_object(POINTER, more=[s.debug_s(s.subsection(0xF8, r.words(0x1000, 1)))]),
    "signature 0x2": types_object(POINTER, more=[s.debug_s(signature=2), debug_h([bytes(8)])]),
    "inlinee lines of signature": types_object(POINTER, more=[s.debug_s(s.subsection(0xF6, r.words(2, 0x1000)))]),
    "records of an unknown kind": types_object([r.record(0x15FF, r.words(r.INT)), r.pointer(0x1000)]),
    "more than one type section": types_object(POINTER, more=[(".debug$T", r.words(4))]),
    "type server not found": symbols_object([r.type_server(GUID, "gone.pdb")], s.udt("t", 0x1000)),
    "no input holds these precompiled types": user(),
}


@pytest.mark.parametrize("cause", UNSAFE)
def test_what_cannot_be_rewritten_safely_is_copied(cause):
    inputs = [put("a.obj", struct_object("S")), put("odd.obj", UNSAFE[cause])]
    with pytest.raises(typemerge.InputError, match="--strict"):
        typemerge.pack(inputs, "out", strict=True)
    assert not Path("out").exists()
    result = typemerge.pack(inputs, "out")
    assert Path("out/odd.obj").read_bytes() == UNSAFE[cause]
    assert cause in result.warnings[-1] and "odd.obj" in result.warnings[-1]
    assert (result.packed_objects, [name for name, _ in result.unpacked_objects]) == (1, ["odd.obj"])


def test_a_zi_object_that_cannot_be_renumbered_brings_its_server():
    inputs = [served("x", r.INT, UNKNOWN_SYMBOL), served("y", r.FLOAT, UNKNOWN_SYMBOL, guid=GUID[::-1])]
    typemerge.pack(inputs, "out")
    for name in "xy":
        types, symbols = sections(f"out/{name}.obj")
        assert symbols == sections(f"{name}/{name}.obj")[1]
        server = types[1][28:].split(b"\0")[0].decode()
        assert Path("out", server).read_bytes() == Path(name, "vc140.pdb").read_bytes()
        shutil.rmtree(name)
    assert link("@out/objs.rsp", strict=True).types == [r.pointer(r.INT), r.pointer(r.FLOAT)]


@pytest.mark.parametrize("style", ["microsoft", "gnu", "bsd", "thin"])
def test_archives_hold_what_loose_objects_would_become(style):
    bitcode = b"BC\xc0\xde odd"
    members = [("a.obj", struct_object("A")), ("x.dll", import_member()), ("lto.obj", bitcode)]
    members += [("a_very_long_member_name.obj", struct_object("B")), ("bare.obj", coff([(".text", b"\xc3", 0x20)]))]
    loose = [put(name, data) for name, data in members]
    typemerge.pack([name for name in loose if name != "lto.obj"], "loose")
    result = typemerge.pack([put("u.lib", archive(members, style)), put("empty.lib", b"!<arch>\n")], "out")
    assert [warning.split(": ")[0] for warning in result.warnings] == ["u.lib(lto.obj)"]
    packed = Path("out/u.lib").read_bytes()
    places = [packed.index(files_in("loose").get(name, bitcode)) for name in loose]
    assert packed.startswith(b"!<arch>\n") and places == sorted(places)
    assert Path("out/empty.lib").read_bytes() == b"!<arch>\n"


def test_a_thin_archives_missing_member_is_an_error():
    with pytest.raises(typemerge.InputError, match=r"u\.lib\(gone\.obj\)"):
        typemerge.pack(put("u.lib", archive([("gone.obj", b"..")], "thin")), "out")


def test_inputs_are_never_overwritten():
    put("lib/a.obj", struct_object("S")), put("other/objs.rsp", "lib/a.obj"), served("zi", r.INT)
    put("zi2/b.obj", Path("zi/zi.obj").read_bytes())
    before = files_in(".")
    for inputs, folder, options in (
        ("lib/a.obj", "lib", {}),
        ("@other/objs.rsp", "other", {}),
        ("lib/a.obj", "out", {"depfile": "lib/a.obj"}),
        ("zi2/b.obj", "zi", {"pdb": "vc140.pdb", "search_paths": ["zi"]}),
    ):
        with pytest.raises(typemerge.OutputError, match="refusing to overwrite"):
            typemerge.pack(inputs, folder, **options)
        assert files_in(".") == before


def test_bad_input_leaves_the_previous_pack():
    typemerge.pack([put("a.obj", struct_object("A")), put("b.obj", struct_object("B"))], "out")
    before = files_in("out")
    put("a.obj", struct_object("C")), put("b.obj", symbols_object(POINTER, s.symbol(0x1108)))
    status, _, err = cli("pack", "a.obj", "b.obj", "-o", "out")
    assert status == 1 and err.startswith("typemerge: error: b.obj: offset 0x80: the fields of this symbol")
    assert files_in("out") == before
    assert "a.obj: cannot write" in cli("pack", "b.obj", "-o", "a.obj").err


# Not a PermissionError, which on Windows is a lock to be waited out.
@pytest.mark.parametrize("failure", [OSError(5, "Input/output error"), KeyboardInterrupt()])
def test_a_failure_at_any_rename_leaves_the_previous_pack(monkeypatch, failure):
    inputs = [put("a.obj", struct_object("A")), put("b.obj", struct_object("B"))]
    typemerge.pack(inputs, "out", pdb="t.pdb")
    before, replace = files_in("out"), os.replace
    put("a.obj", struct_object("C"))

    def failing_once(source, target):
        nonlocal left
        left -= 1
        if left == 0:
            raise failure
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing_once)
    for left in range(1, 12):  # noqa: B007
        with pytest.raises((typemerge.OutputError, KeyboardInterrupt)):
            typemerge.pack(inputs, "out", pdb="t.pdb")
        assert files_in("out") == before
    typemerge.pack(inputs, "out", pdb="t.pdb")
    assert files_in("out").keys() == before.keys() and files_in("out") != before


def test_damage_gives_a_pack_or_one_line():
    good, chance = (FIXTURES / "ghash" / "c.obj").read_bytes(), random.Random(1)
    failures = 0
    for _ in range(150):
        bad = bytearray(good)
        for _ in range(3):
            bad[chance.randrange(len(bad))] = chance.choice([0, 0xFF, chance.randrange(256)])
        try:
            typemerge.pack(put("c.obj", bad), "out")
        except typemerge.InputError as error:
            assert str(error).startswith("c.obj: ")
            failures += 1
    assert 0 < failures < 150


def test_the_command():
    put("a.obj", struct_object("S"))
    status, out, err = cli("pack", "a.obj", "-o", "out", "--time", "--time-trace", "t.json", "--json", "r.json")
    report = json.loads(Path("r.json").read_text())
    assert (status, err, report["version"], report["packed_objects"]) == (0, "", 1, 1)
    assert f"{report['bytes_before']:,} bytes before, {report['bytes_after']:,} after" in out
    assert "write copies" in out and "write copies" in Path("t.json").read_text()
    assert cli("pack", "a.obj", "-o", "out", "--quiet") == (0, "", "")
    assert "named for two outputs" in cli("pack", "a.obj", "-o", "new", "--json", "new/a.obj").err


def test_ninja_repacks_only_the_library_whose_type_server_changed():
    served("x", r.INT), served("y", r.FLOAT)
    command = f'"{sys.executable}" -m typemerge pack $in -o $dir --pdb $dir.pdb --depfile $dir.d'
    builds = [f"build p{n}/objs.rsp | p{n}/{n}.obj p{n}/p{n}.pdb: pack {n}/{n}.obj\n dir = p{n}\n" for n in "xy"]
    put("build.ninja", f"rule pack\n command = {command}\n depfile = $dir.d\n" + "".join(builds))
    assert run(need("ninja")).count("1 object packed") == 2
    assert "no work to do" in run(need("ninja"))
    later = os.stat("py/objs.rsp").st_mtime + 10
    os.utime("y/vc140.pdb", (later, later))
    printed = run(need("ninja"))
    assert "py.pdb" in printed and "px.pdb" not in printed


def test_a_pack_serves_for_the_whole_pdb_of_an_image():
    objects = [FIXTURES / name for name in ("a.obj", "b.obj", "c.obj")]
    program = {"image": shutil.copy(FIXTURES / "app.exe", "."), "map": FIXTURES / "app.map", "stamp": True}
    link(objects, "plain.pdb", **program)
    link(list(typemerge.pack(objects, "out").outputs), "packed.pdb", **program)
    result = typemerge.diff("plain.pdb", "packed.pdb")
    assert (result.equal, result.compared) == (True, "symbols") and result.count_a > 0
