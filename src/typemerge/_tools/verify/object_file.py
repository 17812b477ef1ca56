"""Checks the debug sections of one object. It is judged alone: no type server or /Yc object is looked for."""

from typing import NamedTuple

from typemerge._base.errors import Malformed
from typemerge._tools.verify._symbols import ModuleChecker, check_relocations, find_subsections
from typemerge._tools.verify._types import Targets, check_types
from typemerge._tools.verify.findings import Log, Place, Rule
from typemerge.codeview._kinds import Subsection
from typemerge.codeview._types import TypeRecords
from typemerge.codeview.references import (
    C13_SIGNATURE,
    OLD_SIGNATURES,
    PrecompReference,
    ServerReference,
    read_end_precomp,
    read_reference,
)
from typemerge.coff._object import ObjectFile
from typemerge.ghash import debug_h
from typemerge.ghash.hashed import HashedTypes

_START = len(C13_SIGNATURE)
_RELOCATION_SIZE = 10


class _Section(NamedTuple):
    name: str
    data: memoryview
    place: Place
    number: int


def check_object(data: memoryview, log: Log) -> None:
    with log.at().reading("file-format"):
        coff, sections, left = ObjectFile(data), [], len(data)
        for spelled, number, offset, size in coff.find(b".debug$"):
            name = spelled.decode("latin-1")
            place = log.at(f"section {number} ({name})")
            # Sections that share their bytes would also let a small file cost any amount of work.
            left -= size + _RELOCATION_SIZE * check_relocations(coff, number, size, place)
            if left < 0:
                raise Malformed(offset, "the debug sections overlap")
            if size:
                sections.append(_Section(name, data[offset : offset + size], place, number))
        _check_symbols(coff, sections, _check_types(coff, sections))


def _has_signature(coff: ObjectFile, section: _Section, rule: Rule) -> bool:
    signature = section.data[:_START]
    if signature in OLD_SIGNATURES:
        if not coff.find(b".idata$"):  # lib.exe writes such sections into import libraries to this day.
            section.place.warning(rule, 0, "the format is that of Visual C++ 6 or earlier, and is not checked")
    elif signature != C13_SIGNATURE:
        section.place.error(rule, 0, "the section does not start with the signature 4")
    return signature == C13_SIGNATURE


def _check_types(coff: ObjectFile, sections: list[_Section]) -> Targets:
    """Return what the symbols' indices may name."""
    found = [s for name in (".debug$P", ".debug$T") for s in sections if s.name == name and s.data != C13_SIGNATURE]
    if not found:
        return Targets(TypeRecords(b""), TypeRecords(b""))
    section, *others = found
    for other in others:
        other.place.warning("type-layout", 0, f"linkers read only one section of types, here section {section.number}")
    if _has_signature(coff, section, "type-layout"):
        data, place = section.data[_START:], section.place.shifted(_START)
        with place.reading("type-layout"):
            reference, start = read_reference(data)
            if not isinstance(reference, ServerReference):
                own = section._replace(data=data[start:], place=place.shifted(start))
                return _check_records(own, reference, [s for s in sections if s.name == ".debug$H"])
    return Targets(None, None)


def _check_records(section: _Section, reference: PrecompReference | None, hashes: list[_Section]) -> Targets:
    name, data, place, _ = section
    with place.reading("type-layout"):
        records, errors = TypeRecords(data), place.log.total("error")
        targets = Targets(records, records, reference.records if reference else 0)
        check_types(records, targets, place)
        if not reference and name == ".debug$P":
            if read_end_precomp(data) is None:
                place.error("type-layout", len(data), "the precompiled types have no LF_ENDPRECOMP")
        elif not reference and hashes and place.log.total("error") == errors:  # Linkers ignore those of the others.
            _check_stored_hashes(hashes[0].data, records, hashes[0].place)
        return targets
    return Targets(None, None)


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


def _check_symbols(coff: ObjectFile, sections: list[_Section], targets: Targets) -> None:
    """All sections share one string table and one list of checksums, which may stand anywhere."""
    readable: list[_Section] = []
    tables: dict[Subsection, tuple[memoryview, Place]] = {}
    for section in sections:
        if section.name == ".debug$S" and _has_signature(coff, section, "subsections"):
            with section.place.reading("subsections"):
                for kind in (Subsection.DEBUG_S_STRINGTABLE, Subsection.DEBUG_S_FILECHKSMS):
                    for start, end in find_subsections(section.data, _START, kind):
                        if kind in tables:
                            section.place.error("subsections", start, f"the object has a second {kind.name}")
                        tables.setdefault(kind, (section.data[start:end], section.place.shifted(start)))
                readable.append(section)
    if strings := tables.get(Subsection.DEBUG_S_STRINGTABLE):
        targets.set_strings(bytes(strings[0]))
    checker = ModuleChecker(targets)
    if checksums := tables.get(Subsection.DEBUG_S_FILECHKSMS):
        checker.read_checksums(*checksums)
    for section in readable:
        with section.place.reading("subsections"):
            checker.check_subsections(section.data, _START, section.place)
