"""Runs cases until one fails, and prints a line for each that passed. run.py starts it."""

import faulthandler
import os
import random
import resource
import shutil
import sys
import time
from array import array
from importlib import import_module
from pathlib import Path

from sanitizers import ROOT

from typemerge._base import files, session

MOST_SECONDS = 30
MOST_GROWTH_MB = 128  # Of the peak, in one case. No case's files reach 1 MB.


def read_exactly(descriptor: int, offset: int, size: int) -> memoryview:
    """A mapping runs on to the end of its page and `bytes` by one NUL, and either would hide an overrun."""
    data = os.pread(descriptor, size, offset)
    exact = memoryview(array("B", b"\0") * len(data))
    exact[:] = data
    return exact.toreadonly()


def peak_mb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def work(folder: Path, seed: str, turns: range, deadline: float, targets: list[str]) -> None:
    sys.path.append(str(ROOT / "tests"))  # For the builders of records, objects and PDBs.
    jobs = import_module("jobs")
    cases = [import_module(f"targets.{target}").case for target in targets]
    files._map = read_exactly
    session._LEAST_BYTES_FOR_THREADS = 0
    faulthandler.enable()
    for turn in turns:
        if time.time() >= deadline:
            return
        number, which = divmod(turn, len(targets))
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        os.chdir(folder)
        jobs.accepted.clear()
        before = peak_mb()
        faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
        cases[which](random.Random(f"{seed} {targets[which]} {number}"))
        faulthandler.cancel_dump_traceback_later()
        if peak_mb() - before > MOST_GROWTH_MB:
            sys.exit(f"the peak memory rose from {before} to {peak_mb()} MB")
        if left := list(folder.rglob("typemerge-*.tmp")):
            sys.exit(f"a temporary file stayed: {left[0]}")
        print("accepted" if any(jobs.accepted) else "refused", flush=True)


if __name__ == "__main__":
    place, chosen_seed, first, end, until, *names = sys.argv[1:]
    work(Path(place), chosen_seed, range(int(first), int(end)), float(until), names)
