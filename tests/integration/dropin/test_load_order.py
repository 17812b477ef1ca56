"""The order that the drop-in reads from lld's /verbose is that of the modules in lld's own PDB."""

import os
import random
from pathlib import Path

import pytest

from typemerge._dropin.job import DropIn
from typemerge._dropin.lld import Lld
from typemerge._request import Request

from support import records as r
from support.drop_in import ENTRY, SMALL, drop_in, lld, writer_of
from support.objects import archive, types_object
from support.pdbs import Pdb, server_pdb
from support.program import compile_source
from support.running import put
from support.tools import linker_folder, llvm, run


def assert_same_order(monkeypatch, version, *arguments):
    told, ask = [], Lld.load_order
    monkeypatch.setattr(Lld, "load_order", lambda self: told.append(ask(self)) or told[-1])
    monkeypatch.setenv("TYPEMERGE_LINKER", lld(version))
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    arguments = [*arguments, *ENTRY, "/debug", "/out:app.exe"]
    assert DropIn(Request(arguments), print, print).run() == 0
    run(lld(version), *arguments)
    modules = Pdb("app.pdb").modules[:-1]
    theirs = [("", name) if path == name or not path else (Path(path).name, Path(name).name) for name, path in modules]
    assert [(library, name if library else str(linker_folder() / name)) for library, name, _ in told[0]] == theirs


def unit(number, callees, *flags):
    name = f"f{number}" if number else "main"
    calls = "".join(f"extern int f{callee}(void); f{callee}();" for callee in callees)
    return compile_source(put(f"{number}/unit.c", f"int {name}(void) {{ {calls} return 0; }}"), "x64", *flags)


@pytest.mark.parametrize(("version", "seed"), [(14, 0), (22, 1), (22, 2), (22, 3)])
def test_lazy_objects_and_members(monkeypatch, version, seed):
    dice = random.Random(seed)
    main, *objects = (unit(n, dice.sample(range(n + 1, 9), min(3, 8 - n))) for n in range(9))
    dice.shuffle(objects)
    run(llvm("llvm-lib"), "/out:parts (new).lib", *objects[:2])
    lazy = ["/start-lib", *objects[2:], "/end-lib"] if version == 22 else objects[2:]  # Older ones fail such links.
    assert_same_order(monkeypatch, version, *([*lazy, main] if seed % 2 else [main, *lazy]), "parts (new).lib")


def test_mingws_crtend_goes_behind_the_members(monkeypatch):
    os.rename(unit(2, ()), "crtend.o")
    run(llvm("llvm-lib"), "/out:parts.lib", unit(1, ()))
    assert_same_order(monkeypatch, 22, unit(0, [1]), "crtend.o", "parts.lib", "/lldmingw")


def test_the_objects_of_lto_follow_their_bitcode_and_not_their_folders(monkeypatch):
    kinds = ["-flto=thin", "-O0", "-flto=full", "-flto=thin", "-flto=thin", "-flto=thin"]
    main, *objects = (unit(n, range(1, 6) if n == 0 else (), kind) for n, kind in enumerate(kinds))
    os.rename(objects[3], "0/other.obj")
    run(llvm("llvm-lib"), "/out:1/parts.lib", objects[4])
    assert_same_order(monkeypatch, 22, "1/parts.lib", main, *objects[:3], "0/other.obj")


@pytest.mark.parametrize("version", [14, 22])
def test_the_users_own_verbose_is_shown(version):
    done = drop_in(*SMALL, "/debug", "/verbose", TYPEMERGE_LINKER=lld(version))
    assert (done.log["links"], writer_of(), done.stderr.count(": Reading ")) == (1, "typemerge", 3)


def test_members_that_are_merged_while_the_linker_runs():
    """There are enough for several batches. Two namesakes must wait, and no unused member's type may get in."""

    def members(numbers):
        return [(f"{n % 70}.obj", types_object([r.pointer(0x100 + n)])) for n in numbers]

    put("used.lib", archive(members(range(71))))
    put("unused.lib", archive(members(range(71, 111))))
    arguments = [*SMALL, "/wholearchive:used.lib", "unused.lib", "/debug", "/Brepro", "/pdbsourcepath:/src"]
    run(lld(), *arguments)
    theirs, pdbs = Pdb("app.pdb").types, []
    for threads in (1, 4):
        done = drop_in(*arguments, f"/threads:{threads}", "/time")
        before_the_end = (done.stdout + done.stderr).partition("wait for linker")[0]
        assert (done.log["pdb_by"], before_the_end.count("merge types")) == ("typemerge", 4)
        pdbs.append(Pdb("app.pdb"))
    assert (len(pdbs[0].types), pdbs[0].data) == (len(theirs), pdbs[1].data)
    assert all(r.pointer(0x100 + n) in pdbs[0].types for n in range(71))


def library_of_server_users(path, count, guid=bytes(range(16)), recorded="C:\\b\\x.pdb"):
    user = types_object([r.type_server(guid, recorded, 1)])
    return "/wholearchive:" + put(path, archive([(f"{n}.obj", user) for n in range(count)]))


def test_a_missing_type_server_gets_one_warning_however_many_batches_need_it():
    done = drop_in(*SMALL, library_of_server_users("a.lib", 70), "/debug")
    assert (done.log["pdb_by"], done.stderr.count("type server not found")) == ("typemerge", 1)
    assert "the types of 70 objects" in done.stderr


@pytest.mark.parametrize("order", [1, -1])
def test_a_type_server_that_lies_beside_a_member_of_another_batch(order):
    put("beside/x.pdb", server_pdb(bytes(range(16)), [r.pointer(0x123)]))
    libraries = [library_of_server_users(path, 16) for path in ("alone/a.lib", "beside/b.lib")]
    done = drop_in(*SMALL, *libraries[::order], "/debug")
    assert (done.log["pdb_by"], done.stderr) == ("typemerge", "")


def test_doubt_about_a_type_server_is_seen_across_batches():
    put("x.pdb", server_pdb(b"\xff" * 16, [r.pointer(0x123)]))
    libraries = [library_of_server_users(f"{name}.lib", 16, b"\xff" * 16, f"C:\\{name}\\x.pdb") for name in "ab"]
    assert "taken for 2 type servers" in drop_in(*SMALL, *libraries, "/debug").log["reason"]
