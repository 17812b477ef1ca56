"""The recipes for Microsoft's tools, word for word. They need a developer prompt in which TYPEMERGE_CL is set."""

import os
import shutil
import sysconfig

import pytest

import typemerge

from support.msvc import CL
from support.recipes import block
from support.running import put
from support.tools import ROOT, need, run

pytestmark = pytest.mark.skipif(os.name != "nt" or not CL, reason="set TYPEMERGE_CL")


@pytest.fixture(autouse=True)
def clone(own_folder, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("target", "bazel"))
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.setenv("TYPEMERGE_FALLBACK", "error")


@pytest.mark.parametrize(
    ("heading", "tool"), [("CMake and Ninja", "ninja"), ("NMake", "nmake"), ("cl driving the link", "cl")]
)
def test_it_gives_our_pdb(heading, tool):
    need(tool)
    commands = block("builds.md", heading, "bat").replace("%d", "%%d").replace("\n", "\r\n")
    said = run("cmd", "/c", put("recipe.bat", commands))
    assert "written by  typemerge" in said and "warning" not in said


def test_a_step_has_the_runtimes_symbols():
    need("ninja")
    run(need("cmake"), "-S", "examples/cmake", "-B", "build", "-GNinja", "-DCMAKE_BUILD_TYPE=Debug", "-DPDB_BY=step")
    assert "not passed" not in run("cmake", "--build", "build")
    assert typemerge.verify("build/app.pdb", image="build/app.exe").ok
    modules = typemerge.info("build/app.pdb", modules=True).pdbs[0].modules
    assert any(module.symbol_bytes for module in modules if module.name.endswith("exe_main.obj"))
