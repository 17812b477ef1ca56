"""`typemerge publish`: copies PDBs and images to NAME/KEY/NAME in a symbol store.

There is no lock. A file is complete before it gets its name, and the system gives that name to only one of several
builds that ask at once. The others then compare theirs with it.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from typemerge._base.errors import InputError, OutputError, UsageError
from typemerge._base.files import InputFile, StrPath, nameable, open_input
from typemerge._base.outputs import writing_to
from typemerge._base.results import Result
from typemerge._base.temporary import Temporary
from typemerge._base.text import base_name
from typemerge._inputs.paths import expand_inputs
from typemerge._tools.info.identity import ImageInfo, describe_image, is_pdb, pdb_key
from typemerge.pdb.container.reader import PIECE
from typemerge.pdb.reader import MSFZ_START, open_pdb

_TWO_TIERS = "index2.txt"  # A store with this file has a further level: the first two letters of each name.
_MARK = "pingme.txt"  # Without it, a symbol path that names the folder with no "srv*" takes it for a flat one.
_COMPRESSED = "msfz0"  # The format and its version. Only readers that know them look in this folder.
# Stores are shared with Windows, which drops a final dot or space and takes some names for devices.
_UNUSABLE_NAME = re.compile(r'^$|[\x00-\x1f<>:"/\\|?*]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d) *(\.|$)', re.I)


class PublishedFile(NamedTuple):
    path: str
    key: str
    stored: str  # Its path in the store.
    status: Literal["added", "present"]


class PublishResult(Result):
    files: tuple[PublishedFile, ...]

    _IN_JSON = ("files",)


class _Entry(NamedTuple):
    file: InputFile
    key: str
    stored: str


def publish(files: StrPath | Iterable[StrPath], store: StrPath) -> PublishResult:
    """Copy PDBs and images into a symbol store. Any number of builds may do so at once.

    Args:
        files: PDBs, EXEs and DLLs, with wildcards and `@file` as on the command line. A PDB is stored under the name
            by which one of these images asks for it, or else under its own.
        store: The store's folder, which is made if need be.

    Raises `TypemergeError` if the store has another file under one of the keys. That is checked for all files before
    any is copied. No file in the store is ever replaced, or seen half written.
    """
    if not os.fspath(store):
        raise UsageError("--store needs a folder, and was given an empty name")
    given = expand_inputs(files)
    opened = {path: open_input(path)[0] for path in given.paths}
    images = {path: describe_image(path) for path in opened if not is_pdb(path)}
    entries = list(_entries(opened.values(), images, os.fspath(store)))
    first: dict[str, InputFile] = {}
    for entry in entries:
        other = first.setdefault(entry.stored, entry.file)
        if not _same_content(other, entry.file):
            raise InputError(f"{entry.file.path}: it differs from {other.path}, and both belong at {entry.stored}")
    present = list(map(_is_present, entries))
    published = tuple(
        PublishedFile(entry.file.path, entry.key, entry.stored, "added" if not there and _add(entry) else "present")
        for entry, there in zip(entries, present, strict=True)
    )
    with suppress(OSError):  # It is there already, or the store is one that may only be read.
        open(os.path.join(store, _MARK), "xb").close()
    return PublishResult(files=published, files_read=(*given.response_files, *opened, *(e.stored for e in entries)))


def _entries(files: Iterable[InputFile], images: Mapping[str, ImageInfo], store: str) -> Iterator[_Entry]:
    wanted: dict[str, dict[str, str]] = {}  # By key: each name that is asked for, and the image that does.
    for image in images.values():
        if image.pdb:
            wanted.setdefault(image.pdb.key, {})[nameable(base_name(image.pdb.path))] = image.path
    two_tiers = os.path.isfile(os.path.join(store, _TWO_TIERS))
    for file in files:
        names, variant = {os.path.basename(file.path): file.path}, []
        if file.path in images:
            key = images[file.path].key
        else:
            with open_pdb(file.path) as pdb:
                key = pdb_key(pdb.info.guid, pdb.link_age())
                variant = [_COMPRESSED] if pdb.msf.format == "MSFZ" else []
            names = wanted.get(key, names)
        for name, origin in names.items():
            tier = [name[:2].rstrip(". ")] if two_tiers else []
            if _UNUSABLE_NAME.search(name) or tier == [""]:
                raise InputError(f"{origin}: '{name}' cannot be the name of a file in a symbol store")
            yield _Entry(file, key, os.path.join(store, *tier, name, key, *variant, name))


def _is_present(entry: _Entry) -> bool:
    if not os.path.lexists(entry.stored):
        return False
    stored, content = open_input(entry.stored)
    if not _same_content(entry.file, stored):
        advice = "a stripped or edited copy keeps the key, and needs a store of its own"
        if content[: len(MSFZ_START)] == MSFZ_START != entry.file.view(0, len(MSFZ_START)):
            advice = f"that one is compressed, so move it into a folder {_COMPRESSED} beside it"
        raise OutputError(f"{entry.file.path}: the store has another file under its key, {entry.stored}; {advice}")
    return True


def _same_content(first: InputFile, second: InputFile) -> bool:
    return first == second or (
        first.size == second.size
        and all(bytes(first.view(at, PIECE)) == bytes(second.view(at, PIECE)) for at in range(0, first.size, PIECE))
    )


def _add(entry: _Entry) -> bool:
    """False if another build was first, with the same file."""
    folder = os.path.dirname(entry.stored)
    copy = Temporary(folder)
    try:
        with writing_to(entry.stored):
            os.makedirs(folder, exist_ok=True)
            with open(copy.path, "xb") as file:
                file.writelines(entry.file.view(at, PIECE) for at in range(0, entry.file.size, PIECE))
                file.flush()
                os.fsync(file.fileno())  # A file that a crash left empty would hold its key for ever.
            return _claim(copy.path, entry.stored) or not _is_present(entry)
    finally:
        copy.remove()


def _claim(copy: str, name: str) -> bool:
    """Give the file this name unless it is taken. Only on Windows does a rename refuse to replace."""
    try:
        (os.rename if os.name == "nt" else os.link)(copy, name)
    except OSError:
        if os.path.lexists(name):
            return False
        os.rename(copy, name)  # The file system has no hard links.
    return True
