"""`verify --dia`: what Microsoft's own reader says of a PDB."""

from collections.abc import Iterable, Iterator

from typemerge._base.errors import UsageError
from typemerge._base.files import open_input
from typemerge._tools.dia.facts import Fact, read_facts
from typemerge._tools.verify.findings import Log
from typemerge.coff.identify import FileKind, identify


def check_with_dia(paths: Iterable[str]) -> Iterator[Log]:
    pdbs = [path for path in paths if identify(open_input(path)[1]) is FileKind.PDB]
    if not pdbs:
        raise UsageError("--dia needs a PDB among the files")
    for path, facts in zip(pdbs, read_facts(pdbs), strict=True):
        log = Log(path)
        for fact in sorted(fact for fact in facts if fact.topic == "error"):
            log.at(_part(fact)).error("dia", 0, fact.error_text)
        for fact in sorted(fact for fact in facts if fact.topic in ("Function", "PublicSymbol") and not fact.scope):
            for way in ("name", "address"):
                if fact._replace(topic=f"{fact.topic} by {way}", detail="") not in facts:
                    log.at(_part(fact)).warning("dia", 0, f"DIA does not find {fact.name} by its {way}")
        yield log


def _part(fact: Fact) -> str:
    return f"module {fact.module}" if fact.module else ""
