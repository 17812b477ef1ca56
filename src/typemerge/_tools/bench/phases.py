"""Gets the phases out of a command that is one of ours, of this version or another."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from typemerge._base.text import base_name
from typemerge._tools.bench.series import Run, parent_of

# What `typemerge-link /time` prints. The time of a phase ends under "wall ms", and that of a step further right.
_TABLE = re.compile(r"^(phase +wall ms) +thread ms\r?\n((?:.* [\d,]+\.\d\r?\n)+)", re.M)
_ROW = re.compile(r"( *)(\S.*?) +([\d,]+\.\d)")
_LLDS_TABLE = re.compile(r"^(.*: +\d+ ms \( *[\d.]+%\)|-{50})\r?\n", re.M)


def _names(word: str, program: str) -> bool:
    """Not so in `-fuse-ld=bin/typemerge-link`, which is a compiler's option."""
    return not word.startswith("-") and "=" not in word and base_name(word).lower() in (program, f"{program}.exe")


def is_drop_in(words: Sequence[str]) -> bool:
    return any(_names(word, "typemerge-link") for word in words)


def asking_for_phases(words: Sequence[str], report: str) -> list[str]:
    """`typemerge link` is to write them to `report`, and `typemerge-link` to print them."""
    for at, word in enumerate(words[1:], 1):
        if word == "link" and _names(words[at - 1], "typemerge"):
            return [*words[: at + 1], f"--json={report}", *words[at + 1 :]]
    return [*words, "/time"] if is_drop_in(words) else list(words)


def with_reported_phases(run: Run, report: str) -> Run:
    phases: Counter[str] = Counter()
    steps: Counter[str] = Counter()
    # A command that wrote no report, or one of another version, is still timed as a whole.
    with suppress(OSError, ValueError, LookupError, TypeError), open(report, "rb") as file:
        link = json.load(file)
        for row in link["phases"]:
            if row["wall_ns"] is None:
                steps[row["name"]] += int(row["thread_ns"])
            else:
                phases[row["name"]] += int(row["wall_ns"])
        return run._replace(phases=dict(phases), steps=dict(steps), threads=int(link["jobs"]))
    return run


def printed_phases(output: str) -> dict[str, int]:
    """Steps are left out, since the table does not say on how many threads they ran."""
    phases: Counter[str] = Counter()
    path: list[str] = []
    if table := _TABLE.search(output):
        for line in table[2].splitlines():
            if len(line) == len(table[1]) and (row := _ROW.fullmatch(line)):
                path[len(row[1]) // 2 :] = [row[2]]
                phases["/".join(path)] += round(float(row[3].replace(",", "")) * 1e6)
    # The times are rounded, which can make a phase's parts add up to more than it, as in a run that is rejected.
    for name in reversed(phases):
        phases[name] = max(phases[name], sum(ns for part, ns in phases.items() if parent_of(part) == name))
    return dict(phases)


def without_time_tables(output: str) -> str:
    return _LLDS_TABLE.sub("", _TABLE.sub("", output))
