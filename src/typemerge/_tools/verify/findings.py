"""What `verify` reports."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypeAlias

from typemerge._base.errors import Malformed
from typemerge._base.results import Result
from typemerge._base.text import printable

# docs/inspect.md says what each demands.
Rule: TypeAlias = Literal[
    "msf-header", "msf-directory", "page-owners", "free-pages", "info-stream", "named-streams", "map-counts",
    "identity", "names-lookup", "names-free-slot", "type-buckets", "type-layout", "type-hash-stream", "type-offsets",
    "type-hash-range", "type-hash-values", "type-adjusters", "type-records", "id-strings", "dbi-layout", "file-info",
    "module-files", "contribution-version", "contribution-order", "module-numbers", "module-layout",
    "global-references", "scopes", "symbol-bitmap", "symbol-buckets", "symbol-entries", "symbol-order",
    "procedure-references", "address-map", "frame-data", "symbol-records", "subsections", "file-format",
    "stored-hashes", "old-definitions", "dia",
]  # fmt: skip
Severity: TypeAlias = Literal["error", "warning"]

_MOST_LISTED = 10  # For one file, of one rule and severity.


class Finding(NamedTuple):
    file: str  # "library(member)" for a member of an archive.
    part: str  # The stream or section. If it is empty, the offset is one in the file or member.
    offset: int
    severity: Severity
    rule: str
    message: str

    def __str__(self) -> str:
        place = f"{self.part}+" if self.part else "offset "
        return printable(f"{self.file}: {place}{self.offset:#x}: {self.severity}: {self.message} [{self.rule}]")


class VerifyResult(Result):
    files: tuple[str, ...]
    findings: tuple[Finding, ...]  # For each file, the first few of each rule and severity.
    errors: int  # These two count all findings, listed or not.
    warnings: int
    strict: bool

    _IN_JSON = ("ok", "files", "errors", "warnings", "findings")

    @property
    def ok(self) -> bool:
        return not self.errors and not (self.strict and self.warnings)


class Log:
    """The findings of a file, or of a member of an archive. All are counted, and the first few of a rule are kept."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.by_lld = False
        self.findings: list[Finding] = []
        self.counts: Counter[tuple[str, Severity]] = Counter()

    def at(self, part: str = "", base: int = 0) -> "Place":
        return Place(self, part, base)

    def add(self, finding: Finding) -> None:
        self.counts[finding.rule, finding.severity] += 1
        if self.counts[finding.rule, finding.severity] <= _MOST_LISTED:
            self.findings.append(finding)

    def take_in(self, member: "Log") -> None:
        counts = self.counts + member.counts
        for finding in member.findings:
            self.add(finding)
        self.counts = counts

    def total(self, severity: Severity) -> int:
        return sum(count for key, count in self.counts.items() if key[1] == severity)


class Place(NamedTuple):
    """A stream or section, or a part of one that starts at some offset. The part "" is the file itself."""

    log: Log
    part: str
    base: int

    def shifted(self, offset: int) -> "Place":
        return self._replace(base=self.base + offset)

    def error(self, rule: Rule, offset: int, message: str) -> None:
        self.log.add(Finding(self.log.name, self.part, self.base + offset, "error", rule, message))

    def warning(self, rule: Rule, offset: int, message: str) -> None:
        self.log.add(Finding(self.log.name, self.part, self.base + offset, "warning", rule, message))

    def departure(self, rule: Rule, offset: int, message: str) -> None:
        """A known habit of lld: a warning in a PDB that it wrote, and an error in any other."""
        if self.log.by_lld:
            self.warning(rule, offset, f"{message} (lld is known to do this)")
        else:
            self.error(rule, offset, message)

    @contextmanager
    def reading(self, rule: Rule) -> Iterator[None]:
        """If the block meets bytes that cannot be read, that breaks `rule`, and checking goes on after the block."""
        try:
            yield
        except Malformed as fault:
            self.error(rule, fault.offset, fault.cause)
