"""The drop-in with a stand-in for link.exe."""

import json
import os
import sys
import time
from pathlib import Path

import pytest

from typemerge._dropin.job import DropIn
from typemerge._request import Request
from typemerge.coff.image import read_image

from support import link_exe
from support.debug_info import DebugInfo
from support.drop_in import (
    ENTRY,
    OBJECTS,
    SMALL,
    assert_ours,
    drop_in,
    library_without_its_server,
    lld,
    log,
    posix_only,
    script,
    writer_of,
)
from support.objects import archive, coff
from support.program import compile_source
from support.running import put
from support.tools import llvm, run

pytestmark = posix_only
DIRECTIVES = 0x100A00
ALWAYS = ["/NOLOGO", "/NOCOFFGRPINFO"]  # The stand-in's image lists no groups, so its addresses come from a map.
LTCG_OBJECT = b"\0\0\xff\xff\1\0\x64\x86" + bytes(4) + bytes.fromhex("38feb30ca5d9ab4dac9bd6b6222653c2") + bytes(40)
MSBUILD = [
    "/ERRORREPORT:QUEUE", "/INCREMENTAL:NO", "/ILK:app.ilk", "/NOLOGO", "/MANIFEST", "/manifest:embed",
    "/DEBUG:FASTLINK", "/PDB:app.pdb", "/TLBID:1", "/DYNAMICBASE", "/NXCOMPAT", "/IMPLIB:app.lib", "/MACHINE:X64",
]  # fmt: skip


def link(*arguments, **variables):
    linker = script("bin/link", f'exec {sys.executable} -S {link_exe.__file__} {lld()} "$@"')
    return drop_in(*arguments, *ALWAYS, **{"TYPEMERGE_LINKER": linker, "TYPEMERGE_INCREMENTAL": "0"} | variables)


def told():
    return list(map(json.loads, Path("told").read_text().splitlines()))


def test_relative_paths_of_sources_stay_relative_and_those_of_objects_do_not():
    """Microsoft's static runtime has such paths."""
    flags = ["-fdebug-compilation-dir=."]
    main = compile_source(put("crt/main.c", "struct S { int a; } s;\nint main(void) { return s.a; }"), "x64", *flags)
    assert_ours(link(main, *ENTRY, "/DEBUG", "/OUT:app.exe"))
    found = DebugInfo("app.pdb")
    (recorded,) = {name for name in found.strings.split(b"\0") if name.endswith(b"main.c")}
    assert b"\0" + recorded + b"\0" in Path(main).read_bytes()
    assert found.modules[0][0] == os.path.abspath(main)


def test_msbuilds_command_takes_one_link_and_reaches_the_linker_unchanged():
    words = [*map(str, SMALL), *MSBUILD, *["/NOLOGO"] * 1000]
    put("link.rsp", " ".join(words).encode("utf-16"))
    own = ["/map", '/manifestdependency:name="X"']
    assert_ours(link("@link.rsp", *own, TYPEMERGE_INCREMENTAL=None))
    assert told()[0][: len(words) + 2] == [*words, *own]
    assert b" f   a.obj\r\n" in Path("app.map").read_bytes()
    assert b"* linker generated manifest res *" in Path("app.map").read_bytes()


@pytest.mark.parametrize(
    "way",
    [["/libpath:.", "x/c.lib"], ["/libpath:sdk", "x/c.lib"], ["/defaultlib:sdk/x/c"], ["naming.obj"], ["sdk/x/*.lib"]],
)
def test_inputs_are_found_as_link_exe_finds_them(way):
    put("objs/a.obj", OBJECTS[0].read_bytes()), put("objs/b.obj", OBJECTS[1].read_bytes())
    put("naming.obj", coff([(".drectve", b'/DEFAULTLIB:"sdk/x/c.lib" ', DIRECTIVES)]))
    os.makedirs("sdk/x")
    run(llvm("llvm-lib"), "/out:sdk/x/c.lib", OBJECTS[2])
    assert_ours(link("objs/*.obj", *way, *ENTRY, "/DEBUG", "/OUT:app.exe", LIB="none;sdk"))
    assert "length" in {name for _, name, *_ in DebugInfo("app.pdb").procedures}


@pytest.mark.parametrize(
    "more",
    [
        "/DYNAMICDEOPT",
        "/DEBUGTYPE:CV,FIXUP",
        "/debugtype:pdata",
        "/DRIVER",
        "/PROFILE",
        "/PDBINJECT:MAPFILE",
        "/VERBOSE:LIB",
        "gl.obj",
        "gl.lib",
    ],
)
def test_the_linker_gets_the_users_own_command(more):
    put("gl.obj", LTCG_OBJECT), put("gl.lib", archive([("gl.obj", LTCG_OBJECT)]))
    arguments = [*map(str, SMALL), "/DEBUG", more]
    done = link(*arguments)
    assert told() == [[*arguments, *ALWAYS]]
    assert more.lower().partition(":")[0] in done.log["reason"]


@pytest.mark.parametrize(
    ("late", "reason"), [("gl.obj", "/GL"), ("gl.lib", "/GL"), ("/defaultlib:gl", "/GL"), ("clr.obj", "/clr")]
)
def test_as_on_windows_a_late_input_stops_the_linker(monkeypatch, late, reason):
    put("gl.obj", LTCG_OBJECT), put("gl.lib", archive([("gl.obj", LTCG_OBJECT)]))
    put("clr.obj", coff([(".cormeta", b"data", DIRECTIVES)]))
    linker = script("bin/link", 'case "$*" in *debug:none*) exec sleep 600;; esac; echo "$*" > fallback')
    monkeypatch.setattr("typemerge._dropin.link_exe._CAN_BE_STOPPED", True)
    monkeypatch.setenv("TYPEMERGE_LINKER", linker), monkeypatch.setenv("TYPEMERGE_LOG", "log")
    arguments = [*map(str, SMALL), put("fourth.obj", coff([])), late, "/DEBUG", "/INCREMENTAL:NO"]
    assert DropIn(Request(arguments), print, print).run() == 0
    assert (log()[0]["links"], log()[0]["reason"].endswith(reason)) == (2, True)
    assert Path("fallback").read_text() == " ".join(arguments) + "\n"


@pytest.mark.parametrize(
    ("given", "implied"),
    [("", "/opt:noref /opt:noicf"), ("/OPT:REF", ""), ("/OPT:NOREF", "/opt:noicf"), ("/opt:icf=3", "/opt:noref")],
)
def test_the_defaults_of_debug_are_kept(given, implied):
    assert_ours(link(*SMALL, "/DEBUG", LINK=given))
    assert [word for word in told()[0] if word.lower().startswith("/opt")] == [*given.split(), *implied.split()]


@pytest.mark.parametrize(("wx", "writer"), [("/WX:4217", "typemerge"), ("/WX:4217,4099", "lld"), ("/WX", "lld")])
def test_wx_may_concern_single_warnings(wx, writer):
    library_without_its_server("vendor.lib")
    assert (link(*SMALL, "vendor.lib", "/include:wanted", "/DEBUG", wx).returncode, writer_of()) == (0, writer)


def test_the_pdbs_name_may_come_from_the_environment():
    assert_ours(link(*SMALL, "/DEBUG", "/PDBALTPATH:%STORE%\\%_PDB%", STORE="\\\\server\\symbols"))
    assert b"\\\\server\\symbols\\app.pdb\0" in Path("app.exe").read_bytes()


@pytest.mark.parametrize("flags", [[], ["/DEBUG"]])
def test_messages_reach_msbuild_with_the_real_names(flags):
    Path("out").mkdir()
    done = link(OBJECTS[0], *ENTRY, "/OUT:out/app.exe", *flags, VS_UNICODE_OUTPUT="1234", TYPEMERGE_LOG=None)
    assert (done.returncode, done.stdout) == (96, "out/app.exe : fatal error LNK1120: 1 unresolved externals\n")
    done = link(OBJECTS[2], "/DLL", "/NOENTRY", "/EXPORT:length", "/MANIFEST", "/OUT:out/c.dll", *flags)
    assert done.stdout == "   Creating library out/c.lib and object out/c.exp\n"
    assert sorted(os.listdir("out")) == ["c.dll", "c.dll.manifest", "c.exp", "c.lib", *["c.pdb"] * len(flags)]


@pytest.mark.parametrize("flags", [[], ["/INCREMENTAL"]])
def test_an_incremental_link_stays_the_linkers(flags):
    done = link(*SMALL, "/DEBUG", *flags, TYPEMERGE_INCREMENTAL=None, TYPEMERGE_FALLBACK="error")
    assert (done.returncode, done.stderr, done.log["pdb_by"], Path("app.ilk").exists()) == (0, "", "linker", True)
    assert ("incrementally" in done.log["reason"], told()) == (True, [[*map(str, SMALL), "/DEBUG", *flags, *ALWAYS]])
    assert_ours(link(*SMALL, "/DEBUG", *flags, TYPEMERGE_INCREMENTAL="0"))


@pytest.mark.parametrize("more", ["/LTCG", "/LTCG:incremental", "/NOEXP", "/EDITANDCONTINUE", "/INFERASANLIBS"])
def test_what_needs_no_fallback(more):
    is_directive = more in ("/EDITANDCONTINUE", "/INFERASANLIBS")
    more = put("more.obj", coff([(".drectve", more.encode(), DIRECTIVES)])) if is_directive else more
    assert_ours(link(*SMALL, "/DEBUG", "/include:length", more))


def test_an_unforeseen_option_that_needs_debug():
    done = link(*SMALL, "/DEBUG", "/needs-debug")
    assert (done.returncode, done.stdout, writer_of(), "LNK1220" in done.log["reason"]) == (0, "", "lld", True)


def test_noimplib_spares_a_static_library():
    put("app.lib", "mine")
    assert_ours(link(*SMALL, "/DEBUG", "/EXPORT:length", "/NOIMPLIB"))
    assert Path("app.lib").read_text() == "mine"


@pytest.mark.parametrize(("first", "image"), [("c.lib", "a.exe"), ("named.obj", "other.exe")])
def test_the_image_with_no_out(first, image):
    put("objs/a.obj", OBJECTS[0].read_bytes()), put("objs/b.obj", OBJECTS[1].read_bytes())
    put("named.obj", coff([(".drectve", b"/out:other.exe ", DIRECTIVES)]))
    run(llvm("llvm-lib"), "/out:c.lib", OBJECTS[2])
    pdb = "a.pdb" if first == "c.lib" else "named.pdb"
    assert_ours(link(first, "objs/*.obj", "c.lib", *ENTRY, "/DEBUG", "/PDBSTRIPPED"), pdb, image)
    assert writer_of(pdb.replace(".", ".stripped."), image) == "typemerge"


@pytest.mark.parametrize("cause", ["unresolved", "only we reject it", "signal"])
def test_no_image_outlives_a_failure_and_the_old_pdb_stays(cause):
    assert_ours(link(*SMALL, "/DEBUG"))
    before = Path("app.pdb").read_bytes()
    ending = {"unresolved": "/include:absent", "only we reject it": "&& echo > app.map", "signal": "&& kill $PPID"}
    linker = script("bin/failing/link", f'bin/link "$@" {ending[cause]}')
    assert link(*SMALL, "/DEBUG", "/MAP", TYPEMERGE_FALLBACK="error", TYPEMERGE_LINKER=linker).returncode
    assert (Path("app.exe").exists(), Path("app.pdb").read_bytes()) == (False, before)


def test_under_brepro_the_side_outputs_go_with_the_image():
    assert link(*SMALL, "/DEBUG", "/Brepro", "/MAP", "/EXPORT:length").log["pdb_by"] == "typemerge"
    image = read_image("app.exe")
    assert (f"is {image.timestamp:08x}" in Path("app.map").read_text(), Path("app.exp").read_text()) == (
        True,
        "app.exp",
    )
    assert [entry.type for entry in image.debug_entries] == [2, 12, 16]


def test_a_map_whose_time_stamp_the_log_has_overwritten():
    damage = (
        r"s/Timestamp is .*)/Timestamp is Finished pass 2\x00c 31 06:07:14 2026)/"  # As link.exe 14.44 was seen to.
    )
    linker = script("bin/racing/link", f"bin/link \"$@\" && sed -i '{damage}' app.map")
    assert_ours(link(*SMALL, "/DEBUG", "/MAP", TYPEMERGE_LINKER=linker))
    stamp = read_image("app.exe").timestamp
    assert f" Timestamp is {stamp:08x} ({time.ctime(stamp)})\r\n".encode() in Path("app.map").read_bytes()


def test_a_response_file_in_the_code_page_and_without_escapes():
    put("é\\c.obj", OBJECTS[2].read_bytes())
    put("link.rsp", '"é\\"c.obj'.encode("cp1252"))
    assert_ours(link(*OBJECTS[:2], "@link.rsp", *SMALL[3:], "/DEBUG"))


def test_it_is_found_in_a_developer_prompt():
    assert_ours(link(*SMALL, "/DEBUG", TYPEMERGE_LINKER=None, PATH="bin", VCToolsInstallDir="C:\\VC"))


def test_the_link_of_coreutils_is_passed_over_or_named():
    script("git/link", "echo 'link (GNU coreutils) 8.32'")
    done = link(*SMALL, "/DEBUG", TYPEMERGE_LINKER="link", PATH="git")
    assert (done.returncode, "coreutils" in done.stderr, done.stderr.count("\n")) == (1, True, 1)
    assert_ours(link(*SMALL, "/DEBUG", TYPEMERGE_LINKER="link", PATH=f"git{os.pathsep}bin"))
