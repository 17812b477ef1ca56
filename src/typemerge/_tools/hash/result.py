"""What `typemerge hash` reports."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

from typemerge._base.spans import Timeline
from typemerge._tools.hash.files import Status

JSON_VERSION = 1


class HashedInput(NamedTuple):
    """What became of one object, archive member or PDB."""

    name: str
    status: Status
    reason: str  # What a skipped input has, or what is wrong with stale hashes.


@dataclass(frozen=True, kw_only=True, eq=False)
class HashResult:
    errors: tuple[str, ...]  # One for each file that failed and is as it was. Its objects are not in `inputs`.
    warnings: tuple[str, ...]
    inputs: tuple[HashedInput, ...] = field(repr=False)
    files_read: tuple[str, ...] = field(repr=False)
    files_changed: tuple[str, ...] = field(repr=False)
    _timeline: Timeline = field(repr=False)

    @property
    def counts(self) -> dict[str, int]:
        """How many inputs were hashed, stripped, current, stale or skipped."""
        found = Counter(hashed.status for hashed in self.inputs)
        return {status: found[status] for status in get_args(Status)}

    @property
    def ok(self) -> bool:
        return not self.errors and not self.counts["stale"]

    def as_json(self) -> dict[str, Any]:
        """What `--json` writes."""
        return {
            "version": JSON_VERSION,
            "ok": self.ok,
            "counts": self.counts,
            "inputs": [hashed._asdict() for hashed in self.inputs],
            "files_changed": list(self.files_changed),
            "errors": list(self.errors),
            "warnings": list(self.warnings),
            "phases": self._timeline.totals(),
        }
