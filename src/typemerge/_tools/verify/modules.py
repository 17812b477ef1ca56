"""Checks the streams of a PDB's modules, one at a time."""

from typemerge._tools.verify._symbols import ModuleChecker, find_subsections
from typemerge._tools.verify._tables import first_other_name
from typemerge._tools.verify._types import Indices
from typemerge._tools.verify.dbi_stream import check_file_info
from typemerge._tools.verify.findings import Log, Place, reading
from typemerge._tools.verify.symbol_tables import check_symbol_tables
from typemerge.codeview._kinds import Subsection
from typemerge.pdb.container.msf import NO_STREAM
from typemerge.pdb.container.reader import ContainerReader
from typemerge.pdb.cursor import U32, Cursor
from typemerge.pdb.dbi_reader import DbiStream, ModuleInfo, ModuleParts


def check_symbols_and_lines(msf: ContainerReader, dbi: DbiStream, indices: Indices, strings: bytes, log: Log) -> None:
    checker = ModuleChecker(indices, strings, linked=True)
    global_records = check_symbol_tables(msf, dbi, checker, log)
    files = check_file_info(dbi, log)
    owners: dict[int, int] = {}
    for number, module in enumerate(dbi.modules):
        if not _has_own_stream(module, number, owners, len(msf.sizes), log.at("DBI", module.offset)):
            continue
        place = log.at(f"stream {module.stream} (module {module.name})")
        with reading(place, "module-layout"):
            data = msf.stream(module.stream)
            parts = module.split(data)
            if data:
                with reading(place, "global-references"):
                    cursor = Cursor(data, len(data) - len(parts.rest))
                    cursor.take(cursor.u32("the size of the global references"), "the list of global references")
            names = _check_lines(parts, checker, place.shifted(parts.c13_offset))
            if files and names is not None and not module.c11_bytes:
                listed = files.offsets[number]
                if len(listed) != len(names):
                    counts = f"{len(listed) // U32.size:,} files and {len(names) // U32.size:,} checksums"
                    log.at("DBI").error("module-files", module.offset, f"{module.name} has {counts}")
                elif (other := first_other_name(listed, files.strings, names, strings)) is not None:
                    cause = f"file {other} of {module.name} is not the file of its checksum {other}"
                    log.at("DBI").error("module-files", module.offset, cause)
            checker.check_symbols(parts.symbols, place)
            if global_records:
                global_records.check_references(number, parts.symbols)


def _has_own_stream(module: ModuleInfo, number: int, owners: dict[int, int], stream_count: int, place: Place) -> bool:
    """Also true of a module that rightly has none."""
    if module.stream == NO_STREAM:
        if not (module.symbol_bytes or module.c11_bytes or module.c13_bytes):
            return True
        cause = "has symbols or lines, and no stream"
    elif module.stream >= stream_count:
        cause = f"has stream {module.stream}, which does not exist"
    elif owners.setdefault(module.stream, number) != number:
        cause = f"shares stream {module.stream} with module {owners[module.stream]}"
    else:
        return True
    place.error("module-numbers", 0, f"{module.name} {cause}")
    return False


def _check_lines(parts: ModuleParts, checker: ModuleChecker, place: Place) -> bytes | None:
    """Return the offsets of the files' names, or None if the subsections cannot be told apart."""
    with reading(place, "subsections"):
        found = find_subsections(parts.c13, 0, Subsection.DEBUG_S_FILECHKSMS)
        if len(found) > 1:
            place.error("module-files", found[1][0], "the module has a second subsection of checksums")
        start, end = found[0] if found else (0, 0)
        names = checker.read_checksums(parts.c13[start:end], place.shifted(start))
        checker.check_subsections(parts.c13, 0, place)
        return names
    return None
