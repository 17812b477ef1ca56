"""Other people's programs and files. Without a program a test skips, but in CI it fails."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "fixtures" / "objs"
LLVM_BIN = os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin")
SAMPLES = Path(os.environ.get("TYPEMERGE_SAMPLES", Path.home() / ".cache" / "typemerge-samples"))


def need(name):
    """The path of a program."""
    return shutil.which(name) or _missing(f"needs {name} on the PATH")


def llvm(name):
    """The path of a program of LLVM 22 or later."""
    return _find_llvm(name) or _missing(f"needs {name} of LLVM 22; set LLVM_BIN to its folder")


@functools.cache
def _find_llvm(name):
    return shutil.which(name, path=LLVM_BIN)


def _missing(reason):
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


def run(*command, **options):
    """Run a program that must succeed, and return what it printed. lld hangs on some input, hence the timeout."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, errors="replace", timeout=120, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def lld_pdb(inputs, *flags, output="lld"):
    """Link whatever the inputs leave undefined, taking every member, and return the PDB's path."""
    fixed = ["/dll", "/noentry", "/nodefaultlib", "/force", "/opt:noref,noicf", "/wholearchive", "/debug:noghash"]
    run(llvm("lld-link"), *fixed, *flags, f"/out:{output}.dll", f"/pdb:{output}.pdb", *inputs)
    return Path(f"{output}.pdb")


def sample_cases():
    """The folders of objects and PDBs that Microsoft's tools wrote, where someone has laid them out."""
    folders = [case.parent for case in sorted(SAMPLES.glob("*/case.json"))]
    return [pytest.param(folder, id=folder.name) for folder in folders]
