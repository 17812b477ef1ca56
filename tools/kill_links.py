"""Kills incremental links at random moments, and checks that nothing is lost. Needs clang and lld-link.

    python tools/kill_links.py 200

After each kill the PDB must be the old one or the new one, whole, and the next link must equal a full one.
At the first failure the files are kept, and the exit status is 1.
"""

import argparse
import contextlib
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import typemerge

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.edits import Project

PDB, FULL = Path("app.pdb"), Path("full.pdb")
OPTIONS = ["-o", str(PDB), "--incremental", "--image", "app.exe", "--map", "app.map", "--stamp"]


def start_link(inputs: list[str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, "-m", "typemerge", "link", *inputs, *OPTIONS])


def require(condition: object, fault: str) -> None:
    if not condition:
        sys.exit(f"{fault}; the files are in {Path.cwd()}")


def is_new() -> bool:
    return typemerge.verify(PDB).ok and typemerge.diff(PDB, FULL, addresses=True).equal


def kill_a_link(project: Project, delay: float) -> str:
    """Returns how far the link had come."""
    inputs, linked = project.build()
    typemerge.link(inputs, FULL, image=shutil.copy("app.exe", "full.exe"), map="app.map", stamp=True)
    old, temporaries = PDB.read_bytes(), set(Path().glob("*.tmp"))
    with start_link(inputs) as process:
        try:
            require(process.wait(delay) == 0, "a link failed")
            outcome = "ended first"
        except subprocess.TimeoutExpired:
            process.kill()
            outcome = "killed after the commit"
    if outcome != "ended first" and PDB.read_bytes() == old:
        require(typemerge.verify(PDB).ok, "the old PDB does not verify")
        outcome = "killed before writing" if temporaries == set(Path().glob("*.tmp")) else "killed while writing"
    else:
        require(is_new(), "the PDB is neither the old one nor the new one")
    typemerge.link(inputs, PDB, **linked, stamp=True, incremental=True)
    require(is_new(), "the next link differs from a full one")
    return outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kills", type=int, nargs="?", default=200, help="how many links to start (default: 200)")
    parser.add_argument("--seed", type=int, default=0, help="chooses the edits and the moments")
    arguments = parser.parse_args()
    chance, outcomes = random.Random(arguments.seed), Counter[str]()
    root = Path(tempfile.mkdtemp(prefix="kill-links-"))
    with contextlib.chdir(root):
        project, durations = Project(), []
        for _ in range(3):
            inputs, _ = project.build()
            started = time.monotonic()
            require(start_link(inputs).wait() == 0, "a link failed")
            durations.append(time.monotonic() - started)
        for _ in range(arguments.kills):
            part = chance.choice(sorted(project.called))
            project.versions[part] = (project.versions[part] + chance.randint(1, 3)) % 4
            outcomes[kill_a_link(project, chance.uniform(0, min(durations)))] += 1
    print(", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common()))
    print(f"{len(list(root.glob('*.tmp'))):,} temporary files were left")
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
