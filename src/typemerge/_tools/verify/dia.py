"""`verify --dia`: what Microsoft's own reader says of a PDB."""

from __future__ import annotations

from dataclasses import replace

from typemerge._base.errors import UsageError
from typemerge._base.files import open_input
from typemerge._tools.dia.facts import Fact, read_facts
from typemerge._tools.verify._log import MOST_KEPT
from typemerge._tools.verify.findings import Finding, VerifyResult
from typemerge.coff.identify import FileKind, identify

_RULE = "dia"


def add_dia_findings(result: VerifyResult) -> VerifyResult:
    pdbs = [path for path in result.files if identify(open_input(path)[1]) is FileKind.PDB]
    if not pdbs:
        raise UsageError("--dia needs a PDB among the files")
    for path, facts in zip(pdbs, read_facts(pdbs), strict=True):
        errors = [
            Finding(path, _part(fact), 0, "error", _RULE, fact.error_text)
            for fact in sorted(fact for fact in facts if fact.topic == "error")
        ]
        warnings = [
            Finding(path, _part(fact), 0, "warning", _RULE, f"DIA does not find {fact.name} by its {way}")
            for fact in sorted(fact for fact in facts if fact.topic in ("Function", "PublicSymbol") and not fact.scope)
            for way in ("name", "address")
            if fact._replace(topic=f"{fact.topic} by {way}", detail="") not in facts
        ]
        result = replace(
            result,
            findings=(*result.findings, *errors[:MOST_KEPT], *warnings[:MOST_KEPT]),
            errors=result.errors + len(errors),
            warnings=result.warnings + len(warnings),
        )
    return result


def _part(fact: Fact) -> str:
    return f"module {fact.module}" if fact.module else ""
