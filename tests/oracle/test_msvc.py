"""Programs that cl.exe and link.exe build on the spot. They skip without TYPEMERGE_CL and TYPEMERGE_LINK_EXE."""

import pytest

import typemerge

from support.dia import dia_facts, errors, names
from support.drop_in import drop_in
from support.msvc import CL, LINK_EXE, needs_msvc
from support.running import put
from support.tools import run

pytestmark = needs_msvc

SOURCES = {
    "point.h": "#pragma once\nstruct Point { int x, y; };\ninline int length(Point p) { return p.x + p.y; }\n",
    "a.cpp": '#include "point.h"\nint twice(Point p);\nint main() { Point p = {1, 2}; return twice(p) + length(p); }\n',
    "b.cpp": '#include "point.h"\nstatic int calls;\nint twice(Point p) { calls++; return 2 * length(p); }\n',
}
LINK = ["a.obj", "b.obj", "/nologo", "/nodefaultlib", "/entry:main", "/subsystem:console", "/debug", "/out:app.exe"]
BUILDS = {
    "Z7": (["/Z7"], ["/Z7"]),
    "Zi": (["/Zi", "/Fdtypes.pdb"], ["/Zi", "/Fdtypes.pdb"]),
    "precompiled": (["/Z7", "/Ycpoint.h"], ["/Z7", "/Yupoint.h"]),
}


@pytest.fixture(params=BUILDS, autouse=True)
def objects(request, own_folder):
    for name, text in SOURCES.items():
        put(name, text)
    for source, flags in zip(("a.cpp", "b.cpp"), BUILDS[request.param], strict=True):
        run(CL, "/nologo", "/c", "/GS-", "/Zl", *flags, source)


def test_our_pdb_equals_the_linkers():
    run(LINK_EXE, *LINK, "/incremental:no", "/map:app.map", "/pdb:theirs.pdb")
    typemerge.link(["a.obj", "b.obj"], "ours.pdb", image="app.exe", map="app.map")
    assert not typemerge.diff("theirs.pdb", "ours.pdb", addresses=True).differences


def test_dia_reads_what_the_drop_in_wrote():
    done = drop_in(*LINK, "/incremental:no", TYPEMERGE_LINKER=LINK_EXE, TYPEMERGE_FALLBACK="error")
    assert done.returncode == 0, done.stdout + done.stderr
    assert typemerge.verify("app.pdb", image="app.exe").ok
    (facts,) = dia_facts("app.pdb")
    assert not errors(facts)
    assert names(facts, "Function by address") >= {"main", "twice", "length"}
