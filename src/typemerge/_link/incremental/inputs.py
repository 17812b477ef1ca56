"""Tells which inputs have changed since the last link, and scans only those."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from operator import attrgetter
from typing import Any, TypeAlias

from xxhash import xxh3_64, xxh3_64_intdigest

from typemerge._base.errors import InputError
from typemerge._base.files import InputFile, file_identity, open_input
from typemerge._base.typed_json import reader_of
from typemerge._inputs.objects import InputObject, Scan, Section, scan_inputs
from typemerge._link.incremental.state import FileVersion, SavedFile
from typemerge.codeview.references import PrecompReference, ServerReference

_SECOND = 10**9
# How long after a write another can leave a file's times as they are, in nanoseconds: a few ticks of the system's
# clock, or where times are whole seconds, FAT's two.
_FINE_CLOCK, _COARSE_CLOCK = _SECOND // 20, 3 * _SECOND
_PIECE = 16 << 20
# A file's version, and whether it is the saved one. If so, its saved rows and what they describe.
_Recalled: TypeAlias = tuple[FileVersion, bool, Any, Scan | None]
# A row has an object's name in its library, its offset, size and machine, and then these attributes.
_DEBUG_INFO = ("types", "records_start", "hashes", "symbols", "reference", "precompiled", "dwarf_only", "notes")
_Place: TypeAlias = tuple[str | None, int, int, int]
_ObjectRow: TypeAlias = tuple[
    str | None, int, int, int, Section | None, int, Section | None, list[Section],
    ServerReference | PrecompReference | None, tuple[int, int] | None, bool, list[str],
]  # fmt: skip


class Inputs:
    """The versions of the files that this link reads.

    `scan` takes a file's version before it reads the file, so that the next link notices an edit made in between.
    """

    def __init__(self, saved: Mapping[str, SavedFile], now: int) -> None:
        """`now` is the file system's time at the start of the link."""
        self.files: dict[str, SavedFile] = {}
        self.unchanged: set[str] = set()
        self.keys: dict[InputObject, str] = {}  # What an object is called from link to link.
        self._saved = saved
        self._now = now
        self._ahead: dict[str, _Recalled] = {}
        self._named: Counter[str] = Counter()
        self._hashes: dict[InputObject, int] = {}

    def compare(self, path: str, saved: FileVersion | None) -> tuple[FileVersion, bool]:
        """The file's version, and whether it is the saved one."""
        try:
            found = os.stat(path)
        except (OSError, ValueError):
            return FileVersion([], None), False  # Reading it will give the error.
        status = [found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino]
        same_status = saved is not None and saved.status == status
        resolution = _FINE_CLOCK if found.st_mtime_ns % _SECOND else _COARSE_CLOCK
        is_recent = any(time > self._now - resolution for time in (found.st_mtime_ns, found.st_ctime_ns))
        was_hashed = saved is not None and saved.hash is not None
        hash = _hash_of(path) if is_recent or (was_hashed and same_status) else None
        same = saved is not None and (hash == saved.hash if was_hashed else same_status)
        return FileVersion(status, hash if is_recent else None), same

    def scan(self, paths: Iterable[str], every_member: bool) -> Scan:
        scan = Scan()
        for path in paths:
            version, same, rows, found = self._ahead.pop(path) if path in self._ahead else self._recall(path)
            if found is None:
                found = scan_inputs([path], every_member, keep_small=True)
                # A thin archive's members change without it, and the errors of unusable ones are not saved.
                rows = None if found.pdbs or found.unusable or len(found.files) > 1 else _rows(found)
            if same and len(found.files) == 1:
                self.unchanged.add(path)
            self.files[path] = SavedFile(version, rows)
            for obj in (*found.objects, *(member for member in found.imports if member.machine)):
                self._named[obj.name] += 1
                self.keys[obj] = f"{self._named[obj.name]}:{obj.name}"
            scan.add(found)
        return scan

    def scan_ahead(self) -> None:
        """While the linker runs: it is likely to find the same default libraries as the last time."""
        with suppress(InputError):  # That is reported if the file is needed.
            self._ahead = {path: self._recall(path) for path in self._saved if path not in self.files}

    def _recall(self, path: str) -> _Recalled:
        saved = self._saved.get(path)
        version, same = self.compare(path, saved and saved.version)
        rows = saved.objects if saved and same else None
        return version, same, rows, _restore(path, version, rows) if rows is not None else None

    def member_hash(self, obj: InputObject, saved: int | None) -> int | None:
        """None for a loose object. A library is written anew for one member, so the others are known by content."""
        if not obj.library:
            return None
        if obj.library in self.unchanged and saved is not None:
            return saved
        if obj not in self._hashes:
            self._hashes[obj] = xxh3_64_intdigest(obj.view())
        return self._hashes[obj]

    def is_same(self, obj: InputObject, saved_hash: int | None) -> bool:
        return self.member_hash(obj, saved_hash) == saved_hash if obj.library else obj.member in self.unchanged


def _hash_of(path: str) -> int:
    file, hash = open_input(path)[0], xxh3_64()
    for offset in range(0, file.size, _PIECE):
        hash.update(file.view(offset, _PIECE))
    return hash.intdigest()


def _rows(scan: Scan) -> list[Any]:
    """An import needs only its place."""
    places = {o: [o.member if o.library else None, o.offset, o.size, o.machine] for o in (*scan.objects, *scan.imports)}
    return [[[*places[obj], *attrgetter(*_DEBUG_INFO)(obj)] for obj in scan.objects], [places[o] for o in scan.imports]]


def _restore(path: str, version: FileVersion, rows: Any) -> Scan | None:
    """None if the rows make no sense."""
    scan, file = Scan(), InputFile(path, version.status[0], version.status[1], file_identity(path))
    try:
        objects, imports = reader_of(tuple[list[_ObjectRow], list[_Place]])(rows)
    except (TypeError, ValueError):
        return None
    for found, own in ((scan.objects, objects), (scan.imports, imports)):
        for member, offset, size, machine, *debug_info in own:
            found.append(obj := InputObject(file, offset, size, *((path,) if member is None else (member, path))))
            obj.machine = machine & 0xFFFF
            for name, value in zip(_DEBUG_INFO, debug_info, strict=False):
                setattr(obj, name, value)
    scan.files.append(path)
    return None if any((obj.reference or obj.precompiled) and not obj.types for obj in scan.objects) else scan
