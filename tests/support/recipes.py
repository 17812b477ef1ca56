"""Follows the build recipes of the docs, in a copy of the examples."""

import os
import re
import shutil
import sysconfig

import pytest

from support.tools import ROOT, llvm, need, run


@pytest.fixture
def examples(monkeypatch):
    """The top of a clone, in a folder with a space in its name, and the PATH that the docs ask for."""
    if os.name == "nt":
        pytest.skip("the recipes are for a POSIX shell")
    folders = [os.path.dirname(llvm("clang-cl")), sysconfig.get_path("scripts"), os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    monkeypatch.setenv("TYPEMERGE_FALLBACK", "error")
    shutil.copytree(ROOT / "examples", "a clone/examples", ignore=shutil.ignore_patterns("target", "bazel"))
    monkeypatch.chdir("a clone")


def block(page, heading, language="bash"):
    """The first block of that language below the heading."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.search(rf"^#+ {heading}\n.*?^```{language}\n(.*?)^```", text, re.M | re.S)[1]


def follow(commands):
    return run(need("bash"), "-eo", "pipefail", "-c", commands)
