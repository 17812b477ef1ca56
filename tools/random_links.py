"""Compares our PDB with lld's for small random programs. The tests run the first few dozen seeds.

    python tools/random_links.py 0 2000

The files of each seed that fails are kept, and the exit status is then 1. `lld-link @lld.rsp` repeats its link.
"""

import argparse
import contextlib
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.random_links import HONEST, Programs, judge_seed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, help="the seed after the last")
    parser.add_argument("--all", action="store_true", help="show and keep every seed that differs from lld at all")
    arguments = parser.parse_args()
    root = Path(tempfile.mkdtemp(prefix="random-links-"))
    programs, kinds = Programs(root), Counter[str]()
    for seed in range(arguments.first, arguments.end):
        folder = root / str(seed)
        folder.mkdir()
        with contextlib.chdir(folder):
            kind, details = judge_seed(seed, programs)
        kinds[kind] += 1
        if kind not in HONEST or (kind != "same" and arguments.all):
            print(f"seed {seed}: {kind}, in {folder}", *details[:4], sep="\n    ", flush=True)
        else:
            shutil.rmtree(folder)
    print(", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common()))
    if not any(path.name.isdigit() for path in root.iterdir()):
        shutil.rmtree(root)
    return not set(kinds) <= set(HONEST)


if __name__ == "__main__":
    sys.exit(main())
