"""typemerge merges the CodeView debug info of COFF objects into a PDB.

The names in `__all__` are the whole public interface; every module below this one may change.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from typemerge._base.errors import InputError, LimitError, OutputError, TypemergeError, UsageError
from typemerge._base.version import VERSION as __version__

if TYPE_CHECKING:
    from typemerge._base.spans import Span
    from typemerge._jobs.bench.hashers import BenchHashResult, bench_hash
    from typemerge._jobs.bench.links import BenchLinkResult, bench_link
    from typemerge._jobs.diff.job import DiffResult, diff
    from typemerge._jobs.explain.dump import DumpResult, dump
    from typemerge._jobs.explain.odr import OdrResult, odr
    from typemerge._jobs.explain.stats import StatsResult, stats
    from typemerge._jobs.hash.job import add_hashes
    from typemerge._jobs.hash.result import HashResult
    from typemerge._jobs.link import link
    from typemerge._jobs.link_result import LinkResult
    from typemerge._jobs.merge import MergedInput
    from typemerge._jobs.pack.job import PackResult, pack
    from typemerge._jobs.verify.findings import Finding, VerifyResult
    from typemerge._jobs.verify.job import verify

# Loaded on first use, so that no command pays at start-up for the others.
_HOMES = {
    "BenchHashResult": "_jobs.bench.hashers",
    "BenchLinkResult": "_jobs.bench.links",
    "DiffResult": "_jobs.diff.job",
    "DumpResult": "_jobs.explain.dump",
    "Finding": "_jobs.verify.findings",
    "HashResult": "_jobs.hash.result",
    "LinkResult": "_jobs.link_result",
    "MergedInput": "_jobs.merge",
    "OdrResult": "_jobs.explain.odr",
    "PackResult": "_jobs.pack.job",
    "Span": "_base.spans",
    "StatsResult": "_jobs.explain.stats",
    "VerifyResult": "_jobs.verify.findings",
    "add_hashes": "_jobs.hash.job",
    "bench_hash": "_jobs.bench.hashers",
    "bench_link": "_jobs.bench.links",
    "diff": "_jobs.diff.job",
    "dump": "_jobs.explain.dump",
    "link": "_jobs.link",
    "odr": "_jobs.explain.odr",
    "pack": "_jobs.pack.job",
    "stats": "_jobs.explain.stats",
    "verify": "_jobs.verify.job",
}

__all__ = [
    "BenchHashResult",
    "BenchLinkResult",
    "DiffResult",
    "DumpResult",
    "Finding",
    "HashResult",
    "InputError",
    "LimitError",
    "LinkResult",
    "MergedInput",
    "OdrResult",
    "OutputError",
    "PackResult",
    "Span",
    "StatsResult",
    "TypemergeError",
    "UsageError",
    "VerifyResult",
    "__version__",
    "add_hashes",
    "bench_hash",
    "bench_link",
    "diff",
    "dump",
    "link",
    "odr",
    "pack",
    "stats",
    "verify",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'typemerge' has no attribute '{name}'")
        return getattr(import_module(f"typemerge.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
