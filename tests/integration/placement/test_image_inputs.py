"""An image, a map and objects must be of one build, and what is not supported says how to avoid it."""

import re
import shutil
from pathlib import Path

import pytest

import typemerge

from support.debug_info import DebugInfo
from support.objects import archive, sections_of
from support.program import INPUTS, SOURCES, build_objects, compile_source, link_program
from support.running import cli, link, put
from support.tools import FIXTURES

OBJECTS = ["a.obj", "b.obj", "c.obj"]
LINKED = {"image": "app.exe", "map": "app.map", "stamp": True}


@pytest.fixture(autouse=True)
def program(own_folder):
    for name in (*OBJECTS, "app.exe", "app.map"):
        shutil.copy(FIXTURES / name, name)


def edit_map(pattern, replacement):
    text, count = re.subn(pattern, replacement, Path("app.map").read_text(), flags=re.M)
    assert count
    put("app.map", text)


def refused(message, inputs=OBJECTS):
    before = Path("app.exe").read_bytes()
    with pytest.raises(typemerge.InputError, match=message):
        link(inputs, **LINKED)
    assert Path("app.exe").read_bytes() == before
    assert not [*Path().glob("*.pdb"), *Path().glob("*.tmp")]


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("Timestamp is 0", "Timestamp is 7", "app.map: from another build than app.exe: its time stamp"),
        ("address is 00000001", "address is 00000002", "its load address"),
        ("point at +0001:0", "point at 0001:1", "its entry point"),
        ("^ 0001:00000000 0000", " 0001:00000000 0010", r"app.map: offset 0x\w+: from another build"),
        (
            r"( length +)(\w+)",
            lambda m: f"{m[1]}{int(m[2], 16) + 1:016x}",
            "c.obj: from another build.*'length' is not",
        ),
        (" length ", " other  ", "c.obj: from another build than app.exe: 'length' is not in the map"),
        (r"^(.*) length (.*)$", r"\g<0>\n 0001:00000001       more 0000000140001001     c.obj", "that it lacks"),
        (r" entry point[\s\S]*", "", "the map is cut short"),
        (r"c\.obj$", "* CIL library *:* CIL module *", "link without /ltcg"),
        ("Timestamp", "Archive member included", "-Wl,-Xlink=-map:FILE"),
        (r"( length) .*", r"\1 and nothing else", "the symbol has no address"),
        ("Timestamp", "Address", "not a map that /map wrote"),
        (" length ", " @ILT+0(length) ", "link with /incremental:no"),
        (r"c\.obj$", "app.exe.lto.obj", "compile without -flto"),
    ],
)
def test_a_map_that_does_not_fit(pattern, replacement, message):
    edit_map(pattern, replacement)
    refused(message)


@pytest.mark.parametrize("library", ["parts.lib", "parts.a"])
def test_a_library_is_found_on_the_search_path(library):
    edit_map(r" c\.obj$", " parts:c.obj")
    put(f"libs/{library}", archive([("c.obj", Path("c.obj").read_bytes())]))
    link(OBJECTS[:2], search_paths=["libs"], strict=True, **LINKED)
    assert "length" in {name for _, name, *_ in DebugInfo("out.pdb").procedures}


def test_an_object_that_does_not_fit():
    data = Path("c.obj").read_bytes()
    code = dict(sections_of(data))[".text"]
    put("c.obj", data.replace(code, b"\x90" + code[1:]))
    refused("c.obj: from another build than app.exe")
    refused("c.obj: compiled for x86, but app.exe is x64", ["a.obj", "b.obj", FIXTURES / "x86" / "c.obj"])


@pytest.mark.parametrize("data", [b"MZ", b"MZ" + bytes(200), b"text"])
def test_an_image_that_is_none(data):
    put("app.exe", data)
    refused("app.exe: (the headers cannot be read|not an EXE or DLL)")


def test_what_was_not_passed_keeps_its_publics_and_is_named_once():
    edit_map(r"b\.obj$", "shapes:b.obj")
    pdb = link(["a.obj"], **LINKED)
    (warning,) = pdb.result.warnings
    assert warning.endswith("not passed: shapes, c.obj")
    assert "length" in {name for name, *_ in DebugInfo("out.pdb").publics}


def test_an_unused_member_adds_nothing_even_if_it_is_unusable():
    edit_map(r"b\.obj$", r"Shapes:dir\\B.OBJ")
    members = [("x.obj", (FIXTURES / "x86" / "c.obj").read_bytes()), ("dir\\b.obj", Path("b.obj").read_bytes())]
    put("shapes.lib", archive([*members, ("lto.obj", b"BC\xc0\xde")]))
    pdb = link(["shapes.lib", "a.obj", "c.obj"], **LINKED, strict=True)
    assert [name for name, _ in pdb.modules] == ["a.obj", "c.obj", "dir\\b.obj", "* Linker *"]
    edit_map(r"c\.obj$", "shapes:lto.obj")
    with pytest.raises(typemerge.InputError, match=r"shapes.lib\(lto.obj\): the file is LLVM bitcode"):
        link(["shapes.lib", "a.obj"], **LINKED)


def test_link_exes_spelling_of_a_map():
    expected = link(OBJECTS, **LINKED).data
    edit_map(r"^( 0001:.*[0-9a-f]{16})     ", r"\1 f i ")
    edit_map("\n", "\r\n")
    assert link(OBJECTS, **LINKED).data == expected


@pytest.mark.parametrize(("pattern", "replacement"), [(r"\n+\Z", ""), (r"(?<=\w)$", "  \t"), (r"\A", "\n\n")])
def test_a_map_as_an_editor_saves_it(pattern, replacement):
    expected = link(OBJECTS, **LINKED).data
    edit_map(pattern, replacement)
    assert link(OBJECTS, **LINKED).data == expected


def test_link_exes_manifest_is_no_library():
    line = " 0002:00000000       $R000000 0000000140002000     * linker generated manifest res *\n"
    edit_map(r"\Z", line)
    assert link(OBJECTS, **LINKED).result.warnings == ()


def test_names_with_spaces_escapes_and_70000_characters():
    names = ["-[a b]", "\\177x_NULL_THUNK_DATA", "n" * 70_000]
    lines = "".join(f" 0002:00000000       {name} 0000000140002000     <linker-defined>\n" for name in names)
    edit_map("^ entry point", lambda match: lines + match[0])
    (warning,) = link(OBJECTS, **LINKED).result.warnings
    assert "had to be cut" in warning
    assert {"-[a b]", "\x7fx_NULL_THUNK_DATA", "n" * 65_265} <= {name for name, *_ in DebugInfo("out.pdb").publics}


def test_a_namesake_that_is_stale_or_not_passed_is_an_error():
    build_objects()
    linked = link_program()
    put("x/util.c", SOURCES["x/util.c"].replace("helper(n) + 1", "helper(n) + 9"))
    compile_source("x/util.c")
    with pytest.raises(typemerge.InputError, match=r"x.util\.obj: from another build"):
        link(INPUTS, **linked, stamp=True)
    with pytest.raises(typemerge.InputError, match="another object of that name was not passed"):
        link([name for name in INPUTS if name != "x/util.obj"], **linked, stamp=True)


@pytest.mark.parametrize(
    "flags",
    [["--image", "app.exe"], ["--map", "app.map"], ["--stamp"], ["--stripped", "s.pdb"], ["--stream", "x"],
     ["--image", "app.exe", "--map", "app.map", "--types-only"], ["--stream", "/names=a.obj"]],
)  # fmt: skip
def test_flags_that_need_or_exclude_others(flags):
    assert cli("link", *OBJECTS, "-o", "out.pdb", *flags).status == 2


@pytest.mark.parametrize("output", ["app.exe", "app.map"])
def test_the_image_and_the_map_are_inputs_too(output):
    with pytest.raises(typemerge.OutputError, match="refusing to overwrite"):
        link(OBJECTS, output, **LINKED)


def test_the_depfile_lists_all_that_was_read():
    put("list.rsp", " ".join(OBJECTS))
    link("@list.rsp", **LINKED, natvis=put("a.natvis", "<a/>"), depfile="out.d")
    words = Path("out.d").read_text().replace("\\\n", " ").split()
    assert (words[0], set(words[1:])) == ("out.pdb:", {*OBJECTS, "list.rsp", "a.natvis", "app.exe", "app.map"})
