"""One command, given to link.exe and to the drop-in. These skip unless TYPEMERGE_CL and TYPEMERGE_LINK_EXE are set."""

import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pefile
import pytest

import typemerge

from support.drop_in import drop_in
from support.msvc import CL, LINK_EXE, needs_msvc
from support.running import put
from support.tools import run

pytestmark = needs_msvc

SOURCES = {
    "main.c": "int part(int);\n__declspec(dllexport) int main(void) { return part(1); }\nvoid idle(void) {}\n",
    "part.c": "static int calls;\nint part(int n) { return calls += n; }\n",
    "app.def": "NAME named\n",
    "link.rsp": 'main.obj "库.lib"',
}
VC_FEATURE = 12


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("inputs")):
        for name, text in SOURCES.items():
            Path(name).write_text(text, "utf-16" if name.endswith(".rsp") else "ascii")
        run(CL, "/nologo", "/c", "/Z7", "/Gy", "/MD", "/sdl", "main.c", "part.c")
        run(LINK_EXE, "/lib", "part.obj", "/out:库.lib")
    return folder


def facts(done):
    """All that must be the same."""
    images = [pefile.PE(data=path.read_bytes()) for path in sorted([*Path().glob("*.exe"), *Path().glob("*.dll")])]
    entries = [(pe, entry.struct) for pe in images for entry in pe.DIRECTORY_ENTRY_DEBUG]
    return {
        "said": (done.returncode, done.stdout, done.stderr),
        "files": {path.name for path in Path().glob("*.*") if images or path.suffix != ".pdb"},
        "code": [pe.sections[0].Misc_VirtualSize for pe in images],
        "entries": [entry.Type for _, entry in entries],
        "counts": [pe.get_data(entry.AddressOfRawData, 20) for pe, entry in entries if entry.Type == VC_FEATURE],
        "manifests": [path.read_bytes() for path in Path().glob("*.manifest")],
    }


@pytest.mark.parametrize(
    "options",
    [
        "",
        "/opt:ref /guard:cf /map",
        "/noimplib /noexp /manifest:embed",
        '/manifest /manifestdependency:type="win32"',
        "/Brepro /map /dll",
        "/ltcg /pdbstripped",
        "/def:app.def /map",
        "/wholearchive /unknown",
        "/include:absent",
    ],
)
def test_the_outputs_and_messages_are_link_exes(inputs, options):
    arguments = ["@link.rsp", "/debug", "/incremental:no", *options.split()]
    with chdir(shutil.copytree(inputs, "theirs")):
        theirs = facts(subprocess.run([LINK_EXE, *arguments], input="", capture_output=True, text=True))
    with chdir(shutil.copytree(inputs, "ours")):
        done = drop_in(*arguments, TYPEMERGE_LINKER=LINK_EXE, TYPEMERGE_FALLBACK="error")
        assert (facts(done), done.log["links"]) == (theirs, 1)
    if not done.returncode:
        assert done.log["pdb_by"] == "typemerge"
        assert typemerge.diff("theirs/main.pdb", "ours/main.pdb", addresses=True).equal


def test_an_incremental_link_stays_one_also_after_a_full_link_of_ours(inputs):
    shutil.copytree(inputs, ".", dirs_exist_ok=True)
    arguments = ["main.obj", "part.obj", "/debug", "/verbose:incr"]
    assert drop_in(*arguments[:-1], TYPEMERGE_LINKER=LINK_EXE, TYPEMERGE_INCREMENTAL="0").log["pdb_by"] == "typemerge"
    assert drop_in(*arguments, TYPEMERGE_LINKER=LINK_EXE, TYPEMERGE_FALLBACK="error").log["pdb_by"] == "linker"
    run(CL, "/nologo", "/c", "/Z7", "/Gy", "/MD", "/sdl", put("part.c", SOURCES["part.c"].replace("+=", "-=")))
    assert "modules have changed" in drop_in(*arguments, TYPEMERGE_LINKER=LINK_EXE, TYPEMERGE_LOG=None).stdout
