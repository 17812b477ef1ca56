"""Checks the DBI stream's own tables, and the streams of frame data that it names."""

from itertools import pairwise
from typing import NamedTuple

from typemerge._base.files import Buffer
from typemerge._tools.verify._globals import check_contributions
from typemerge._tools.verify.findings import Log, Place
from typemerge.pdb import dbi as layout
from typemerge.pdb._addresses import CONTRIBUTION_SIZE, FPO_SIZE, FRAME_DATA_SIZE
from typemerge.pdb.container.msf import NO_STREAM, words
from typemerge.pdb.container.reader import ContainerReader
from typemerge.pdb.cursor import U32
from typemerge.pdb.dbi import DbiHeader, ModuleInfo, Substream, Substreams, read_dbi_header, read_modules

_CONTRIBUTIONS_V2 = 0xF13151E4  # Adds the section's number in its object.
_CONTRIBUTION_WIDTHS = {layout.CONTRIBUTIONS_V60: CONTRIBUTION_SIZE, _CONTRIBUTIONS_V2: CONTRIBUTION_SIZE + 4}
# Name, bytes of an entry, and whether lld sorts the entries.
_FRAME_STREAMS = {
    layout.SLOT_FPO: ("FPO", FPO_SIZE, False),
    layout.SLOT_FRAME_DATA: ("frame data", FRAME_DATA_SIZE, True),
}


class DbiStream(NamedTuple):
    header: DbiHeader
    substreams: Substreams
    modules: list[ModuleInfo]

    def debug_stream(self, slot: int) -> int:
        """The number of the stream in this slot of the debug header, or NO_STREAM."""
        entry = self.substreams.debug_header.data[2 * slot : 2 * slot + 2]
        return int.from_bytes(entry, "little") if len(entry) == 2 else NO_STREAM


def read_dbi(data: Buffer) -> DbiStream | None:
    if (header := read_dbi_header(data)) is None:
        return None
    places = layout.locate_substreams(header, len(data)).values()
    parts = (Substream(offset, memoryview(data)[offset : offset + size]) for offset, size in places)
    return DbiStream(header, Substreams._make(parts), read_modules(header, data))


def check_dbi(msf: ContainerReader, log: Log) -> DbiStream | None:
    """None if the stream is empty, as in a type server, or cannot be read."""
    place, dbi = log.at("DBI"), None
    with place.reading("dbi-layout"):
        dbi = read_dbi(msf.stream(layout.STREAM))
    if dbi:
        _check_layout(msf, dbi, place)
        _check_contributions(dbi.substreams.contributions, len(dbi.modules), _is_link_exes(msf, dbi), place)
        _check_frame_streams(msf, dbi, log)
    return dbi


def _check_layout(msf: ContainerReader, dbi: DbiStream, place: Place) -> None:
    last = dbi.substreams.debug_header
    end = last.offset + len(last.data)
    if end != msf.sizes[layout.STREAM]:
        place.error("dbi-layout", end, f"{msf.sizes[layout.STREAM] - end:,} bytes follow the last substream")
    for part in dbi.substreams[:4]:
        if len(part.data) % 4:
            place.error("dbi-layout", part.offset, f"the substream's {len(part.data):,} bytes are no multiple of 4")
    section_map = dbi.substreams.section_map
    if section_map.data != layout.mended_section_map(section_map.data):
        cause = "the section map's absolute entry has a frame, so DIA finds no address in the image's last section"
        place.warning("dbi-layout", section_map.offset, f"{cause}; 'typemerge edit' mends that")
    header = dbi.header
    named = [(0, stream) for stream in (header.globals_stream, header.publics_stream, header.records_stream)]
    named += [(last.offset + 2 * slot, dbi.debug_stream(slot)) for slot in range(layout.DEBUG_HEADER_SLOTS)]
    for at, stream in named:
        if stream != NO_STREAM and stream >= len(msf.sizes):
            place.error("dbi-layout", at, f"stream {stream} is named, and does not exist")


def _is_link_exes(msf: ContainerReader, dbi: DbiStream) -> bool:
    """The linker names itself in the second symbol of its own module."""
    stream = next((module.stream for module in dbi.modules if module.name == "* Linker *"), NO_STREAM)
    return b"Microsoft (R) LINK" in bytes(msf.stream(stream)[:256])


def _check_contributions(part: Substream, module_count: int, by_link_exe: bool, place: Place) -> None:
    if not part.data:
        return
    version, entries = int.from_bytes(part.data[: U32.size], "little"), part.data[U32.size :]
    if (width := _CONTRIBUTION_WIDTHS.get(version)) is None:
        place.error("contribution-version", part.offset, f"the contributions have the unknown version {version:#x}")
    elif len(entries) % width:
        place.error("contribution-version", part.offset, f"the contributions do not take {width} bytes each")
    else:
        check_contributions(entries, width, module_count, by_link_exe, place.shifted(part.offset + U32.size))


def _check_frame_streams(msf: ContainerReader, dbi: DbiStream, log: Log) -> None:
    for slot, (name, width, lld_sorts) in _FRAME_STREAMS.items():
        stream = dbi.debug_stream(slot)
        data, place = msf.stream(stream), log.at(f"stream {stream} ({name})")
        if len(data) % width:
            place.error("frame-data", 0, f"{len(data):,} bytes are no whole number of entries of {width}")
            continue
        report = place.error if lld_sorts else place.departure
        for number, (before, start) in enumerate(pairwise(words(data)[:: width // U32.size]), 1):
            if start < before:
                report("frame-data", number * width, f"address {start:#x} is below the one before it")
