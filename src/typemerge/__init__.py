"""typemerge merges the CodeView debug info of COFF objects into a PDB.

The names in `__all__` are the whole public interface; every module below this one may change.
"""

# This file imports nothing, not even `typing`: a build pays for it on every call of the drop-in linker.
TYPE_CHECKING = False

if TYPE_CHECKING:  # "X as X" tells a type checker that the name is public.
    # isort: off
    from typemerge._base.errors import (
        InputError as InputError,
        LimitError as LimitError,
        OutputError as OutputError,
        TypemergeError as TypemergeError,
        UsageError as UsageError,
    )
    from typemerge._base.spans import Span as Span
    from typemerge._link.job import link as link
    from typemerge._link.result import LinkResult as LinkResult
    from typemerge._merge.types import MergedInput as MergedInput
    from typemerge._tools.bench.hashers import BenchHashResult as BenchHashResult, bench_hash as bench_hash
    from typemerge._tools.bench.links import BenchLinkResult as BenchLinkResult, bench_link as bench_link
    from typemerge._tools.diff.job import DiffResult as DiffResult, diff as diff
    from typemerge._tools.edit.job import EditResult as EditResult, edit as edit
    from typemerge._tools.explain.dump import DumpResult as DumpResult, dump as dump
    from typemerge._tools.explain.odr import OdrResult as OdrResult, odr as odr
    from typemerge._tools.explain.stats import StatsResult as StatsResult, stats as stats
    from typemerge._tools.hash.job import HashResult as HashResult, add_hashes as add_hashes
    from typemerge._tools.info.job import InfoResult as InfoResult, info as info
    from typemerge._tools.pack.job import PackResult as PackResult, pack as pack
    from typemerge._tools.publish.job import PublishResult as PublishResult, publish as publish
    from typemerge._tools.verify.findings import Finding as Finding, VerifyResult as VerifyResult
    from typemerge._tools.verify.job import verify as verify

    __version__: str
else:
    # Loaded on first use, so that no command pays at start-up for the others.
    _NAMES = {
        "_base.errors": ["InputError", "LimitError", "OutputError", "TypemergeError", "UsageError"],
        "_base.spans": ["Span"],
        "_base.version": ["__version__"],
        "_link.job": ["link"],
        "_link.result": ["LinkResult"],
        "_merge.types": ["MergedInput"],
        "_tools.bench.hashers": ["BenchHashResult", "bench_hash"],
        "_tools.bench.links": ["BenchLinkResult", "bench_link"],
        "_tools.diff.job": ["DiffResult", "diff"],
        "_tools.edit.job": ["EditResult", "edit"],
        "_tools.explain.dump": ["DumpResult", "dump"],
        "_tools.explain.odr": ["OdrResult", "odr"],
        "_tools.explain.stats": ["StatsResult", "stats"],
        "_tools.hash.job": ["HashResult", "add_hashes"],
        "_tools.info.job": ["InfoResult", "info"],
        "_tools.pack.job": ["PackResult", "pack"],
        "_tools.publish.job": ["PublishResult", "publish"],
        "_tools.verify.findings": ["Finding", "VerifyResult"],
        "_tools.verify.job": ["verify"],
    }
    _HOMES = {name: module for module, names in _NAMES.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'typemerge' has no attribute '{name}'")
        return getattr(import_module(f"typemerge.{_HOMES[name]}"), "VERSION" if name == "__version__" else name)

    def __dir__() -> list[str]:
        return __all__
