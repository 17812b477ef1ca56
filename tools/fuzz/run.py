"""Fuzzes the parsers through the public jobs, with the kernels built under AddressSanitizer and UBSan.

    python tools/fuzz/run.py --seconds 300 --seed 7

A finding is a crash, an exception other than TypemergeError, a hang, or memory out of proportion. Its files and log
are kept, and the exit status is 1. A case depends only on the seed, its target and its number.

To add a target, put a module in targets/ with a function `case(rng)` that writes its inputs to the working folder and
runs jobs on them through `jobs.attempt`.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import sanitizers

HERE = Path(__file__).resolve().parent
TARGETS = sorted(path.stem for path in (HERE / "targets").glob("[a-z]*.py"))
MOST_FINDINGS = 20


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--seconds", type=float, default=math.inf, help="stop after this long, not counting the build")
    length.add_argument("--cases", type=int, default=sys.maxsize // 2, help="stop after this many cases of each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--target", action="append", choices=TARGETS, help="may be repeated; the default is all")
    parser.add_argument("--build", type=Path, help="keep the build in this folder, so that the next run reuses it")
    parser.add_argument("--plain", action="store_true", help="fuzz the typemerge that Python finds, with no sanitizer")
    parser.add_argument("--findings", type=Path, default=sanitizers.ROOT / "build" / "findings")
    return parser.parse_args()


def fuzz(options: argparse.Namespace, scratch: Path) -> int:
    environment = os.environ | ({} if options.plain else sanitizers.build((options.build or scratch).resolve()))
    targets = options.target or TARGETS
    deadline = time.time() + options.seconds
    # The targets take turns, so one count stands for a case's number and its target.
    turn, end = options.first * len(targets), (options.first + options.cases) * len(targets)
    outcomes: Counter[tuple[str, str]] = Counter()
    findings = 0
    while turn < end and time.time() < deadline and findings < MOST_FINDINGS:
        command = [sys.executable, HERE / "worker.py", scratch / "case", options.seed, turn, end, deadline, *targets]
        worker = subprocess.run(list(map(str, command)), env=environment, capture_output=True, errors="replace")
        for outcome in worker.stdout.splitlines():
            outcomes[targets[turn % len(targets)], outcome] += 1
            turn += 1
        if worker.returncode:
            number, which = divmod(turn, len(targets))
            outcomes[targets[which], "finding"] += 1
            keep_finding(options, targets[which], number, scratch / "case", worker.stderr)
            turn, findings = turn + 1, findings + 1
    print(f"{'target':16}{'accepted':>10}{'refused':>10}{'findings':>10}")
    for target in targets:
        print(f"{target:16}" + "".join(f"{outcomes[target, name]:10,}" for name in ("accepted", "refused", "finding")))
    return findings


def keep_finding(options: argparse.Namespace, target: str, number: int, case: Path, log: str) -> None:
    kept = options.findings / f"{target}-{options.seed}-{number}"
    case.mkdir(exist_ok=True)
    shutil.copytree(case, kept, dirs_exist_ok=True)
    (kept / "log.txt").write_text(log, encoding="utf-8")
    print(f"{log}\n{kept}: repeat with --target {target} --seed {options.seed} --first {number} --cases 1\n")


if __name__ == "__main__":
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="typemerge-fuzz-") as folder:
        sys.exit(1 if fuzz(arguments, Path(folder)) else 0)
