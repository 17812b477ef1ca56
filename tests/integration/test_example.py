"""The CMake example, in each of its three ways."""

import os
import re
import shutil
import sysconfig
from pathlib import Path

import pytest

import typemerge

from support.debug_info import DebugInfo
from support.tools import ROOT, llvm, need, run


@pytest.fixture
def build(monkeypatch):
    folders = [os.path.dirname(llvm("clang-cl")), sysconfig.get_path("scripts"), os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    shutil.copytree(ROOT / "examples" / "cmake", "source")

    def configure_and_build(*settings):
        common = ["-G", "Ninja", "--toolchain", "clang-windows.cmake", "-DCMAKE_BUILD_TYPE=Debug"]
        run(need("cmake"), "-S", "source", "-B", "build", *common, *settings)
        assert "typemerge: " not in ninja()
        assert "no work to do" in ninja()

    return configure_and_build


def ninja():
    return run(need("ninja"), "-C", "build")


def place_of(image, function):
    pdb = Path(image).with_suffix(".pdb")
    assert typemerge.verify([pdb], image=image).ok
    (offset,) = [offset for _, name, _, offset, _ in DebugInfo(pdb).procedures if name == function]
    name, place = run(llvm("llvm-symbolizer"), f"--obj={image}", "--relative-address", 0x1000 + offset).split()
    return name, Path(place).name


@pytest.mark.parametrize("way", ["drop-in", "step", "packs"])
def test_it_builds_runs_and_symbolizes(build, wine, way):
    build(f"-DCMAKE_LINKER={need('typemerge-link')}" if way == "drop-in" else f"-DPDB_BY={way}")
    assert (b"typemerge " in Path("build/app.pdb").read_bytes()) == (way != "packs")
    assert wine("build/app.exe").returncode == 42
    assert place_of("build/app.exe", "count_up") == ("count_up", "counting.c:5:0")
    assert place_of("build/plugin.dll", "area") == ("area", "geometry.c:3:0")


def test_changing_one_source_repacks_one_library(build):
    build("-DPDB_BY=packs")
    source = Path("source/counting.c")
    source.write_text("\n" + source.read_text())
    assert re.findall(r"Packing (\w+)", ninja()) == ["counting"]
    assert place_of("build/app.exe", "count_up") == ("count_up", "counting.c:6:0")
