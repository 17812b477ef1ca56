"""Objects and archives in each of their forms."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import typemerge

from support import records as r
from support.objects import archive, coff, import_member, types_object
from support.running import link, put

INT_POINTER, FLOAT_POINTER = r.pointer(r.INT), r.pointer(r.FLOAT)
MEMBERS = [
    ("a.obj", types_object([INT_POINTER])),
    ("dir\\a rather long name.obj", types_object([FLOAT_POINTER]) + b"x"),
]


def object_modules(pdb):
    return [module for module in pdb.modules if module[0] != "* Linker *"]


@pytest.mark.parametrize("bigobj", [False, True])
@pytest.mark.parametrize("before", [0, 1, 40_000])
def test_types_at_any_offset_and_section_number(bigobj, before):
    sections = [(".data", b"x")] * before + [(".debug$T", r.words(4) + INT_POINTER)]
    assert link(put("a.obj", coff(sections, bigobj=bigobj))).types == [INT_POINTER]


@pytest.mark.parametrize("style", ["microsoft", "gnu", "bsd"])
def test_every_member_is_a_module_but_imports_are_not(style):
    descriptor = coff([(".idata$2", bytes(20)), (".debug$S", r.words(2))])
    members = [("x.dll", import_member()), ("x.dll", descriptor), *MEMBERS, MEMBERS[0]]
    pdb = link(put("x.lib", archive(members, style)), strict=True)
    assert pdb.types == [INT_POINTER, FLOAT_POINTER]
    assert object_modules(pdb) == [(name, "x.lib") for name, _ in members[2:]]


def test_thin_archive_from_a_third_folder():
    members = [("../one/a.obj", MEMBERS[0][1]), ("../two/a.obj", MEMBERS[1][1])]
    put("lib/thin.a", archive(members, "thin"))
    for name, data in members:
        put(name[3:], data)
    os.mkdir("third")
    os.chdir("third")
    assert link("../lib/thin.a").types == [INT_POINTER, FLOAT_POINTER]
    Path("../two/a.obj").unlink()
    with pytest.raises(typemerge.InputError, match=r"thin\.a\(\.\./two/a\.obj\): the thin archive's member cannot"):
        link("../lib/thin.a")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on descriptors to lower")
def test_many_inputs_need_few_descriptors():
    import resource

    mapped = types_object([r.string_id("x" * 60_000)] * 2)
    put("list.rsp", "\n".join(put(f"{number}.obj", mapped) for number in range(300)))
    subprocess.run(
        [sys.executable, "-m", "typemerge", "link", "@list.rsp", "-o", "out.pdb", "-j", "64"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
        check=True,
    )
