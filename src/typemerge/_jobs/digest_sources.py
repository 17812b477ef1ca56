"""Decides where each input's digests come from. Nothing is recomputed without a reason that the user can be shown."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

from typemerge._base.files import StrPath
from typemerge._inputs.units import Unit
from typemerge.codeview._types import TypeRecords
from typemerge.ghash.debug_h import Unusable, read_debug_h
from typemerge.ghash.hashed import Base, HashedTypes
from typemerge.ghash.hashers import AUTO, HashFunction, find_hasher
from typemerge.ghash.merger import Merger, Merging

HashSource: TypeAlias = Literal["stored", "sidecar", "computed"]


class Origin(NamedTuple):
    source: HashSource
    reason: str = ""  # Why they were computed.
    damaged: bool = False


class DigestSources:
    def __init__(self, choice: str | HashFunction, cache: StrPath | None = None) -> None:
        self.hasher = find_hasher(choice)
        # Stored digests of any algorithm are faster than computing the fastest.
        self._any_algorithm = choice == AUTO

    def look_up(
        self, merger: Merger, records: TypeRecords, base: Base | None, unit: Unit | None
    ) -> tuple[Merging, Origin]:
        """Take the merger's first step with the cheapest digests that hold. `unit` is None for a PDB's records."""
        try:
            merging = merger.look_up(self._stored(records, base, unit))
            # Records that were found equal earlier ones, which were checked then.
            if records.are_regular(merging.misses):
                return merging, Origin("stored")
            origin = Origin("computed", "its records need reordering or repair")
        except Unusable as refusal:
            origin = Origin("computed", refusal.reason, refusal.damaged)
        return merger.look_up(HashedTypes.compute(records, self.hasher, base)), origin

    def _stored(self, records: TypeRecords, base: Base | None, unit: Unit | None) -> HashedTypes:
        if unit is None or unit.hashes is None:
            raise Unusable("it has no stored hashes")
        if base or unit.precompiled:
            raise Unusable(".debug$H is not used with precompiled headers")
        digests = read_debug_h(unit.view(unit.hashes), records)
        if not self._any_algorithm and digests.hasher != self.hasher:
            raise Unusable(f".debug$H holds {digests.hasher.name}, and {self.hasher.name} was asked for")
        return HashedTypes(records, digests, base)
