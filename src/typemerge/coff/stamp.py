"""Gives an image the debug record that names its PDB, and changes nothing that the program can see.

A stamp is planned before the PDB is written, because the PDB holds a copy of the section headers.
"""

import struct
import zlib
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple, cast

from typemerge._base.errors import InputError
from typemerge._base.text import encode
from typemerge.coff.image import (
    DEBUG_ENTRY,
    IMAGE_DEBUG_TYPE_CODEVIEW,
    IMAGE_DEBUG_TYPE_REPRO,
    IMAGE_DEBUG_TYPE_VC_FEATURE,
    RSDS,
    SECTION_HEADER,
    SYMBOL_SIZE,
    DebugEntry,
    Image,
    ImageSection,
)

# Starts the space that `reserving_object` reserves in an image for the debug directory and record. Its size follows.
_RESERVED = struct.Struct("<16sI")
_RESERVED_MARK = bytes.fromhex("7d2b6c90e14a4f3c") + b"typemrge"

_READ_ONLY_DATA = 0x40000040
_ALIGN_4 = 0x300000
_ONLY_DATA = 0x11  # The @feat.00 of a converted resource. x86's /safeseh wants the low bit of every object.
_ACCESS = 0xE2000000  # Write, read, execute and discardable.
_READ, _WRITE = 0x40000000, 0x80000000
_MOST_DEBUG_ENTRIES = 9  # The data of VC_FEATURE counts as one.
_LARGEST_FILE_ALIGNMENT = 1 << 16  # The format's own limit.
_U16, _U32, _DIRECTORY = struct.Struct("<H"), struct.Struct("<I"), struct.Struct("<II")
_STRIDE = 1 << 20
_PIECE = 8 << 20


class Stamp(NamedTuple):
    image: Image
    path: bytes
    sections: list[ImageSection]  # As they will be.
    record_at: int  # Offsets are those of the stamped file.
    patches: list[tuple[int, bytes]]
    gap_at: int = 0  # Where a new section's bytes go in,
    gap: int = 0  # and how many they are.
    destination: str | None = None  # Of the stamped file, if it is not to replace the image.
    keeps_timestamp: bool = False
    end: int | None = None  # Where the file is cut off.
    directory: Sequence[tuple[int, DebugEntry]] = ()  # A new debug directory's entries, each with its offset.
    vc_feature: bytes = b""  # The data of a further entry.


def plan_stamp(image: Image, pdb_path: str, reserved: bool = False, vc_feature: bytes = b"") -> Stamp:
    """With `reserved`, the image was linked with `reserving_object`. `vc_feature` adds that debug entry."""
    if image.signed:
        raise InputError(f"{image.name}: the image is signed, and a stamp would break that; stamp first, then sign")
    if image.debug_directory is None:
        raise InputError(f"{image.name}: the optional header has no entry for a debug directory")
    path = encode(pdb_path) + b"\0"
    others = [entry for entry in image.debug_entries if entry.type != IMAGE_DEBUG_TYPE_CODEVIEW]
    size = DEBUG_ENTRY.size * (1 + bool(vc_feature) + len(others)) + len(vc_feature) + RSDS.size + len(path)
    # Only link.exe puts data in a /Brepro entry. Its map repeats the time stamp, and must go on matching the image.
    in_map = not reserved and any(entry.type == IMAGE_DEBUG_TYPE_REPRO and entry.size for entry in others)
    stamp = Stamp(image, path, image.sections, 0, [], keeps_timestamp=in_map, vc_feature=vc_feature)
    planned = (
        (_in_reserved_space(stamp, others, size) if reserved else None)
        or _in_place(stamp)
        or _in_new_section(stamp, others, size)
        or _in_padding(stamp, others, size)
    )
    if planned is None:
        raise InputError(
            f"{image.name}: no room for a debug record of {size} bytes, in a new section or in padding;"
            " shorten --pdb-alt-path, or link with /filealign:4096"
        )
    return planned


def without_symbols(stamp: Stamp) -> Stamp:
    """Also drop the COFF symbol table from the end of the file. Its strings start with the long section names."""
    image = stamp.image
    table, count = image.fields["PointerToSymbolTable"], image.fields["NumberOfSymbols"]
    if not table.value:
        return stamp
    start = table.value + stamp.gap
    size = max((offset + len(name) + 1 for offset, name in image.long_section_names()), default=0)
    names = image.file.view(table.value + SYMBOL_SIZE * count.value, size)[_U32.size :]
    patches = [(count.offset, _U32.pack(0)), (table.offset, _U32.pack(start if size else 0))]
    return stamp._replace(patches=[*stamp.patches, *patches, (start, _U32.pack(size) + names)], end=start + size)


def copy_image(stamp: Stamp, file: BinaryIO) -> None:
    """All of the work that needs no GUID. Each piece is mapped alone, so that the whole never counts as memory."""
    image = stamp.image.file
    for start, end, gap in ((0, stamp.gap_at, stamp.gap), (stamp.gap_at, image.size, 0)):
        for at in range(start, end, _PIECE):
            file.write(image.view(at, min(_PIECE, end - at)))
        file.write(bytes(gap))


def write_stamp(stamp: Stamp, guid: bytes, age: int, file: BinaryIO) -> None:
    """Complete what `copy_image` wrote."""
    checksum = stamp.image.fields["CheckSum"]
    record = RSDS.pack(b"RSDS", guid, age) + stamp.path
    # The program can read the GUID of a record that is replaced, through lld's __buildid.
    old = [(entry.offset, record[: RSDS.size]) for entry in _own_entries(stamp.image) if entry.rva]
    patches = [*old, *stamp.patches, *_directory_patches(stamp, guid), (stamp.record_at, record)]
    for offset, patch in [*patches, (checksum.offset, bytes(_U32.size))]:
        file.seek(offset)
        file.write(patch)
    if stamp.end is not None:
        file.truncate(stamp.end)
    if checksum.value:
        value = _checksum(file)
        file.seek(checksum.offset)
        file.write(_U32.pack(value))


def reserving_object(pdb_path: str, section_name: bytes) -> bytes:
    """An object for any machine that only reserves space for a stamp. It defines nothing that a map would list."""
    size = DEBUG_ENTRY.size * _MOST_DEBUG_ENTRIES + RSDS.size + len(encode(pdb_path)) + 1
    data = _RESERVED.pack(_RESERVED_MARK, size).ljust(size, b"\0")
    start = 20 + SECTION_HEADER.size
    header = struct.pack("<HHIIIHH", 0, 1, 0, start + size, 1, 0, 0)
    # The name is the first string of the string table.
    section = SECTION_HEADER.pack(b"/4", 0, 0, size, start, 0, 0, 0, 0, _READ_ONLY_DATA | _ALIGN_4)
    features = struct.pack("<8sIhHBB", b"@feat.00", _ONLY_DATA, -1, 0, 3, 0)
    return header + section + data + features + _U32.pack(_U32.size + len(section_name) + 1) + section_name + b"\0"


def _directory_patches(stamp: Stamp, guid: bytes) -> list[tuple[int, bytes]]:
    """The new debug directory, and under /Brepro a time stamp that follows a new GUID.

    A symbol store files an image under its time stamp and size, so two that name different PDBs must not share both.
    """
    image = stamp.image
    repro = any(entry.type == IMAGE_DEBUG_TYPE_REPRO for entry in image.debug_entries)
    if not repro or stamp.keeps_timestamp or (image.record and image.record.guid == guid):
        return [(offset, DEBUG_ENTRY.pack(*entry)) for offset, entry in stamp.directory]
    timestamp = zlib.crc32(guid)
    entries = [(offset, DEBUG_ENTRY.pack(*entry._replace(timestamp=timestamp))) for offset, entry in stamp.directory]
    # link.exe's entry holds the hash, which ends with the time stamp.
    hashes = (entry for entry in image.debug_entries if entry.type == IMAGE_DEBUG_TYPE_REPRO and entry.size)
    ends = [entry.offset + entry.size - _U32.size for entry in hashes if not stamp.gap]
    return [*entries, *((offset, _U32.pack(timestamp)) for offset in (image.fields["TimeDateStamp"].offset, *ends))]


def _own_entries(image: Image) -> list[DebugEntry]:
    entries = (entry for entry in image.debug_entries if entry.type == IMAGE_DEBUG_TYPE_CODEVIEW)
    whole = (entry for entry in entries if RSDS.size <= entry.size <= image.file.size - entry.offset)
    return [entry for entry in whole if bytes(image.file.view(entry.offset, 4)) == b"RSDS"]


def _in_place(stamp: Stamp) -> Stamp | None:
    entry = next(iter(_own_entries(stamp.image)), None)
    if entry is None or stamp.image.record is None or entry.size < RSDS.size + len(stamp.path):
        return None
    return stamp._replace(record_at=entry.offset, path=stamp.path.ljust(entry.size - RSDS.size, b"\0"))


def _in_reserved_space(stamp: Stamp, others: list[DebugEntry], size: int) -> Stamp | None:
    data = cast(bytes, stamp.image.file.view().obj)  # Or a mapping, which can be searched as well.
    # Its section may have been merged into any section.
    for section in sorted(stamp.sections, key=lambda section: section.flags & _ACCESS != _READ):
        end = section.raw_offset + section.raw_size
        found = data.rfind(_RESERVED_MARK, section.raw_offset, max(end - size, 0))  # It is near the section's end.
        if found >= 0 and _RESERVED.unpack_from(data, found)[1] >= size:
            return _with_directory(stamp, others, section.rva + found - section.raw_offset, found)
    return None


def _in_new_section(stamp: Stamp, others: list[DebugEntry], size: int) -> Stamp | None:
    image = stamp.image
    header_at = image.section_table + SECTION_HEADER.size * len(image.sections)
    stored = [section for section in image.sections if section.raw_size]
    limit = min([image.headers_size, *(section.raw_offset for section in stored)])
    if not stored or header_at + SECTION_HEADER.size > limit or any(image.file.view(header_at, SECTION_HEADER.size)):
        return None
    if image.file_alignment > _LARGEST_FILE_ALIGNMENT:
        return None
    end = max(section.raw_offset + section.raw_size for section in stored)
    last = image.sections[-1]
    rva = _align(last.rva + (last.virtual_size or last.raw_size), image.section_alignment)
    offset, raw_size = _align(end, image.file_alignment), _align(size, image.file_alignment)
    # With sections aligned to less than a page, the loader needs addresses and offsets to be equal.
    if (image.section_alignment < 4096 and offset != rva) or rva + size >= 1 << 31 or offset + raw_size >= 1 << 31:
        return None
    if any(section.rva + section.raw_size > rva for section in stored):  # A reader would look for the record there.
        return None
    gap = offset + raw_size - end

    def moved(position: int) -> int:
        return (position + gap if position >= end else position) & 0xFFFFFFFF

    section = ImageSection(b".dbgdir", size, rva, raw_size, offset, 0, 0, 0, 0, _READ_ONLY_DATA)
    fields = image.fields
    patches = [
        (header_at, SECTION_HEADER.pack(*section)),
        (fields["NumberOfSections"].offset, _U16.pack(len(image.sections) + 1)),
        (fields["SizeOfImage"].offset, _U32.pack(_align(rva + size, image.section_alignment) & 0xFFFFFFFF)),
        (fields["PointerToSymbolTable"].offset, _U32.pack(moved(fields["PointerToSymbolTable"].value))),
    ]
    stamp = stamp._replace(sections=[*image.sections, section], patches=patches, gap_at=end, gap=gap)
    return _with_directory(stamp, [entry._replace(offset=moved(entry.offset)) for entry in others], rva, offset)


def _in_padding(stamp: Stamp, others: list[DebugEntry], size: int) -> Stamp | None:
    """Between a section's last byte and the end of its data in the file, in a section that cannot be written to."""
    image = stamp.image
    for number, section in sorted(enumerate(image.sections), key=lambda item: item[1].flags & _ACCESS != _READ):
        start = _align(section.virtual_size, 4)
        room = min(section.raw_size, _align(section.virtual_size, image.section_alignment))
        usable = section.flags & (_READ | _WRITE) == _READ and section.name.rstrip(b"\0") != b".reloc"
        if usable and start + size <= room and len(set(image.file.view(section.raw_offset + start, size))) == 1:
            sections = image.sections.copy()
            sections[number] = section._replace(virtual_size=start + size)
            patch = (image.section_table + SECTION_HEADER.size * number, SECTION_HEADER.pack(*sections[number]))
            stamp = stamp._replace(sections=sections, patches=[patch])
            return _with_directory(stamp, others, section.rva + start, section.raw_offset + start)
    return None


def _with_directory(stamp: Stamp, others: list[DebugEntry], rva: int, offset: int) -> Stamp:
    """A new directory at this place, with the record behind it. The other entries' data stays where it is."""
    assert stamp.image.debug_directory is not None
    size = DEBUG_ENTRY.size * (1 + bool(stamp.vc_feature) + len(others))

    def entry(kind: int, length: int, start: int) -> DebugEntry:
        return DebugEntry(0, stamp.image.timestamp, 0, 0, kind, length, rva + start, offset + start)

    record_start = size + len(stamp.vc_feature)
    ours = [entry(IMAGE_DEBUG_TYPE_CODEVIEW, RSDS.size + len(stamp.path), record_start)]
    ours += [entry(IMAGE_DEBUG_TYPE_VC_FEATURE, len(stamp.vc_feature), size)] if stamp.vc_feature else []
    directory = [(offset + DEBUG_ENTRY.size * number, entry) for number, entry in enumerate((*ours, *others))]
    patches = [(stamp.image.debug_directory, _DIRECTORY.pack(rva, size)), (offset + size, stamp.vc_feature)]
    return stamp._replace(record_at=offset + record_start, patches=[*stamp.patches, *patches], directory=directory)


def _checksum(file: BinaryIO) -> int:
    """The 16-bit words summed with end-around carry, plus the length.

    Such a sum is the whole taken as one number, modulo 0xFFFF. pefile's own loops over the words in Python.
    """
    total = 0
    file.seek(0)
    while chunk := file.read(_STRIDE):
        total += int.from_bytes(chunk, "little") % 0xFFFF
    return ((total % 0xFFFF or 0xFFFF) + file.tell()) & 0xFFFFFFFF


def _align(value: int, alignment: int) -> int:
    return value + -value % max(alignment, 1)
