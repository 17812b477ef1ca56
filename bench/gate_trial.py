"""Try the regression gate on live timings: unchanged links must pass it, and slower ones must be caught.

    python bench/gate_trial.py [--trials N] [--mode against|compare]

Each trial is one `typemerge bench link --max-regression 10%` on x1-types. The slower links are made by a copy of the
package that has had a regression put in: it burns CPU time as it finishes the PDB, 30% of a whole unchanged link.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import corpus

import typemerge
from typemerge._tools.bench.measure import TYPEMERGE, join_command

SLOWDOWN = 0.3
PHASE = "link/write PDB"
REGRESSION = """

def _slowly(self, *arguments, _finish=PdbWriter.finish, **options):
    from time import thread_time_ns

    end = thread_time_ns() + {extra_ns}
    while thread_time_ns() < end:
        pass
    return _finish(self, *arguments, **options)


PdbWriter.finish = _slowly
"""


def copy_package(folder: Path, addition: str = "") -> Path:
    shutil.copytree(Path(typemerge.__file__).parent, folder / "typemerge")
    with open(folder / "typemerge" / "pdb" / "writer.py", "a") as source:
        source.write(addition)
    return folder


def bench_link(package: Path, *words: object) -> tuple[int, dict]:
    command = [*TYPEMERGE, "bench", "link", *map(str, words), "--json", "-"]
    done = subprocess.run(command, env={**os.environ, "PYTHONPATH": str(package)}, stdout=subprocess.PIPE)
    if not done.stdout:
        sys.exit(done.returncode)
    return done.returncode, json.loads(done.stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=10, help="of each kind (default: 10)")
    parser.add_argument("--mode", choices=("against", "compare"), default="against", help="(default: against)")
    parser.add_argument("--dir", type=Path, default=corpus.USUAL_ROOT, help="where the corpus is kept")
    options = parser.parse_args()
    corpus.build(options.dir.resolve(), ["x1"])
    inputs = f"@{options.dir.resolve() / 'x1-types' / 'objs.rsp'}"
    passed = caught = named = 0
    with tempfile.TemporaryDirectory(prefix="typemerge-gate-") as folder:
        scratch = Path(folder)
        unchanged, baseline = copy_package(scratch / "unchanged"), scratch / "baseline.json"
        usual_ns = bench_link(unchanged, inputs, "--runs", 30, "--save", baseline)[1]["link"]["medians"]["wall_ns"]
        slower = copy_package(scratch / "slower", REGRESSION.format(extra_ns=round(SLOWDOWN * usual_ns["value"])))
        old_link = [*TYPEMERGE, "link", inputs, "-o", str(scratch / "old.pdb")]
        old = join_command(["env", f"PYTHONPATH={unchanged}", *old_link])
        gate = ["--against", old] if options.mode == "against" else ["--compare", baseline]
        print("| trial | link | runs | exit status | grounds |\n|--:|---|--:|--:|---|")
        for trial in range(1, options.trials + 1):
            for package in (unchanged, slower):
                status, report = bench_link(package, inputs, *gate, "--max-regression", "10%")
                runs = sum(not run["warmup"] for run in report["link"]["runs"])
                print(f"| {trial} | {package.name} | {runs} | {status} | {report['reason']} |", flush=True)
                passed += package is unchanged and status == 0
                caught += package is slower and status == 1
                named += package is slower and status == 1 and report["comparisons"][-1]["phase"] == PHASE
    print(f"\nOf {options.trials} each: {passed} unchanged passed; {caught} slower caught, {named} in '{PHASE}'.")
    return 0 if passed == caught == options.trials else 1


if __name__ == "__main__":
    sys.exit(main())
