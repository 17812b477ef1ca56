"""`typemerge hash` on the .debug$H sections of objects and archives."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import typemerge
from typemerge._tools.hash import sections

from support import records as r
from support.graphs import graphs, records_of
from support.hashes import hashed_object, naive_digests, pointers, snapshot, sources
from support.objects import archive, coff, debug_h, import_member, sections_of, types_object
from support.pdbs import Pdb, server_pdb
from support.running import cli, link, put
from support.tools import FIXTURES, llvm, need, run, sample_cases

NAMES = ["a.obj", "b.obj", "c.obj"]
GRAPH = pointers(r.INT, r.FIRST)
PLAIN = types_object(records_of(GRAPH))
BROKEN = types_object([r.pointer(0x2000)])
BITCODE = b"BC\xc0\xde" + bytes(20)


def copy_fixtures(folder="."):
    return [put(name, (FIXTURES / folder / name).read_bytes()) for name in NAMES]


def stored(path):
    return dict(sections_of(Path(path).read_bytes())).get(".debug$H")


def lld_with_ghash(inputs, flags="/dll /noentry /nodefaultlib /force /opt:noref,noicf"):
    run(llvm("lld-link"), *flags.split(), "/wholearchive", "/debug:ghash", "/out:lld.dll", *inputs)
    return Pdb("lld.pdb").records


def test_stripping_and_hashing_restores_clangs_digests():
    inputs = copy_fixtures("ghash")
    assert cli("hash", *inputs).out == "3 current\n"
    assert cli("hash", "--strip", *inputs).out == "3 stripped\n"
    assert [stored(name) for name in inputs] == [None] * 3
    assert cli("hash", *inputs).out == "3 hashed\n"
    assert [stored(name) for name in inputs] == [stored(FIXTURES / "ghash" / name) for name in inputs]
    assert cli("hash", "--check", *inputs) == (0, "3 current\n", "")


@given(graphs(), st.sampled_from(list(enumerate(["sha1-20", "sha1", "blake3"]))), st.booleans())
def test_digests_follow_their_definition(graph, algorithm, bigobj):
    records = records_of(graph)
    before = types_object(records, bigobj=bigobj)
    assert typemerge.add_hashes(put("a.obj", before), hasher=algorithm[1]).ok
    if not records or any(len(record) % 4 for record in records):
        assert Path("a.obj").read_bytes() == before
        return
    digests = naive_digests(graph, algorithm[0], as_clang=r.vtshape(3, 0x50) not in records)
    assert stored("a.obj") == debug_h(digests, algorithm[0])[1]
    assert typemerge.add_hashes("a.obj", check=True).counts["current"] == 1
    assert sources(link("a.obj")) == ["stored"]
    typemerge.add_hashes("a.obj", strip=True)
    assert Path("a.obj").read_bytes() == before


@pytest.mark.parametrize("folder", [".", "x86", "arm64"])
def test_lld_links_hashed_objects_and_libraries_to_the_same_types(folder):
    copy_fixtures(folder)
    run(llvm("llvm-lib"), "/out:rest.lib", "b.obj", "c.obj")
    before = lld_with_ghash(["a.obj", "rest.lib"])
    assert typemerge.add_hashes(["a.obj", "rest.lib"]).counts["hashed"] == 3
    assert lld_with_ghash(["a.obj", "rest.lib"]) == before


def test_lld_believes_the_section():
    typemerge.add_hashes(put("a.obj", PLAIN))
    data, section = Path("a.obj").read_bytes(), stored("a.obj")
    assert len(lld_with_ghash(["a.obj"])[0]) == 2
    assert len(lld_with_ghash([put("a.obj", data.replace(section[-8:], section[-16:-8]))])[0]) == 1


@pytest.mark.parametrize("folder", sample_cases())
def test_microsofts_own_files(folder):
    case = json.loads((folder / "case.json").read_text())
    shutil.copytree(folder, "case", ignore=shutil.ignore_patterns("linkexe"), copy_function=shutil.copyfile)
    inputs = [Path("case", name) for name in case["inputs"]]
    result = typemerge.add_hashes(inputs)
    assert result.ok
    assert result.counts["hashed"] or "Z7" not in case["traits"] or "pch" in folder.name
    originals = [folder / name for name in case["inputs"]]
    if result.counts["hashed"]:
        assert lld_with_ghash(inputs, case["lld"]["flags"]) == lld_with_ghash(originals, case["lld"]["flags"])
        assert link(inputs).records == link(originals).records
        typemerge.add_hashes(inputs, strip=True)
    assert list(map(Path.read_bytes, inputs)) == list(map(Path.read_bytes, originals))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such permissions")
def test_in_place_keeps_permissions_times_and_links():
    put("real/a.obj", PLAIN)
    os.symlink("real/a.obj", "a.obj")
    os.chmod("a.obj", 0o440)
    os.utime("a.obj", ns=(10**18, 10**18 + 123))
    assert cli("hash", "a.obj", "real/a.obj", "./a.obj").out == "1 hashed\n"
    status = os.stat("real/a.obj")
    assert (status.st_mode & 0o777, status.st_mtime_ns, os.path.islink("a.obj")) == (0o440, 10**18 + 123, True)
    assert stored("real/a.obj")


def test_ninja_has_no_work_afterwards():
    flags = "--target=x86_64-windows-msvc -g -gcodeview -MD -MF $out.d"
    rules = f"rule cc\n command = {llvm('clang')} {flags} -c $in -o $out\n"
    rules += f" depfile = $out.d\n deps = gcc\nrule lib\n command = {llvm('llvm-lib')} /out:$out $in\n"
    put("build.ninja", rules + "build a.obj: cc a.c\nbuild a.lib: lib a.obj\n")
    put("a.c", "struct S { int x; } s;\n")
    run(need("ninja"))
    assert cli("hash", "a.obj", "a.lib").out == "2 hashed\n"
    assert "no work to do" in run(need("ninja"))


@pytest.mark.parametrize("style", ["microsoft", "gnu", "bsd", "thin"])
@pytest.mark.parametrize("jobs", [1, 3])
def test_every_member_is_hashed_once(style, jobs):
    large = types_object([r.string_id("x" * 60_000)] * 2)  # Is mapped, and Windows replaces no mapped file.
    members = [("a.obj", PLAIN), ("x.dll", import_member()), ("lto.obj", BITCODE), ("a long member name.obj", large)]
    for member in members:
        put(*member)
    before = Path(put("x.lib", archive(members, style))).read_bytes()
    assert cli("hash", "x.lib", "-j", jobs).out == "2 hashed, 1 skipped\n  1 with no COFF code (/GL, -flto or data)\n"
    typemerge.add_hashes(["a.obj", members[-1][0]])
    assert Path("x.lib").read_bytes() == archive([(name, Path(name).read_bytes()) for name, _ in members], style)
    files = snapshot()
    assert typemerge.add_hashes("x.lib").counts["current"] == 2
    assert snapshot() == files
    typemerge.add_hashes("x.lib", strip=True)
    assert Path("x.lib").read_bytes() == before


def test_output_folder_gets_a_usable_copy_of_everything():
    inputs = [put("in/a.obj", PLAIN), put("in/none.obj", coff([])), put("in/empty.lib", b"!<arch>\n")]
    inputs.append(put("in/thin.a", archive([("a.obj", PLAIN), ("none.obj", coff([]))], "thin")))
    before = snapshot("in")
    assert typemerge.add_hashes(inputs, "out/deep").ok
    assert snapshot("in") == before
    shutil.rmtree("in")
    assert sorted(os.listdir("out/deep")) == ["a.obj", "empty.lib", "none.obj", "thin.a"]
    os.rename("out/deep/thin.a", "moved.a")
    assert sources(link(["out/deep/a.obj", "moved.a"])) == ["stored"] * 2


def test_inputs_of_one_name_keep_their_folders():
    result = typemerge.add_hashes([put("src/x/a.obj", PLAIN), put("src/y/a.obj", PLAIN)], "out")
    assert list(map(Path, result.files_changed)) == [Path("out/x/a.obj"), Path("out/y/a.obj")]


def test_objects_whose_section_lld_ignores_are_left_alone_and_counted():
    put("zi.obj", types_object([r.type_server(bytes(range(16)), "x.pdb")]))
    put("yc.obj", types_object([r.pointer(r.INT), r.end_precomp(7)], ".debug$P"))
    put("yu.obj", types_object([r.precomp(1, 7, "yc.obj"), r.pointer(r.FIRST)]))
    before = snapshot()
    done = cli("hash", "*.obj", "-v")
    assert (done.status, done.out.splitlines()[0], snapshot()) == (0, "3 skipped", before)
    assert all(flag in done.out and flag in done.err for flag in ("/Zi", "/Yc", "/Yu"))


@pytest.mark.parametrize("section", [debug_h([bytes(8)] * 2), debug_h([]), debug_h([bytes(8)] * 2, algorithm=9)])
def test_a_bad_section_fails_the_check_and_is_replaced(section):
    put("a.obj", types_object(records_of(GRAPH), more=[section]))
    assert not typemerge.add_hashes("a.obj", check=True).ok
    typemerge.add_hashes("a.obj")
    assert Path("a.obj").read_bytes() == hashed_object(records_of(GRAPH), naive_digests(GRAPH))


@pytest.mark.parametrize("jobs", [1, 4])
def test_a_failure_leaves_that_file_untouched_and_the_others_done(jobs):
    good = [put(f"{number}.obj", PLAIN) for number in range(200)]
    bad = {
        "broken.obj": BROKEN,
        "late.lib": archive([("a.obj", PLAIN), ("b.obj", BROKEN), ("c.obj", PLAIN)]),
        "cut.lib": archive([("a.obj", PLAIN), ("b.obj", PLAIN[:30])]),
        "gone.a": archive([("gone.obj", PLAIN)], "thin"),
        "notes.txt": b"text",
        "x.pdb": server_pdb(bytes(16), []),
    }
    done = cli("hash", *good[:100], *(put(*file) for file in bad.items()), "missing.obj", *good[100:], "-j", jobs)
    assert (done.status, done.out) == (1, "200 hashed, 7 failed\n")
    assert "late.lib(b.obj): .debug$T+0x" in done.err
    assert all(f"error: {name}" in done.err for name in [*bad, "missing.obj"])
    assert all(map(stored, good))
    assert {name: Path(name).read_bytes() for name in set(os.listdir()) - set(good)} == bad


def test_an_interrupt_leaves_no_half_written_archive():
    def interrupt(phase, done, total):
        if done == 2:
            assert len(os.listdir()) == 2
            raise KeyboardInterrupt

    put("x.lib", archive([("a.obj", PLAIN)] * 3))
    before = snapshot()
    with pytest.raises(KeyboardInterrupt):
        typemerge.add_hashes("x.lib", jobs=1, on_progress=interrupt)
    assert snapshot() == before


def test_an_object_that_is_recompiled_meanwhile_is_kept(monkeypatch):
    def rewrite(*arguments, original=sections.rewrite_object, **options):
        put("a.obj", BROKEN)
        return original(*arguments, **options)

    monkeypatch.setattr(sections, "rewrite_object", rewrite)
    # Windows lets no compiler write a file that is mapped.
    monkeypatch.setattr("typemerge._base.files._SMALLEST_MAPPING", len(PLAIN) + 1)
    assert typemerge.add_hashes(put("a.obj", PLAIN)).errors == ("a.obj: the file changed while it was being read",)
    assert Path("a.obj").read_bytes() == BROKEN


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--check --strip", 2, "exclude each other"),
        ("--check -o out", 2, "takes no -o"),
        ("--sidecar -o out", 2, "takes no -o"),
        ("--strip --hash sha1", 2, "no --hash"),
        ("--hash xxh64", 2, "xxh64 needs --sidecar"),
        ("-o .", 1, "refusing to overwrite the input"),
        ("-o a.obj", 1, "cannot write"),
        ("--time-trace a.obj", 1, "refusing to overwrite"),
        ("--check --json a.obj", 1, "refusing to overwrite"),
    ],
)
def test_bad_options_change_nothing(flags, status, message):
    put("a.obj", PLAIN)
    before = snapshot()
    done = cli("hash", "a.obj", *flags.split())
    assert (done.status, snapshot()) == (status, before)
    assert message in done.err


def test_reports():
    done = cli("hash", put("a.obj", PLAIN), put("b.obj", BROKEN), "--json", "-", "--time-trace", "trace.json")
    report = json.loads(done.out)
    assert (report["version"], report["ok"], report["files_changed"], len(report["errors"])) == (1, False, ["a.obj"], 1)
    assert report["inputs"] == [{"name": "a.obj", "status": "hashed", "reason": ""}]
    assert '"detail":"a.obj"' in Path("trace.json").read_text()
    assert "scan inputs" in cli("hash", "a.obj", "--time").out
