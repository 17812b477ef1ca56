"""`ld.typemerge`, as clang and rustc call it."""

import os
import sysconfig
from pathlib import Path

import pytest

from support.debug_info import DebugInfo
from support.drop_in import OBJECTS, assert_ours, drop_in, lld, log, writer_of
from support.running import put
from support.tools import llvm, need, run

SOURCE = '#include <stdio.h>\nint main(void) {\n  return printf("hello") + 37;\n}\n'


@pytest.mark.parametrize("flags", [[], ["-flto=thin"]])
def test_clang_finds_it_by_name(flags, wine):
    need("x86_64-w64-mingw32-gcc")
    folders = [os.path.dirname(llvm("ld.lld")), sysconfig.get_path("scripts"), os.environ["PATH"]]
    settings = {"PATH": os.pathsep.join(folders), "TYPEMERGE_LOG": "log", "XDG_CACHE_HOME": os.path.abspath("cache")}
    clang = [llvm("clang"), "--target=x86_64-w64-mingw32", "-g", "-gcodeview", *flags]
    runtime = Path(run("x86_64-w64-mingw32-gcc", "-print-libgcc-file-name").strip()).parent
    run(*clang, "-c", put("main.c", SOURCE))
    said = run(
        *clang,
        "main.o",
        f"-L{runtime}",
        "-fuse-ld=typemerge",
        "-Wl,--pdb=,-S",
        "-o",
        "app.exe",
        env=os.environ | settings,
    )
    assert (said, [(entry["pdb_by"], entry["links"]) for entry in log()], writer_of()) == (
        "",
        [("typemerge", 1)],
        "typemerge",
    )
    (offset,) = [offset for _, name, _, offset, _ in DebugInfo("app.pdb").procedures if name == "main"]
    assert "main.c:2" in run(llvm("llvm-symbolizer"), "--obj=app.exe", "--relative-address", 0x1000 + offset)
    assert wine("app.exe").returncode == 42


@pytest.mark.parametrize("version", [14, 22])
@pytest.mark.parametrize("padding", [0, 2000])
def test_spaces_survive_the_translation(version, padding):
    put("my objs/a b.obj", OBJECTS[0].read_bytes())
    Path("my libs").mkdir()
    run(llvm("llvm-ar"), "rc", "my libs/libthe rest.a", *OBJECTS[1:])
    put("link.rsp", "'my objs/a b.obj' -L my\\ libs \"-lthe rest\" " + "-Bstatic " * padding)
    arguments = ["-m", "i386pep", "@link.rsp", "-e", "main", "-o", "my app.exe", "--pdb=my objs/x y.pdb"]
    done = drop_in(*arguments, entry="run_mingw", TYPEMERGE_LINKER=lld(version))
    assert_ours(done, "my objs/x y.pdb", "my app.exe")


@pytest.mark.parametrize(("flags", "writer"), [([], None), (["--pdb="], "linker")])
def test_other_links_are_passed_on(flags, writer):
    done = drop_in(
        "-flavor", "gnu", "-m", "i386pep", *OBJECTS, "-e", "main", "-o", "app.exe", *flags, TYPEMERGE_MIN_INPUT="1M"
    )
    assert (done.returncode, done.stderr, done.log["pdb_by"]) == (0, "", writer)
    assert (done.log["image"], Path("app.pdb").exists()) == (os.path.abspath("app.exe"), bool(writer))


def test_the_drivers_errors_are_its_own():
    done = drop_in("-m", "i386pep", *OBJECTS, "--pdb=", "-lnothing", entry="run_mingw")
    assert (done.returncode, done.stderr.count("\n"), "unable to find library -lnothing" in done.stderr) == (1, 1, True)
