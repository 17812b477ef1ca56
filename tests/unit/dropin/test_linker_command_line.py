"""What `typemerge-link` makes of a command line, with no linker needed."""

import pytest

from typemerge._dropin.command_line import CommandLine

from support.running import put


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in ("LINK", "_LINK_", "LIB"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ("/debug", "/debug:dwarf,nosymtab"),
        ("-DEBUG:FastLink /pdb:x.pdb", "/debug:dwarf,nosymtab"),
        ("/debug:full,nodwarf", "/debug:dwarf,nosymtab,nodwarf"),
        ("/debug:symtab /debug:noghash", "/debug:symtab /debug:dwarf,symtab"),
        ("/debug:dwarf /debug:none /debug", "/debug:dwarf /debug:none /debug:dwarf,nosymtab"),
    ],
)
def test_debug_is_replaced_in_place(given, told):
    line = CommandLine(["a.obj", *given.split(), "/Other"])
    assert line.wants_pdb
    assert line.for_lld() == ["a.obj", *told.split(), "/Other"]


@pytest.mark.parametrize("given", ["a.obj", "/debug /debug:none", "/debug:dwarf", "/lib /debug", "/debugtype:cv"])
def test_no_pdb_is_wanted(given):
    assert not CommandLine(given.split()).wants_pdb


@pytest.mark.parametrize(
    ("given", "implied"), [("", "/opt:noref /opt:noicf"), ("/OPT:REF", "/opt:noicf"), ("/opt:noref,icf=3", "")]
)
def test_link_exe_keeps_the_defaults_of_debug(given, implied):
    told = CommandLine(["/DEBUG", "/INCREMENTAL", *given.split()]).for_link_exe()
    assert told == [*implied.split(), *given.split(), "/incremental:no"]


@pytest.mark.parametrize(
    ("given", "image"),
    [("dir/a.obj b.obj", "a.exe"), ("a.obj /DLL", "a.dll"), ("a.obj /out:x /OUT:y.exe", "y.exe"), ("a /def:d", None)],
)
def test_the_images_name(given, image):
    assert CommandLine(given.split()).image == image


def test_inputs_are_found_as_the_linker_finds_them(monkeypatch, tmp_path):
    for name in ("a.obj", "one/b.lib", "two/b.lib", "two/c.lib"):
        put(name, "")
    monkeypatch.setenv("LIB", "none;two")
    monkeypatch.setenv("_LINK_", "/wholearchive:c.lib")
    given = ["a", str(tmp_path / "a.obj"), "b.lib", "missing.lib", "/libpath:one"]
    found = [path.replace("\\", "/") for path in CommandLine(given).inputs()]
    assert found == ["a.obj", (tmp_path / "a.obj").as_posix(), "one/b.lib", "two/c.lib"]
