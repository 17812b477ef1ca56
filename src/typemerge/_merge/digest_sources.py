"""Decides where each input's digests come from. Nothing is recomputed without a reason that the user can be shown."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Literal, NamedTuple, TypeAlias

from typemerge._base.errors import InputError
from typemerge._base.files import Buffer, StrPath, exists, open_input
from typemerge._inputs.objects import InputObject
from typemerge.codeview._types import TypeRecords
from typemerge.ghash.cache import DigestCache
from typemerge.ghash.debug_h import UnusableHashes, read_debug_h
from typemerge.ghash.hashed import Base, Digests, HashedTypes
from typemerge.ghash.hashers import AUTO, KEY_WIDTH, WHILE_SCANNING, Hasher, HashFunction, find_hasher
from typemerge.ghash.merger import Merger, PendingRun
from typemerge.ghash.sidecar import SUFFIX, Sidecar, entry_key

HashSource: TypeAlias = Literal["stored", "sidecar", "computed"]

_IRREGULAR = "its records need reordering or repair"


class DigestOrigin(NamedTuple):
    """Where one input's digests came from."""

    source: HashSource
    reason: str = ""  # Why they were computed.
    damaged: tuple[str, ...] = ()  # What is wrong with stored hashes that were passed over.


class RecordSource(NamedTuple):
    """The object or PDB that records come from."""

    path: str
    obj: InputObject | None = None
    debug_h: Buffer | None = None


_NONE_STORED = DigestOrigin("computed", "it has no stored hashes")


class DigestSources:
    """Tries .debug$H, a sidecar and the cache in turn, and hashes the records if none of them serves."""

    def __init__(self, choice: str | HashFunction, cache: StrPath | None = None, use_debug_h: bool = True) -> None:
        self._use_debug_h = use_debug_h
        self.hasher = find_hasher(choice)
        # Stored digests of any algorithm are faster than computing the fastest.
        self._any_algorithm = choice == AUTO
        self._cache = None if cache is None else DigestCache(os.fspath(cache))
        self._cache_warned = False
        self.computing = WHILE_SCANNING if choice == AUTO and cache is None else self.hasher
        self._with_sidecar: set[str] = set()
        # The members of an archive share one. Each may hold a descriptor, so few stay open.
        self._open_sidecar = lru_cache(maxsize=8)(open_sidecar)

    def begin(self, paths: Iterable[str]) -> None:
        """Call this before each batch of inputs, with their files."""
        self._with_sidecar = {path for path in set(paths) if exists(f"{path}{SUFFIX}")}
        if self._with_sidecar:  # Digests of one hasher merge faster, and a /Yu object's sidecar needs its header's.
            self.computing = self.hasher

    def likely_hasher(self, record_source: RecordSource) -> Hasher | None:
        return None if record_source.debug_h is not None and self._use_debug_h else self.computing

    def look_up(
        self, merger: Merger, records: TypeRecords, base: Base | None, record_source: RecordSource
    ) -> tuple[PendingRun, DigestOrigin]:
        """Take the merger's first step with the cheapest digests that hold."""
        refusals: list[tuple[str, bool]] = []  # Not the exceptions, whose tracebacks would keep files mapped.

        def origin(source: HashSource) -> DigestOrigin:
            reasons = ", and ".join(dict.fromkeys(reason for reason, _ in refusals)) or _NONE_STORED.reason
            damaged = tuple(reason for reason, warn in refusals if warn)
            return DigestOrigin(source, reasons if source == "computed" else "", damaged)

        for source, read in self._beside(records, base, record_source):
            try:
                return self._look_up_with(merger, records, base, read()), origin(source)
            except UnusableHashes as refusal:
                refusals.append((refusal.reason, refusal.damaged))
        if not refusals and not self._cache:
            return merger.look_up(HashedTypes.compute(records, self.computing, base)), _NONE_STORED
        hasher = base.digests.hasher if base else self.computing
        cache = self._cache if hasher.registered else None
        if cache:
            key = entry_key(records, base, hasher)
            try:
                digests = cache.get(key, hasher, records.count)
                return self._look_up_with(merger, records, base, digests), origin("sidecar")
            except UnusableHashes as refusal:
                refusals.append((refusal.reason, False))  # The entry is about to be replaced.
        elif self._cache:
            refusals.append(("the cache takes only hashers that are registered by name", False))
        types = HashedTypes.compute(records, hasher, base)
        if cache and types.is_regular:
            cache.put(key, types.digests)
        elif cache:
            refusals.append((_IRREGULAR, False))
        return merger.look_up(types), origin("computed")

    def finish(self, warn: Callable[[str], None]) -> None:
        """Call this after each batch of inputs."""
        self._open_sidecar.cache_clear()
        if self._cache:
            self._cache.trim()
            if self._cache.write_failure and not self._cache_warned:
                self._cache_warned = True
                warn(f"{self._cache.folder}: cannot add to the cache: {self._cache.write_failure}")

    def _beside(
        self, records: TypeRecords, base: Base | None, record_source: RecordSource
    ) -> Iterator[tuple[HashSource, Callable[[], Digests]]]:
        own, obj, debug_h = record_source
        if obj and debug_h is not None and self._use_debug_h:
            yield "stored", partial(self._from_section, records, base, obj, debug_h)
        # A thin archive's member may have the archive's sidecar or one of its own.
        for path in (obj.library, own) if obj and obj.library not in (None, own) else (own,):
            if path in self._with_sidecar:
                yield "sidecar", partial(self._from_sidecar, records, base, f"{path}{SUFFIX}")

    @staticmethod
    def _look_up_with(merger: Merger, records: TypeRecords, base: Base | None, digests: Digests) -> PendingRun:
        pending = merger.look_up(HashedTypes(records, digests, base))
        # Records that were found equal earlier ones, which were checked then.
        if not records.are_regular(pending.misses):
            raise UnusableHashes(_IRREGULAR)
        return pending

    def _from_section(self, records: TypeRecords, base: Base | None, obj: InputObject, debug_h: Buffer) -> Digests:
        if base or obj.precompiled:
            raise UnusableHashes(".debug$H is not used with precompiled headers")
        digests = read_debug_h(debug_h, records)
        self._check_choice(".debug$H", digests.hasher)
        return digests

    def _from_sidecar(self, records: TypeRecords, base: Base | None, path: str) -> Digests:
        sidecar = self._open_sidecar(path)
        hasher = sidecar.hasher()
        self._check_choice(path, hasher)
        if base and hasher != base.digests.hasher:
            raise UnusableHashes(
                f"{path} holds {hasher.name}, and the records that it continues have {base.digests.hasher.name}"
            )
        return sidecar.digests(entry_key(records, base, hasher), hasher, records.count)

    def _check_choice(self, holder: str, hasher: Hasher) -> None:
        if hasher != self.hasher and not self._any_algorithm:
            asked = self.hasher.name if self.hasher.registered else "a function"
            raise UnusableHashes(f"{holder} holds {hasher.name}, and {asked} was asked for")
        if hasher != self.hasher and hasher.width < KEY_WIDTH:  # The merger compares records only for the link's own.
            raise UnusableHashes(f"{holder} holds {hasher.name}, whose digests are too short to trust")


def open_sidecar(path: str) -> Sidecar:
    try:
        return Sidecar(path, open_input(path)[1])
    except InputError as error:
        raise UnusableHashes(str(error), damaged=True) from None
