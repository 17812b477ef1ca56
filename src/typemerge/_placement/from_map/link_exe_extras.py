"""What link.exe's PDB has and lld's lacks, and that is not in the inputs: absolute publics, and the export file."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from typemerge._base.errors import InputError, Malformed
from typemerge._base.files import nameable, open_input
from typemerge._inputs.objects import InputObject, Scan
from typemerge._placement.from_map.linker_map import Absolute
from typemerge._placement.owners import key_of_name, owner_key
from typemerge.coff._object import ObjectFile
from typemerge.coff.directories import Directories

# link.exe defines these in every link, for the fields of the load configuration.
_PREDEFINED = re.compile(rb"_?__(AbsoluteZero|(arm64x|dynamic_value|enclave|guard|hybrid|safe_se|volatile|x64_code)_)")


def absolute_publics(listed: Sequence[Absolute], find_user: Callable[[], InputObject | None]) -> Iterator[Absolute]:
    """The map lists all of link.exe's own, but they are public only if an object names them.

    `find_user` gives the one that would: the object that holds the load configuration.
    """
    user = bytes(obj.view()) if listed and (obj := find_user()) else b""
    for symbol in listed:
        if not symbol.is_address and (not _PREDEFINED.match(symbol.name) or symbol.name + b"\0" in user):
            yield symbol


def export_files(owners: Iterable[str], scan: Scan, folders: Sequence[str], tables: Directories) -> list[str]:
    """link.exe writes the exports to an object, NAME.exp, and links that. Only it has their flags and inner names.

    Returns that file, if it was not passed, is in one of `folders`, and is of this link.
    """
    passed = {owner_key(obj.library, obj.member) for obj in scan.objects if obj.member.lower().endswith(".exp")}
    names = [name for name in owners if (key := key_of_name(name)) not in passed and re.fullmatch(r":.*\.exp", key)]
    paths = (os.path.join(folder, nameable(name)) for name in names for folder in folders)
    return next(([path] for path in paths if _has_the_exports(path, tables)), [])


def _has_the_exports(path: str, tables: Directories) -> bool:
    try:
        coff = ObjectFile(data := open_input(path)[1])
        sections = coff.find(b".edata")
    except (InputError, Malformed):
        return False
    return any(tables.are_exports(data[offset : offset + size]) for _, _, offset, size in sections)
