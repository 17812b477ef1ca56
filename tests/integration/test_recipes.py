"""The recipes of docs/builds.md, word for word."""

import re
import subprocess
from pathlib import Path

import pytest

import typemerge

from support.recipes import block, examples, follow  # noqa: F401
from support.tools import ROOT, _missing, need, run

pytestmark = pytest.mark.usefixtures("examples")
MINGW = "x86_64-w64-mingw32-gcc"
RECIPES = {
    "With clang-cl": ["cmake", "ninja"],
    "With clang": ["cmake", "ninja"],
    "With clang for MinGW": ["cmake", "ninja", MINGW],
    "In an existing build folder": ["cmake", "ninja"],
    "Meson": ["meson", "ninja"],
    "Cargo": ["cargo", "rustc"],
    "The clang driver": [],
    "For MinGW": [MINGW],
}


def need_rust_for_windows():
    ask = ["rustc", "--print", "target-libdir", "--target", "x86_64-pc-windows-msvc"]
    if not Path(subprocess.run(ask, capture_output=True, text=True).stdout.strip() or "absent").is_dir():
        _missing("needs Rust's target x86_64-pc-windows-msvc")


@pytest.mark.parametrize("heading", RECIPES)
def test_it_gives_our_pdb_and_a_program_that_runs(heading, wine):
    for program in RECIPES[heading]:
        need(program)
    if heading == "Cargo":
        need_rust_for_windows()
    commands = block("builds.md", heading)
    assert "written by  typemerge" in follow(block("builds.md", "Falling back") + commands)
    pdb = Path(commands.split()[-1])
    assert typemerge.verify([pdb], image=pdb.with_suffix(".exe")).ok
    assert wine(pdb.with_suffix(".exe")).returncode == 42


def test_no_recipe_is_left_out():
    assert (ROOT / "docs" / "builds.md").read_text("utf-8").count("```bash") == len(RECIPES) + 1


def test_the_settings_shown_are_those_of_the_examples():
    assert block("builds.md", "Meson", "ini") == Path("examples/meson/typemerge.ini").read_text()
    assert block("builds.md", "Cargo", "toml") == Path("examples/cargo/.cargo/config.toml").read_text()
    assert block("cmake.md", "The CMake module", "cmake") in Path("examples/cmake/CMakeLists.txt").read_text()


def test_a_build_folder_goes_back():
    need("cmake"), need("ninja")
    follow(block("builds.md", "In an existing build folder"))
    follow(re.search("To go back, run `(.*?)`", (ROOT / "docs" / "builds.md").read_text("utf-8"))[1])
    run("cmake", "--build", "build/old")
    assert "written by  typemerge" not in run("typemerge", "info", "build/old/app.pdb")
