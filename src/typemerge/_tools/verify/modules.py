"""Checks the streams of a PDB's modules, one at a time, and the DBI's list of their source files."""

from functools import cache
from itertools import accumulate, pairwise

from typemerge._base.errors import Malformed
from typemerge._tools.verify._symbols import ModuleChecker, find_subsections
from typemerge._tools.verify._types import Targets
from typemerge._tools.verify.dbi_stream import DbiStream
from typemerge._tools.verify.findings import Log, Place
from typemerge._tools.verify.names import name_at
from typemerge._tools.verify.symbol_tables import check_symbol_tables
from typemerge.codeview._kinds import Subsection
from typemerge.pdb.container.msf import NO_STREAM
from typemerge.pdb.container.reader import ContainerReader
from typemerge.pdb.cursor import U32, Cursor
from typemerge.pdb.dbi import COUNTS, ModuleInfo, ModuleParts


def check_symbols_and_lines(msf: ContainerReader, dbi: DbiStream, targets: Targets, strings: bytes, log: Log) -> None:
    global_records = check_symbol_tables(msf, dbi, targets, log)
    files, file_names = _check_file_info(dbi, log.at("DBI", dbi.substreams.file_info.offset))

    @cache
    def agree(listed: int, checksummed: int) -> bool:
        """A name that is not there has its finding already."""
        one, other = name_at(file_names, listed), name_at(strings, checksummed)
        return one == other or None in (one, other)

    owners: dict[int, int] = {}
    for number, module in enumerate(dbi.modules):
        in_dbi, place = log.at("DBI", module.offset), log.at(f"stream {module.stream} (module {module.name})")
        if not _has_own_stream(module, number, owners, len(msf.sizes), in_dbi):
            continue
        with place.reading("module-layout"):
            data, checker = msf.stream(module.stream), ModuleChecker(targets)
            parts = module.split(data)
            if data:
                with place.reading("global-references"):
                    cursor = Cursor(data, len(data) - len(parts.rest))
                    cursor.take(cursor.u32("the size of the global references"), "the list of global references")
            names = _check_lines(parts, checker, place.shifted(parts.c13_offset))
            if files and names is not None and not module.c11_bytes:
                if len(files[number]) != len(names):
                    counts = f"{len(files[number]):,} files and {len(names):,} checksums"
                    in_dbi.error("module-files", 0, f"{module.name} has {counts}")
                elif not all(agreed := list(map(agree, files[number], names))):
                    at = agreed.index(False)
                    in_dbi.error("module-files", 0, f"file {at} of {module.name} is not the file of its checksum {at}")
            procedures = checker.check_symbols(parts.symbols, place)
            if global_records:
                global_records.check_references(number, parts.symbols, procedures)


def _check_file_info(dbi: DbiStream, place: Place) -> tuple[list[memoryview], bytes]:
    """For each module the offsets of its files' names, and those names. Nothing, if they cannot be read."""
    if data := dbi.substreams.file_info.data:
        with place.reading("file-info"):
            cursor = Cursor(data)
            module_count, _ = cursor.unpack(COUNTS, "the file info")
            if module_count != len(dbi.modules):
                raise Malformed(0, f"the file info counts {module_count:,} modules, not {len(dbi.modules):,}")
            cursor.take(2 * module_count, "the file info")  # The starts, which wrap and which no reader uses.
            starts = list(accumulate(cursor.take(2 * module_count, "the file info").cast("H"), initial=0))
            listed = place.shifted(cursor.offset)
            offsets = cursor.take(U32.size * starts[-1], "the list of file names").cast("I")
            strings = bytes(data[cursor.offset :])
            last_end = strings.rfind(b"\0")
            for number, offset in enumerate(offsets):
                if offset > last_end:
                    listed.error("file-info", U32.size * number, f"no terminated file name is at offset {offset:#x}")
            return [offsets[start:end] for start, end in pairwise(starts)], strings
    return [], b""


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


def _check_lines(parts: ModuleParts, checker: ModuleChecker, place: Place) -> list[int] | None:
    """Return the offsets of the files' names, or None if the subsections cannot be told apart."""
    with place.reading("subsections"):
        found = find_subsections(parts.c13, 0, Subsection.DEBUG_S_FILECHKSMS)
        if len(found) > 1:
            place.error("module-files", found[1][0], "the module has a second subsection of checksums")
        start, end = found[0] if found else (0, 0)
        names = checker.read_checksums(parts.c13[start:end], place.shifted(start))
        checker.check_subsections(parts.c13, 0, place)
        return names
    return None
