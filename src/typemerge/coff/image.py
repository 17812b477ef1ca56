"""Linked images (EXE and DLL): their sections and their debug directory. pefile reads the headers."""

import mmap
import struct
from typing import Any, NamedTuple

from typemerge._base.errors import InputError
from typemerge._base.files import InputFile, open_input
from typemerge._base.text import decode
from typemerge.coff.identify import FileKind, identify

DEBUG_ENTRY = struct.Struct("<IIHHIIII")
RSDS = struct.Struct("<4s16sI")  # Signature, GUID and age; the PDB's path follows.
IMAGE_DEBUG_TYPE_CODEVIEW = 2
IMAGE_DEBUG_TYPE_VC_FEATURE = 12
IMAGE_DEBUG_TYPE_REPRO = 16  # The time stamps are hashes, under /Brepro.
SYMBOL_SIZE = 18
SECTION_HEADER = struct.Struct("<8sIIIIIIHHI")

X86, X64, ARM64 = 0x14C, 0x8664, 0xAA64
PROCESSORS = {X86: 0x03, X64: 0xD0, ARM64: 0xF6}  # CodeView's number for each machine that can be placed.

# Data directories.
EXPORT, IMPORT, EXCEPTION, _SECURITY, _DEBUG, _TLS, LOAD_CONFIG, IAT, DELAY_IMPORT = 0, 1, 3, 4, 6, 9, 10, 12, 13
_PE32_PLUS = 0x20B
_LONGEST_NAME = 1 << 16


class ImageSection(NamedTuple):
    name: bytes
    virtual_size: int
    rva: int
    raw_size: int
    raw_offset: int
    relocations: int
    line_numbers: int
    relocation_count: int
    line_number_count: int
    flags: int


class DebugEntry(NamedTuple):
    characteristics: int
    timestamp: int
    major_version: int
    minor_version: int
    type: int
    size: int
    rva: int
    offset: int


class DebugRecord(NamedTuple):
    """What ties an image to its PDB."""

    guid: bytes
    age: int
    path: str


class Field(NamedTuple):
    """A header field that stamping may change."""

    offset: int  # In the file.
    value: int


class Image(NamedTuple):
    """Plain values, so that nothing stays mapped."""

    file: InputFile
    machine: int
    timestamp: int
    base: int
    entry_point: int
    sections: list[ImageSection]
    debug_entries: list[DebugEntry]
    record: DebugRecord | None
    signed: bool
    tls: range  # The addresses of the template for thread-local data.
    linker_written: list[range]  # Data that an object supplies and the linker then fills in.
    section_alignment: int
    file_alignment: int
    headers_size: int
    section_table: int
    debug_directory: int | None  # The offset of its entry among the data directories, if there are that many.
    fields: dict[str, Field]
    directories: dict[int, range]  # The addresses of each data directory, by its number.

    @property
    def name(self) -> str:
        return self.file.path

    def long_section_names(self) -> list[tuple[int, bytes]]:
        """Names of over 8 bytes, each with its offset in the string table. A header gives that as "/4"."""
        table = self.fields["PointerToSymbolTable"].value + SYMBOL_SIZE * self.fields["NumberOfSymbols"].value
        numbers = (section.name[1:].rstrip(b"\0") for section in self.sections if section.name.startswith(b"/"))
        offsets = [int(number) for number in numbers if number.isdigit()]
        return [(at, bytes(self.file.view(table + at, _LONGEST_NAME)).partition(b"\0")[0]) for at in offsets]

    def offset_of(self, rva: int, size: int) -> int | None:
        """Where in the file these addresses are, if they all are."""
        for section in self.sections:
            # Under a small /align, a section's padding in the file reaches past the next section's address.
            stored = min(section.raw_size, section.virtual_size or section.raw_size)
            if section.rva <= rva and rva + size <= section.rva + stored:
                return section.raw_offset + rva - section.rva
        return None


def read_image(path: str) -> Image:
    import pefile

    file, data = open_input(path)
    if identify(data) is not FileKind.IMAGE:
        raise InputError(f"{path}: not an EXE or DLL")
    try:
        # A mapping of our own, since pefile runs the garbage collector to close one of its.
        with open(path, "rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as mapping:
            pe = pefile.PE(data=mapping, fast_load=True)
            image = _describe(pe, file, data)
    except InputError:
        raise
    except Exception as error:  # On damaged headers pefile raises more than its own PEFormatError.
        raise InputError(f"{path}: the headers cannot be read: {str(error).strip(chr(39))}") from None
    if image.section_alignment.bit_count() != 1:
        raise InputError(f"{path}: the section alignment, {image.section_alignment:#x}, is not a power of two")
    end = 0
    for number, section in enumerate(image.sections, 1):
        if section.rva < end:
            raise InputError(f"{path}: section {number} starts before the end of section {number - 1}")
        end = section.rva + section.virtual_size
        if section.raw_size and section.raw_offset + section.raw_size > file.size:
            raise InputError(f"{path}: section {number} runs past the end of the file")
    return image


def _describe(pe: Any, file: InputFile, data: memoryview) -> Image:
    header, optional = pe.FILE_HEADER, pe.OPTIONAL_HEADER
    directories = dict(enumerate(optional.DATA_DIRECTORY))
    extents = {number: range(d.VirtualAddress, d.VirtualAddress + d.Size) for number, d in directories.items()}
    table = optional.get_file_offset() + header.SizeOfOptionalHeader
    headers = data[table : table + header.NumberOfSections * SECTION_HEADER.size]
    exports_time_stamp = extents.get(EXPORT, range(0))[4:8]  # Under /Brepro, link.exe replaces that of the .exp file.
    base = optional.ImageBase
    changeable = (
        (header, "NumberOfSections TimeDateStamp PointerToSymbolTable NumberOfSymbols"),
        (optional, "SizeOfImage CheckSum"),
    )
    image = Image(
        file=file,
        machine=header.Machine,
        timestamp=header.TimeDateStamp,
        base=base,
        entry_point=optional.AddressOfEntryPoint,
        sections=list(map(ImageSection._make, SECTION_HEADER.iter_unpack(headers))),
        debug_entries=[],
        record=None,
        signed=bool(extents.get(_SECURITY)),
        tls=range(0),
        linker_written=list(filter(None, (extents.get(_TLS), extents.get(LOAD_CONFIG), exports_time_stamp))),
        section_alignment=optional.SectionAlignment,
        file_alignment=optional.FileAlignment,
        headers_size=optional.SizeOfHeaders,
        section_table=table,
        debug_directory=directories[_DEBUG].get_file_offset() if _DEBUG in directories else None,
        directories=extents,
        fields={
            name: Field(owner.get_field_absolute_offset(name), getattr(owner, name))
            for owner, names in changeable
            for name in names.split()
        },
    )
    # pefile reads the wrong bytes for this directory if the file's alignment is below 512.
    template = struct.Struct("<QQ" if optional.Magic == _PE32_PLUS else "<II")
    if extents.get(_TLS) and (offset := image.offset_of(extents[_TLS].start, template.size)):
        image = image._replace(tls=range(*(address - base for address in template.unpack_from(data, offset))))
    return _with_debug_directory(image, extents[_DEBUG], data) if extents.get(_DEBUG) else image


def _with_debug_directory(image: Image, directory: range, data: memoryview) -> Image:
    """pefile drops every entry after one that it dislikes, and stamping must keep them all."""
    offset = image.offset_of(directory.start, len(directory))
    if offset is None or len(directory) % DEBUG_ENTRY.size:
        raise InputError(f"{image.name}: the debug directory at address {directory.start:#x} is damaged")
    entries = list(map(DebugEntry._make, DEBUG_ENTRY.iter_unpack(data[offset : offset + len(directory)])))
    record = None
    if entry := next((entry for entry in entries if entry.type == IMAGE_DEBUG_TYPE_CODEVIEW), None):
        raw = bytes(data[entry.offset : entry.offset + entry.size])
        if len(raw) >= RSDS.size and raw.startswith(b"RSDS"):
            _, guid, age = RSDS.unpack_from(raw)
            record = DebugRecord(guid, age, decode(raw[RSDS.size :].partition(b"\0")[0]))
    return image._replace(debug_entries=entries, record=record)
