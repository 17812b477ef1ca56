"""`typemerge bench hash`: the speed and the quality of each hasher, on the user's own records."""

import math
from collections.abc import Callable, Iterable, Sequence
from time import perf_counter_ns
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from typemerge._base.errors import InputError, UsageError
from typemerge._base.files import Buffer, StrPath
from typemerge._base.results import JobResult
from typemerge._base.session import Session
from typemerge._inputs.dependencies import Dependencies, gather
from typemerge._inputs.objects import Scan
from typemerge._merge.digest_sources import DigestOrigin, DigestSources, RecordSource
from typemerge._merge.types import TypeMerge
from typemerge._tools.bench.baseline import describe_machine
from typemerge._tools.bench.estimates import median
from typemerge.codeview._types import TypeRecords
from typemerge.ghash._digests import instructions_of
from typemerge.ghash.hashed import Base, HashedTypes, hash_streams
from typemerge.ghash.hashers import KEY_WIDTH, XXH64, Hasher, HashFunction, find_hasher, hasher_names
from typemerge.ghash.merger import MemoryStream, Merger, PendingRun
from typemerge.pdb.names import StringTable

USUAL_BITS = (32, 24)
KEY_BITS = 8 * KEY_WIDTH
_MOST_LOAD = 0.7  # Keys for each slot, as in a usual table with open addressing.

Keys: TypeAlias = NDArray[np.uint64]


class Collisions(NamedTuple):
    bits: int
    found: int  # Distinct records that would be taken for an earlier one.
    expected: float


class HasherFigures(NamedTuple):
    name: str
    width: int  # The bytes in a digest.
    python_call: bool  # Its times include a call of Python for each record.
    hash_ns: int  # All records on one thread, with finding their indices and putting digests in their place.
    ns_per_record: float
    gb_per_second: float  # Of records as they are in the inputs.
    merge_ns: int  # Reading, hashing and deduplicating on all threads; no PDB is written.
    unevenness: float
    collisions: tuple[Collisions, ...]
    code_path: str  # The processor's special instructions that ran, or "portable", or "Python".


class BenchHashResult(JobResult):
    records: int
    bytes: int
    distinct_records: int
    runs: int
    jobs: int
    machine: dict[str, str]
    hashers: tuple[HasherFigures, ...]

    _IN_JSON = ("records", "bytes", "distinct_records", "runs", "jobs", "machine", "hashers", "warnings")


class _Computing(DigestSources):
    """Passes over stored hashes, and notes how long computing each input's took."""

    def __init__(self, choice: str | HashFunction) -> None:
        super().__init__(choice)
        self.computing = self.hasher
        self.times: list[int] = []

    def look_up(
        self, merger: Merger, records: TypeRecords, base: Base | None, record_source: RecordSource
    ) -> tuple[PendingRun, DigestOrigin]:
        began = perf_counter_ns()
        hashed = HashedTypes.compute(records, self.hasher, base)
        self.times.append(perf_counter_ns() - began)
        return merger.look_up(hashed), DigestOrigin("computed")


def _time(choice: str | HashFunction, jobs: int, scan: Scan, dependencies: Dependencies) -> tuple[int, int]:
    """The time spent hashing, and that of the whole merge."""
    sources = _Computing(choice)
    merge = TypeMerge(Session(jobs), (MemoryStream(), MemoryStream()), StringTable(), sources)
    began = perf_counter_ns()
    merge.merge(scan.objects, dependencies)
    return sum(sources.times), perf_counter_ns() - began


def bench_hash(
    inputs: StrPath | Iterable[StrPath],
    *,
    hashers: str | Iterable[str | HashFunction] = (),
    bits: Iterable[int] = USUAL_BITS,
    runs: int = 3,
    search_paths: StrPath | Iterable[StrPath] = (),
    jobs: int | None = None,
    on_warning: Callable[[str], None] | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> BenchHashResult:
    """Compare hashers on the types of `inputs`.

    Args:
        inputs: Objects, libraries and PDBs, with wildcards and `@file` as on the command line.
        hashers: Names or functions; by default all that are registered.
        bits: The widths at which collisions are counted, as well as at 64.
        runs: Each time is the median of this many.
        search_paths, jobs, on_warning, on_progress: As for `link`.
    """
    widths = sorted({KEY_BITS, *bits}, reverse=True)
    if widths[0] > KEY_BITS or widths[-1] < 1:
        raise UsageError(f"--bits must be from 1 to {KEY_BITS}")
    if runs < 1:
        raise UsageError("--runs must be at least 1")
    session = Session(jobs, on_warning=on_warning)
    choices = [hashers] if isinstance(hashers, str) else hashers
    chosen = {choice: find_hasher(choice) for choice in choices} or _registered(session)
    scan, dependencies = gather(session, inputs, search_paths)

    # Which records are distinct is settled by their bytes. This also warms the page cache.
    distinct = MemoryStream(), MemoryStream()
    merge = TypeMerge(session, distinct, StringTable(), _Computing(XXH64.name), exact=True)
    merge.merge(scan.objects, dependencies)
    records, size = sum(merged.records for merged in merge.inputs), sum(merged.bytes for merged in merge.inputs)
    if not any(stream.count for stream in distinct):
        raise InputError("no input holds CodeView types, so there is nothing to hash")

    times: dict[str | HashFunction, list[tuple[int, int]]] = {choice: [] for choice in chosen}
    for done, choice in enumerate([*chosen] * runs):
        if on_progress:
            on_progress("hashers", done, runs * len(chosen))
        # On several threads, the time of hashing would include waiting for the GIL.
        hash_ns, merge_ns = _time(choice, 1, scan, dependencies)
        if session.jobs > 1:
            _, merge_ns = _time(choice, session.jobs, scan, dependencies)
        times[choice].append((hash_ns, merge_ns))

    figures = []
    for choice, hasher in chosen.items():
        hash_ns, merge_ns = (max(round(median(column).value), 1) for column in zip(*times[choice], strict=True))
        keys = _keys_of(distinct, hasher)
        figures.append(
            HasherFigures(
                name=hasher.name,
                width=hasher.width,
                python_call=callable(hasher.function),
                hash_ns=hash_ns,
                ns_per_record=hash_ns / records,
                gb_per_second=size / hash_ns,
                merge_ns=merge_ns,
                unevenness=unevenness(keys, hasher.width),
                collisions=tuple(count_collisions(keys, width) for width in widths),
                code_path=_code_path(hasher),
            )
        )
    return BenchHashResult(
        records=records,
        bytes=size,
        distinct_records=sum(stream.count for stream in distinct),
        runs=runs,
        jobs=session.jobs,
        machine=describe_machine(),
        hashers=tuple(figures),
        **session.outcome(),
    )


def _code_path(hasher: Hasher) -> str:
    return instructions_of(hasher.function) or "portable" if isinstance(hasher.function, str) else "Python"


def _registered(session: Session) -> dict[str | HashFunction, Hasher]:
    found: dict[str | HashFunction, Hasher] = {}
    for name in hasher_names():
        try:
            found[name] = find_hasher(name)
        except UsageError as error:
            session.warn(f"{error}; it is left out")
    return found


def _keys_of(merged: tuple[MemoryStream, MemoryStream], hasher: Hasher) -> list[Keys]:
    """A digest does not depend on how records are numbered, so the merged ones have those of their originals."""
    streams = hash_streams("the merged types", 0, merged[0].records(), merged[1].records(), hasher)
    return [table_keys(hashed.source_digests().values, hasher.width) for hashed, _ in streams]


def table_keys(digests: Buffer, width: int) -> Keys:
    """As the table takes them: the first eight bytes, little-endian, and zeros where there are fewer."""
    rows = np.frombuffer(digests, np.uint8).reshape(-1, width)[:, :KEY_WIDTH]
    padded = np.zeros((len(rows), KEY_WIDTH), np.uint8)
    padded[:, : rows.shape[1]] = rows
    return padded.view("<u8").ravel()


def count_collisions(streams: Sequence[Keys], bits: int) -> Collisions:
    """Among the low `bits` of the keys. The table keeps the streams apart, so each is counted by itself."""
    found = 0
    for keys in streams:
        cut = np.sort(keys & np.uint64((1 << bits) - 1))
        found += int(np.count_nonzero(cut[1:] == cut[:-1]))
    return Collisions(bits, found, sum(_expected(len(keys), 1 << bits) for keys in streams))


def _expected(draws: int, values: int) -> float:
    """The draws less the distinct values expected among them."""
    if draws < values / 1e6:  # The exact form would lose all its digits.
        return draws * (draws - 1) / (2 * values) if draws else 0.0
    return draws + values * math.expm1(draws * math.log1p(-1 / values))


def unevenness(streams: Sequence[Keys], width: int) -> float:
    """Chi-squared per degree of freedom over the slots of a table that holds the keys: about 1 if they are random.

    The slot is taken from the low bits and from the high bits, and the worse counts.
    """
    keys = np.concatenate(streams)
    bits = max(math.ceil(math.log2(len(keys) / _MOST_LOAD)), 1)
    high = keys >> np.uint64(max(8 * min(width, KEY_WIDTH) - bits, 0))
    low = keys & np.uint64((1 << bits) - 1)
    fills = (np.bincount(slots.astype(np.intp), minlength=1 << bits) for slots in (low, high))
    return max(float(fill.var(ddof=1) / fill.mean()) for fill in fills)
