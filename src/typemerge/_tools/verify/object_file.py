"""Checks the debug sections of one object. It is judged alone: no type server or /Yc object is looked for."""

from typemerge._base.errors import Malformed
from typemerge._inputs.objects import Section
from typemerge._tools.verify._symbols import ModuleChecker, find_subsections
from typemerge._tools.verify._tables import check_relocations
from typemerge._tools.verify._types import Indices, check_types
from typemerge._tools.verify.findings import Log, Place, Rule, reading
from typemerge.codeview._kinds import Subsection
from typemerge.codeview._types import TypeRecords
from typemerge.codeview.references import (
    C13_SIGNATURE,
    OLD_SIGNATURES,
    ServerReference,
    read_end_precomp,
    read_reference,
)
from typemerge.coff._object import ObjectFile
from typemerge.ghash import debug_h
from typemerge.ghash.hashed import HashedTypes

_START = len(C13_SIGNATURE)
_RELOCATION_SIZE = 10


class _Object:
    def __init__(self, data: memoryview, log: Log) -> None:
        self.data = data
        self.log = log
        self.coff = ObjectFile(data)
        self.sections = [Section(name.decode("latin-1"), *rest) for name, *rest in self.coff.find(b".debug$")]

    def named(self, *names: str) -> list[Section]:
        return [section for section in self.sections if section.name in names and section.size]

    def content(self, section: Section) -> memoryview:
        return self.data[section.offset : section.offset + section.size]

    def place(self, section: Section) -> Place:
        return self.log.at(f"section {section.number} ({section.name})")


def check_object(data: memoryview, log: Log) -> None:
    with reading(log.at(""), "file-format"):
        coff = _Object(data, log)
        _check_extents(coff)
        _check_symbols(coff, _check_types(coff))


def _check_extents(coff: _Object) -> None:
    """Sections that share their bytes would also let a small file cost any amount of work."""
    left = len(coff.data)
    for section in coff.sections:
        relocations = check_relocations(coff.coff, section.number, section.size, coff.place(section))
        left -= section.size + _RELOCATION_SIZE * relocations
        if left < 0:
            raise Malformed(section.offset, "the debug sections overlap")


def _has_signature(coff: _Object, section: Section, rule: Rule) -> bool:
    signature = coff.content(section)[:_START]
    if signature in OLD_SIGNATURES:
        if not coff.coff.find(b".idata$"):  # lib.exe writes such sections into import libraries to this day.
            coff.place(section).warning(rule, 0, "the format is that of Visual C++ 6 or earlier, and is not checked")
    elif signature != C13_SIGNATURE:
        coff.place(section).error(rule, 0, "the section does not start with the signature 4")
    return signature == C13_SIGNATURE


def _check_types(coff: _Object) -> Indices:
    """Return what the symbols' indices may name."""
    sections = sorted(s for s in coff.named(".debug$P", ".debug$T") if coff.content(s) != C13_SIGNATURE)
    if not sections:
        nothing = TypeRecords(b"")
        return Indices(nothing, nothing)
    section, *others = sections
    for other in others:
        cause = f"linkers read only one section of types, here section {section.number}"
        coff.place(other).warning("type-layout", 0, cause)
    if _has_signature(coff, section, "type-layout"):
        data, place = coff.content(section)[_START:], coff.place(section).shifted(_START)
        with reading(place, "type-layout"):
            reference, start = read_reference(data)
            if not isinstance(reference, ServerReference):
                return _check_records(
                    coff, section, data[start:], reference and reference.records, place.shifted(start)
                )
    return Indices(None, None)


def _check_records(coff: _Object, section: Section, data: memoryview, borrowed: int | None, place: Place) -> Indices:
    with reading(place, "type-layout"):
        records, errors = TypeRecords(data), coff.log.total("error")
        indices = Indices(records, records, borrowed or 0)
        check_types(records, indices, place)
        if borrowed is None and section.name == ".debug$P":
            if read_end_precomp(data) is None:
                place.error("type-layout", len(data), "the precompiled types have no LF_ENDPRECOMP")
        elif borrowed is None and coff.log.total("error") == errors:  # Linkers ignore the hashes of the others.
            for hashes in coff.named(".debug$H")[:1]:
                _check_stored_hashes(coff.content(hashes), records, coff.place(hashes))
        return indices
    return Indices(None, None)


def _check_stored_hashes(data: memoryview, records: TypeRecords, place: Place) -> None:
    """A linker trusts these, so a stale one merges different types in silence."""
    try:
        stored = debug_h.read_debug_h(data, records)
    except debug_h.UnusableHashes as refusal:
        (place.error if refusal.damaged else place.warning)("stored-hashes", 0, refusal.reason)
        return
    computed = HashedTypes.compute(records, stored.hasher, fold_shapes=stored.folded)
    # Irregular records are hashed after repairs, which their producer did not make.
    if computed.is_regular and computed.digests.values != stored.values:
        width = stored.hasher.width
        for at in range(0, len(stored.values), width):
            if computed.digests.values[at : at + width] != stored.values[at : at + width]:
                cause = f"the digest is not that of the record at {_START + records.offset(at // width):#x}"
                place.error("stored-hashes", debug_h.HEADER.size + at, cause)
                return  # Every record that names this one differs too.


def _check_symbols(coff: _Object, indices: Indices) -> None:
    """All sections share one string table and one list of checksums, which may stand anywhere."""
    readable: list[tuple[memoryview, Place]] = []
    tables: dict[Subsection, tuple[memoryview, Place]] = {}
    for section in coff.named(".debug$S"):
        if _has_signature(coff, section, "subsections"):
            data, place = coff.content(section), coff.place(section)
            with reading(place, "subsections"):
                for kind in (Subsection.DEBUG_S_STRINGTABLE, Subsection.DEBUG_S_FILECHKSMS):
                    for start, end in find_subsections(data, _START, kind):
                        if kind in tables:
                            place.error("subsections", start, f"the object has a second {kind.name}")
                        tables.setdefault(kind, (data[start:end], place.shifted(start)))
                readable.append((data, place))
    strings = tables.get(Subsection.DEBUG_S_STRINGTABLE)
    checker = ModuleChecker(indices, strings[0] if strings else b"", linked=False)
    if checksums := tables.get(Subsection.DEBUG_S_FILECHKSMS):
        checker.read_checksums(*checksums)
    for data, place in readable:
        with reading(place, "subsections"):
            checker.check_subsections(data, _START, place)
