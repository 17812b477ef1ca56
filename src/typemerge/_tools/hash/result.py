"""What `typemerge hash` reports."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias, get_args

from typemerge._base.results import TimedResult

Status: TypeAlias = Literal["hashed", "stripped", "current", "stale", "skipped"]


class HashedInput(NamedTuple):
    """What became of one object, archive member or PDB."""

    name: str
    status: Status
    reason: str  # What a skipped input has, or what is wrong with stale hashes.


@dataclass(frozen=True, kw_only=True, eq=False)
class HashResult(TimedResult):
    errors: tuple[str, ...]  # One for each file that failed and is as it was. Its objects are not in `inputs`.
    warnings: tuple[str, ...]
    inputs: tuple[HashedInput, ...] = field(repr=False)
    files_changed: tuple[str, ...] = field(repr=False)

    _IN_JSON = ("ok", "counts", "inputs", "files_changed", "errors", "warnings", "phases")

    @property
    def counts(self) -> dict[str, int]:
        """How many inputs were hashed, stripped, current, stale or skipped."""
        found = Counter(hashed.status for hashed in self.inputs)
        return {status: found[status] for status in get_args(Status)}

    @property
    def ok(self) -> bool:
        return not self.errors and not self.counts["stale"]
