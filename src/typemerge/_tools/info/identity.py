"""What ties images to PDBs, and the keys under which a symbol store files both."""

from typing import NamedTuple

from typemerge._base.errors import InputError
from typemerge._base.files import open_input
from typemerge.coff.identify import MACHINES, FileKind, identify
from typemerge.coff.image import read_image
from typemerge.pdb.info import format_guid


class WantedPdb(NamedTuple):
    path: str
    guid: str
    age: int
    key: str


class ImageInfo(NamedTuple):
    path: str
    bytes: int
    machine: str
    key: str
    pdb: WantedPdb | None
    matches: tuple[str, ...] = ()  # Those of the PDBs given with it that a debugger would accept.


def is_pdb(path: str) -> bool:
    """False for an image. Any other file is refused."""
    kind = identify(open_input(path)[1])
    if kind not in (FileKind.PDB, FileKind.IMAGE):
        known = "" if kind is FileKind.UNKNOWN else f": the file is {kind.value.partition(';')[0]}"
        raise InputError(f"{path}: not a PDB, an EXE or a DLL{known}")
    return kind is FileKind.PDB


def pdb_key(guid: bytes, age: int) -> str:
    return f"{format_guid(guid).replace('-', '')}{age:x}"


def machine_name(machine: int) -> str:
    return MACHINES.get(machine, f"{machine:#06x}" if machine else "")


def describe_image(path: str) -> ImageInfo:
    image = read_image(path)
    record = image.record
    return ImageInfo(
        path=path,
        bytes=image.file.size,
        machine=machine_name(image.machine),
        key=f"{image.timestamp:08X}{image.fields['SizeOfImage'].value:x}",
        pdb=record and WantedPdb(record.path, format_guid(record.guid), record.age, pdb_key(record.guid, record.age)),
    )
