"""`typemerge-link` with the real lld-link."""

import os
import subprocess
import sys
from pathlib import Path

import pefile
import pytest

import typemerge

from support import records as r
from support.debug_info import DebugInfo, assert_same_program
from support.objects import types_object
from support.pdbs import Pdb
from support.program import INPUTS, LOOSE, build_objects, compile_source
from support.running import link, put
from support.tools import FIXTURES, llvm, run

ENTRY = ["/entry:main", "/subsystem:console"]
SMALL = [*(FIXTURES / name for name in ("a.obj", "b.obj", "c.obj")), *ENTRY, "/out:app.exe"]


def drop_in(*arguments, **variables):
    """Whatever happens, no temporary file may stay."""
    Path("temp").mkdir(exist_ok=True)
    environment = os.environ | {"TYPEMERGE_LINKER": llvm("lld-link"), "TMPDIR": os.path.abspath("temp")} | variables
    command = [sys.executable, "-c", "from typemerge._cli.linker import run; run()", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)
    assert not [*Path("temp").iterdir(), *Path().glob("*.tmp")]
    return done


def writer_of(pdb="app.pdb", image="app.exe"):
    """Who wrote the PDB, which must belong to the image."""
    assert typemerge.verify([pdb], image=image).ok
    return "lld" if Pdb(pdb).guid.endswith(b"LLD PDB.") else "typemerge"


def layout(name):
    pe = pefile.PE(data=Path(name).read_bytes())
    sizes = {section.Name.rstrip(b"\0"): section.Misc_VirtualSize for section in pe.sections}
    return sizes | {b".rdata": None, "symbols": pe.FILE_HEADER.NumberOfSymbols}


@pytest.mark.parametrize(
    ("machine", "flags"),
    [("x64", ["/debug"]), ("x86", ["-DEBUG:FULL", "/opt:ref"]), ("arm64", ["/debug:noghash,symtab"]),
     ("x64", ["/debug:none", "/Debug:GHash", "/profile", "/cetcompat", "/Brepro"])],
)  # fmt: skip
def test_the_program_and_its_pdb_are_the_linkers(machine, flags):
    build_objects(machine, "-O1", "-ffunction-sections")
    put("libs/parts.lib", Path("parts.lib").read_bytes())
    Path("parts.lib").unlink()
    common = [*LOOSE, "/libpath:libs", "/defaultlib:parts", *ENTRY, *flags]
    run(llvm("lld-link"), *common, "/out:lld.exe")
    done = drop_in(f"@{put('link.rsp', ' '.join(common))}", "/out:app.exe", "/map")
    assert (done.returncode, done.stdout, done.stderr, writer_of()) == (0, "", "", "typemerge")
    assert layout("app.exe") == layout("lld.exe")
    ours, theirs = DebugInfo("app.pdb"), DebugInfo("lld.pdb")
    assert (ours.procedures, ours.lines) == (theirs.procedures, theirs.lines)
    step = link([*LOOSE, "libs/parts.lib"], image="app.exe", map="app.map", source_path=Path.cwd())
    assert step.records == ours.pdb.records
    assert_same_program(ours, DebugInfo("out.pdb"))


def test_the_same_link_gives_the_same_files_and_a_moved_line_another_guid():
    build_objects()
    outputs = []
    for moved in (False, False, True):
        if moved:
            put("main.cpp", "\n" + Path("main.cpp").read_text())
            compile_source("main.cpp")
        assert drop_in(*INPUTS, *ENTRY, "/debug", "/Brepro").returncode == 0
        outputs.append((Path("main.exe").read_bytes(), Pdb("main.pdb").data, Pdb("main.pdb").guid))
    assert outputs[0] == outputs[1]
    assert outputs[1][2] != outputs[2][2]


@pytest.mark.parametrize("flags", [[], ["/debug", "/debug:none"], ["/debug:dwarf"]])
def test_without_a_pdb_it_only_passes_through(flags):
    run(llvm("lld-link"), *SMALL, *flags, "/timestamp:1")
    expected = Path("app.exe").read_bytes()
    assert drop_in(*SMALL, *flags, "/timestamp:1").returncode == 0
    assert (Path("app.exe").read_bytes(), Path("app.pdb").exists()) == (expected, False)


def test_the_pdb_options_are_honoured():
    put("v.natvis", "<v/>"), put("s.json", '{"documents": {}}'), Path("pdbs").mkdir()
    options = ["/pdb:pdbs/x.pdb", "/PDBALTPATH:%_PDB%.%_ext%", "/pdbsourcepath:C:\\src", "/pdbpagesize:8192"]
    options += ["/pdbstripped:public.pdb", "/natvis:v.natvis", "/sourcelink:s.json", "/pdbstream:more=s.json"]
    done = drop_in(*SMALL, "/threads:1", "/time", "/map:my.map", LINK="/debug", _LINK_=" ".join(options))
    assert (done.returncode, writer_of("pdbs/x.pdb"), writer_of("public.pdb")) == (0, "typemerge", "typemerge")
    assert "Total Linking Time" in done.stdout + done.stderr
    assert "merge symbols" in done.stdout
    assert b"x.pdb.exe\0" in Path("app.exe").read_bytes()
    assert "typemerge" not in Path("my.map").read_text()
    info = DebugInfo("pdbs/x.pdb")
    assert (info.pdb.page_size, info.pdb.named_stream("/src/files/v.natvis")) == (8192, b"<v/>")
    assert info.pdb.named_stream("sourcelink") == info.pdb.named_stream("more")
    assert "C:\\src\\c.c" in {file for file, *_ in info.lines}


def test_the_linkers_messages_and_status_pass_through_once():
    failed = drop_in(*SMALL[:1], *ENTRY, "/debug", "/out:app.exe")
    alone = subprocess.run([llvm("lld-link"), *SMALL[:1], *ENTRY, "/debug"], capture_output=True, text=True)
    assert (failed.returncode, failed.stderr) == (1, alone.stderr)
    assert not [*Path().glob("app.*")]
    assert drop_in(*SMALL, "/debug", "-strange").stderr.count("ignoring unknown argument") == 1


def test_a_missing_type_server_warns_unless_ignored_and_fails_under_wx():
    arguments = [*SMALL, put("zi.obj", types_object([r.type_server(bytes(range(16)), "gone.pdb")])), "/debug"]
    assert "typemerge: warning: gone.pdb" in drop_in(*arguments).stderr
    assert (drop_in(*arguments, "/ignore:4037,4099", "/wx").stderr, writer_of()) == ("", "typemerge")
    done = drop_in(*arguments, "/WX")
    assert (done.returncode, done.stderr[:26], Path("app.exe").exists()) == (1, "typemerge: error: gone.pdb", False)


@pytest.mark.parametrize("where", ["loose", "library"])
def test_bitcode_makes_the_linker_write_the_pdb(where):
    lto = compile_source(put("lto.c", "int from_lto(void) { return 1; }"), "x64", "-flto")
    run(llvm("llvm-lib"), "/out:lto.lib", lto)
    put("s.json", '{"documents": {}}')
    more = [lto if where == "loose" else "lto.lib", "/include:from_lto", "/sourcelink:s.json", "-strange"]
    done = drop_in(*SMALL, "/debug", *more)
    note, warning = done.stderr.splitlines()
    assert (done.returncode, writer_of()) == (0, "lld")
    assert note.startswith("typemerge: note: lld-link writes the PDB itself: ")
    assert ("-flto" in note, "-strange" in warning) == (True, True)
    assert Pdb("app.pdb").named_stream("sourcelink") == b'{"documents": {}}'


def test_a_pdb_that_cannot_be_written_leaves_no_image():
    Path("app.pdb").mkdir()
    assert drop_in(*SMALL, "/debug").returncode == 1
    assert not Path("app.exe").exists()


def test_resources_and_an_embedded_manifest_need_no_second_link():
    run(llvm("llvm-rc"), "/no-preprocess", put("app.rc", '1 RCDATA {"data"}'))
    done = drop_in(*SMALL, "app.res", "/manifest:embed", "/debug")
    assert (done.returncode, done.stderr, writer_of()) == (0, "", "typemerge")


@pytest.mark.parametrize(
    ("statement", "image"), [("LIBRARY k", "k.dll"), ('; x\nLIBRARY "k k.pyd"', "k k.pyd"), ("", "a.dll")]
)
def test_a_module_definition_may_name_the_image(statement, image):
    put("x.def", f"{statement}\nEXPORTS\nlength\n")
    done = drop_in(*SMALL[:3], "/dll", "/noentry", "/def:x.def", "/debug")
    assert (done.returncode, done.stderr, writer_of(image[:-3] + "pdb", image)) == (0, "", "typemerge")


def test_mingw_may_link_against_a_dll_itself():
    run(llvm("lld-link"), *SMALL[2:3], "/dll", "/noentry", "/export:length", "/export:memset", "/out:c.dll")
    done = drop_in("-lldmingw", *SMALL[:2], "c.dll", *SMALL[3:], "/debug")
    assert (done.returncode, done.stderr, writer_of()) == (0, "", "typemerge")


def test_lazy_objects_count_only_if_they_are_used():
    idle = compile_source(put("idle.c", "struct Idle { int x; } idle;"))
    done = drop_in(SMALL[0], "/start-lib", *SMALL[1:3], idle, "/end-lib", *SMALL[3:], "/debug")
    assert (done.returncode, done.stderr, writer_of()) == (0, "", "typemerge")
    assert [Path(name).name for name, *_ in DebugInfo("app.pdb").modules[:-1]] == ["a.obj", "b.obj", "c.obj"]


def test_a_second_link_removes_an_old_stripped_pdb_and_nothing_else():
    mine = compile_source(put("mine.c", "int mine;"))
    assert drop_in(*SMALL, mine, "/debug", f"/pdbstripped:{mine}").returncode == 0
    assert (writer_of(), Path(mine).exists()) == ("lld", True)
    for more, kept in (([], True), (["/reproduce:all.tar"], False)):
        assert drop_in(*SMALL, "/debug", "/pdbstripped:public.pdb", *more).returncode == 0
        assert Path("public.pdb").exists() == kept


def test_a_pdb_named_like_an_object_is_refused():
    data = SMALL[2].read_bytes()
    done = drop_in(*SMALL[:2], put("c.obj", data), *SMALL[3:], "/debug", "/pdb:./c.obj")
    assert (done.returncode != 0, done.stderr.count("\n"), Path("c.obj").read_bytes()) == (True, 1, data)


def test_a_missing_linker_is_one_line():
    done = drop_in(*SMALL, TYPEMERGE_LINKER="no-linker")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "no-linker: no such linker" in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")
def test_what_link_exe_is_told():
    """link.exe cannot run here, so lld answers to its name."""
    build_objects()
    script = put("bin/link", f'#!/bin/sh\necho "$LINK" "$@" > told\nexec {llvm("lld-link")} "$@"\n')
    Path(script).chmod(0o755)
    os.renames("parts.lib", "sdk/parts.lib")
    arguments = [*LOOSE, *ENTRY, "/defaultlib:parts", "/DEBUG:FASTLINK", "/INCREMENTAL", "/out:app.exe"]
    done = drop_in(*arguments, TYPEMERGE_LINKER=script, LINK="/OPT:ICF", LIB="x;sdk")
    assert (done.returncode, done.stderr, writer_of()) == (0, "", "typemerge")
    told = Path("told").read_text().split()
    assert told[:-2] == ["/opt:noref", "/OPT:ICF", *arguments[:-3], "/out:app.exe", "/incremental:no"]
    assert "used" in {name for _, name, *_ in DebugInfo("app.pdb").procedures}
