"""Which of one PDB's facts another lacks, apart from those in which two linkers may rightly differ."""

from bisect import bisect_right
from collections import defaultdict

from typemerge._tools.dia.facts import Fact

# lld defines these for MinGW and leaves them out of its map.
MARKERS = ("__data_start__", "__data_end__", "__bss_start__", "__bss_end__")


def missing_facts(reference: set[Fact], other: set[Fact]) -> list[Fact]:
    """The facts of `reference` that `other` lacks, in order."""
    covered = _coverage(other)
    named = {fact.address for fact in other if fact.topic == "PublicSymbol"}
    names = {fact.name for fact in other if fact.topic == "PublicSymbol"}
    # lld sorts the entries of .pdata after it has noted whose they are.
    sorted_late = [
        range(f.address, f.address + int(f.detail)) for f in reference if (f.topic, f.name) == ("section", ".pdata")
    ]
    missing = []
    for fact in reference - other:
        if fact.topic == "contribution":
            is_anyones = is_the_linkers(fact.module) or any(fact.address in group for group in sorted_late)
            runs = covered[None if is_anyones else fact.module]
            at = bisect_right(runs, fact.address, key=lambda run: run[0])
            is_there = at > 0 and fact.address + int(fact.detail) <= runs[at - 1][1]
        elif fact.topic.startswith("PublicSymbol"):  # A map leaves out aliases.
            is_there = fact.name not in names and (fact.address in named or fact.name in MARKERS)
        else:  # Each tool gives its own name and command line.
            is_there = fact.topic in ("CompilandDetails", "CompilandEnv") and is_the_linkers(fact.module)
        if not is_there and fact.topic not in ("error", "section"):
            missing.append(fact)
    return sorted(missing)


def is_the_linkers(module: str) -> bool:
    return module == "* Linker *" or module.startswith("Import:") or module.lower().endswith((".dll", ".exe"))


def _coverage(facts: set[Fact]) -> defaultdict[str | None, list[list[int]]]:
    """The runs of bytes that each module contributes, and under None those of all.

    Linkers cut them up differently, and may claim any for themselves.
    """
    covered: defaultdict[str | None, list[list[int]]] = defaultdict(list)
    for start, size, module in sorted((f.address, int(f.detail), f.module) for f in facts if f.topic == "contribution"):
        for runs in (covered[module], covered[None]):
            if runs and start <= runs[-1][1]:
                runs[-1][1] = max(runs[-1][1], start + size)
            else:
                runs.append([start, start + size])
    return covered
