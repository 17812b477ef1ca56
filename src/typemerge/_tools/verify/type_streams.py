"""Checks TPI and IPI, their hash streams, and that no definition is from before an edit."""

from typemerge._base.errors import Malformed
from typemerge._base.text import decode
from typemerge._merge._uses import UNUSED, Uses
from typemerge._tools.explain._survey import fingerprints
from typemerge._tools.verify._types import Targets, check_hash_values, check_types
from typemerge._tools.verify.findings import Log, Place
from typemerge._tools.verify.names import check_map, name_at
from typemerge.codeview._kinds import FIRST_INDEX, FORWARD_REFERENCE, SCOPED, Leaf
from typemerge.codeview._types import TypeRecords
from typemerge.codeview.references import RECORD_PREFIX
from typemerge.pdb import tpi
from typemerge.pdb._hashes import name_hash
from typemerge.pdb.container.reader import ContainerReader
from typemerge.pdb.cursor import U32, Cursor
from typemerge.pdb.info import PAIR, read_map
from typemerge.pdb.tpi import TpiHeader

_BUCKET_COUNTS = range(0x1000, 0x40000)


def check_type_streams(msf: ContainerReader, has_ipi: bool, strings: bytes, log: Log) -> Targets:
    numbers = {"TPI": tpi.TPI_STREAM} | ({"IPI": tpi.IPI_STREAM} if has_ipi else {})
    headers, records = {}, {}
    for name, number in numbers.items():
        with log.at(name).reading("type-layout"):
            headers[name], data = tpi.read_tpi(msf.stream(number))
            with log.at(name, tpi.HEADER.size).reading("type-layout"):
                records[name] = TypeRecords(data)
                if (declared := headers[name].end_index - FIRST_INDEX) != (count := records[name].count):
                    log.at(name).error("type-layout", 0, f"the header counts {declared:,} records, not {count:,}")
    targets = Targets(records.get("TPI"), records.get("IPI" if has_ipi else "TPI"), linked=True)
    targets.set_strings(strings)
    for name, found in records.items():
        check_types(found, targets, log.at(name, tpi.HEADER.size))
        _check_hashes(msf, headers[name], found, has_ipi, strings, log.at(name))
    return targets


def _check_hashes(
    msf: ContainerReader, header: TpiHeader, records: TypeRecords, has_ipi: bool, strings: bytes, in_header: Place
) -> None:
    if header.key_size != U32.size or header.buckets not in _BUCKET_COUNTS:
        cause = f"the keys have {header.key_size} bytes and {header.buckets:#x} buckets, not 4 and 0x1000 to 0x3ffff"
        in_header.error("type-buckets", 0, cause)
        return
    if header.hash_stream >= len(msf.sizes):  # The .NET compilers have no records, and give each part the size -1.
        if records.count:
            in_header.error("type-hash-stream", 0, "the records have no hash stream")
        return
    if records.count and not header.pairs_size:
        in_header.error("type-hash-stream", 0, "the records have no index offset, so none can be found")
    data = msf.stream(header.hash_stream)
    place = in_header.log.at(f"stream {header.hash_stream} ({in_header.part} hashes)")
    with place.reading("type-offsets"):
        pairs = _part(data, header.pairs_offset, header.pairs_size, "the list of index offsets")
        _check_index_offsets(records, pairs, place.shifted(header.pairs_offset))
        if len(pairs) % PAIR.size:
            raise Malformed(header.pairs_offset, f"{len(pairs):,} bytes are no whole number of index offsets")
    with place.reading("type-hash-range"):
        values = _part(data, header.values_offset, header.values_size, "the list of hash values")
        if len(values) != U32.size * records.count:
            raise Malformed(header.values_offset, f"{len(values):,} bytes of hashes are for {records.count:,} records")
        check_hash_values(records, values, header.buckets, has_ipi, place.shifted(header.values_offset))
        if header.adjusters_size:
            _check_adjusters(data, header, values, strings, place)


def _check_index_offsets(records: TypeRecords, pairs: memoryview, place: Place) -> None:
    previous = 0
    for at in range(0, len(pairs) - len(pairs) % PAIR.size, PAIR.size):
        index, offset = PAIR.unpack_from(pairs, at)
        if at == 0 and index != FIRST_INDEX:
            place.error("type-offsets", at, f"the first index offset is for {index:#x}, not for 0x1000")
        elif index <= previous:
            place.error("type-offsets", at, f"index {index:#x} follows {previous:#x}")
        elif not 0 <= index - FIRST_INDEX < records.count or records.offset(index - FIRST_INDEX) != offset:
            place.error("type-offsets", at, f"record {index:#x} does not start at offset {offset:#x}")
        previous = index


def _part(data: memoryview, offset: int, size: int, what: str) -> memoryview:
    """The offset of an empty part means nothing."""
    return Cursor(data, offset if size else 0).take(size, what)


def _check_adjusters(data: memoryview, header: TpiHeader, values: memoryview, strings: bytes, place: Place) -> None:
    """An adjuster says which of several records with one name comes first."""
    at = header.adjusters_offset
    with place.reading("type-adjusters"):
        _part(data, at, header.adjusters_size, "the map of adjusters")
        cursor = Cursor(data[: at + header.adjusters_size], at)
        table = read_map(cursor, "the map of adjusters")
        if cursor.left:
            place.error("type-adjusters", cursor.offset, f"{cursor.left:,} bytes follow the map of adjusters")
        for position in check_map(table, [offset & 0xFFFF for offset, _ in table.pairs], place, at):
            place.error("type-adjusters", at, f"a search does not reach the slot of adjuster {position}")
        for offset, index in table.pairs:
            value = values[U32.size * (index - FIRST_INDEX) :][: U32.size] if index >= FIRST_INDEX else b""
            if offset >= len(strings) or not strings[offset]:
                place.error("type-adjusters", at, f"/names has no name at offset {offset:#x}")
            elif (name := name_at(strings, offset)) and value != U32.pack(name_hash(name) % header.buckets):
                place.error("type-adjusters", at, f"record {index:#x} is not in the chain of its adjuster's name")


def check_definitions(targets: Targets, has_code: bool, log: Log) -> None:
    """Call this after the symbols were checked. An object has an S_UDT for each class that it uses, and lld and
    typemerge keep those. link.exe does not, so its PDBs do not tell which classes are used."""
    types, items = targets.records
    if types is None or items is None or types is items:
        return
    uses = Uses()
    uses.add(targets.named, 0)
    uses.complete(types, items)
    layouts = memoryview(fingerprints(types)).cast("Q")
    place = log.at("TPI", tpi.HEADER.size)
    for (name, _), tags in uses.namesakes(types).items():
        ranks = {number: rank for number, rank, properties in tags if not properties & (FORWARD_REFERENCE | SCOPED)}
        used = {layouts[number]: number for number, rank in ranks.items() if rank != UNUSED}
        for number in (number for number in ranks if used and layouts[number] not in used):
            # An enum has no S_UDT. It may have been used by code that was discarded, as all is in a type library.
            is_enum = RECORD_PREFIX.unpack_from(types.record(number))[1] == Leaf.LF_ENUM
            cause = (
                f"the symbols use {decode(name)} as {FIRST_INDEX + max(used.values()):#x} defines it, but a debugger"
                f" may take {FIRST_INDEX + number:#x}, which has another layout and which no symbol uses"
            )
            if has_code or not is_enum:
                (place.warning if is_enum else place.error)("old-definitions", types.offset(number), cause)
