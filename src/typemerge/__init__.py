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
    from typemerge._jobs.link import link
    from typemerge._jobs.link_result import LinkResult
    from typemerge._jobs.merge import MergedInput

# Loaded on first use, so that no command pays at start-up for the others.
_HOMES = {
    "LinkResult": "_jobs.link_result",
    "MergedInput": "_jobs.merge",
    "Span": "_base.spans",
    "add_hashes": "_jobs.hash",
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
    "InputError",
    "LimitError",
    "LinkResult",
    "MergedInput",
    "OutputError",
    "Span",
    "TypemergeError",
    "UsageError",
    "__version__",
    "link",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'typemerge' has no attribute '{name}'")
        return getattr(import_module(f"typemerge.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
