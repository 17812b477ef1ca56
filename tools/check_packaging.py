"""Installs the project in each way that a user can, and links the fixtures with each, away from the checkout.

    python tools/check_packaging.py

The ways are an sdist, a wheel built from it, and a git+file:// URL, all of the last commit. Each gets a clean virtual
environment. Needs git, a C compiler and a package index.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HASHERS = ("auto", "xxh3", "blake2b")  # The last is found through the package's entry points.
# A kernel or a subpackage that was left out would otherwise show only in the command that needs it.
IMPORT_ALL = """
import importlib, pathlib, sys, typemerge
home = pathlib.Path(typemerge.__file__).parent
assert home.is_relative_to(sys.prefix) and (home / "py.typed").exists(), home
for module in sys.argv[1:]:
    importlib.import_module(module)
"""


def run(*command: str | Path, cwd: Path) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, errors="replace")
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}failed: {' '.join(map(str, command))}")
    return done.stdout


def install(folder: Path, requirement: str | Path) -> Path:
    """Make an environment that holds `requirement`, and return the folder of its programs."""
    venv.create(folder, with_pip=True)
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    run(programs / "python", "-m", "pip", "install", "--no-compile", requirement, cwd=folder)
    return programs


def modules_in(source: Path) -> list[str]:
    paths = [path for path in (source / "src").rglob("*.py*") if path.suffix in (".py", ".pyx")]
    names = (".".join(path.relative_to(source / "src").with_suffix("").parts) for path in paths)
    return sorted(name for name in names if not name.endswith("__") and (os.name == "nt" or "windows" not in name))


def link_fixtures(programs: Path, folder: Path) -> set[bytes]:
    pdbs = set()
    for hasher in HASHERS:
        options = ("-o", "out.pdb", "--hash", hasher, "--strict", "--json", "-")
        figures = json.loads(run(programs / "typemerge", "link", "a.obj", "b.obj", "c.obj", *options, cwd=folder))
        if hasher not in ("auto", figures["hasher"]) or not figures["tpi_records"]:
            sys.exit(f"--hash {hasher} gave {figures}")
        pdbs.add((folder / "out.pdb").read_bytes())
    return pdbs


def check(scratch: Path) -> None:
    # Building in a clone keeps stale build products out of the sdist, and new ones out of the checkout.
    source, dist = scratch / "source", scratch / "dist"
    run("git", "clone", ROOT, source, cwd=scratch)
    objects = shutil.copytree(source / "fixtures" / "objs", scratch / "objects")
    # With no format named, `build` makes the sdist and then the wheel from it.
    run(install(scratch / "builder", "build") / "python", "-m", "build", "--outdir", dist, source, cwd=scratch)
    ways = {"wheel": next(dist.glob("*.whl")), "sdist": next(dist.glob("*.tar.gz")), "git": f"git+{source.as_uri()}"}
    pdbs = set()
    for way, requirement in ways.items():
        programs = install(scratch / way, requirement)
        run(programs / "python", "-c", IMPORT_ALL, *modules_in(source), cwd=objects)
        pdbs |= link_fixtures(programs, objects)
        print(f"{way}: installs and links", flush=True)
    if len(pdbs) != 1:
        sys.exit("the PDBs differ between the installations or the hashers")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="typemerge-packaging-") as name:
        check(Path(name).resolve())
