"""What `typemerge-link` makes of a command line, with no linker needed."""

import pytest

from typemerge._dropin.command_files import CommandFiles
from typemerge._request import CommandLine, LinkExeCommand

from support.running import put


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in ("LINK", "_LINK_", "LIB"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("given", ["/debug", "-DEBUG:FastLink", "/debug:none /debug:ghash,nodwarf /debug:symtab"])
def test_a_pdb_is_wanted(given):
    assert CommandLine(["a.obj", *given.split()]).wants_pdb


@pytest.mark.parametrize(
    "given",
    [
        "",
        "/debug /debug:none",
        "/debug:dwarf",
        "/lib /debug",
        "/debugtype:cv",
        "/debug /?",
        "/debug -thinlto-index-only",
    ],
)
def test_no_pdb_is_wanted(given, monkeypatch):
    monkeypatch.setenv("LINK", "/nologo")
    assert not CommandLine([*given.split(), "a.obj"]).wants_pdb


@pytest.mark.parametrize(
    ("text", "words"),
    [(r"a\ b 'c d'e\"", ["a b", 'c de"']), ('"a\\"b" \'\' "open end', ['a"b', "open end"]), ("a\r\nb\\", ["a", "b\\"])],
)
def test_posix_quoting(text, words):
    line = CommandLine(["--rsp-quoting=posix", f"@{put('a.rsp', text)}"])
    assert [argument.text for argument in line.arguments] == words


@pytest.mark.parametrize(
    ("given", "image"),
    [("dir/a.obj b.obj", "a.exe"), ("a.obj /DLL", "a.dll"), ("a.obj /out:x /OUT:y.exe", "y.exe"), ("a /def:d", None)],
)
def test_the_images_name(given, image):
    assert CommandFiles(CommandLine(given.split())).images[0] == image


@pytest.mark.parametrize(
    ("text", "for_lld", "for_link_exe"),
    [
        ("LIBRARY k;c", "k.dll", "k.dll"),
        ('; NAME no\r\nEXPORTS\r\n"NAME"\r\nNAME "k k" BASE=1', "k k.exe", None),
        ("LIBRARY\n k", "k.dll", "a.exe"),
        ("HEAPSIZE 4096 LIBRARY k", "k.dll", "a.exe"),
        ("NAME a.x\nLIBRARY b", "a.x", "a.x"),
        ("LIBRARY o/k", "o/k.dll", "k.dll"),
        ("LIBRARY\nEXPORTS\nf", ".dll", "a.exe"),
        ("NAME k".encode("utf-16"), None, "k.exe"),
    ],
)
def test_a_def_file_names_the_image_as_each_linker_was_seen_to(text, for_lld, for_link_exe):
    """None stands for a file that this linker rejects."""
    arguments = [put("a.obj", ""), f"/def:{put('x.def', text)}"]
    for kind, image in ((CommandLine, for_lld), (LinkExeCommand, for_link_exe)):
        assert image is None or CommandFiles(kind(arguments)).images[0] == image


@pytest.mark.parametrize(
    ("options", "is_incremental"),
    [
        *((text, True) for text in ("", "/opt:ref,noref", "/ltcg:off", "/Brepro", "/incremental:no /incremental")),
        *((text, False) for text in ("/INCREMENTAL:NO", "/incremental /OPT:REF", "/opt:icf=2", "/order:@o", "/ltcg")),
        *((text, False) for text in ("/force:multiple", "/release", "/kernel", "/opt:lbr", "/debugtype:cv,fixup")),
    ],
)
def test_when_link_exe_was_seen_to_link_incrementally(options, is_incremental):
    assert LinkExeCommand(["a.obj", "/debug", *options.split()]).is_incremental == is_incremental


def test_inputs_are_found_as_the_linker_finds_them(monkeypatch, tmp_path):
    for name in ("a.obj", "one/b.lib", "two/b.lib", "two/c.lib"):
        put(name, "")
    monkeypatch.setenv("LIB", "none;two")
    monkeypatch.setenv("_LINK_", "/wholearchive:c.lib")
    given = ["a", str(tmp_path / "a.obj"), "b.lib", "missing.lib", "/libpath:one"]
    found = [path.replace("\\", "/") for path in CommandFiles(CommandLine(given)).inputs()]
    assert found == ["a.obj", (tmp_path / "a.obj").as_posix(), "one/b.lib", "two/c.lib"]
