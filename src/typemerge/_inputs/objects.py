"""The first pass: opens each input in turn, and notes where its debug sections are and what they depend on.

Nothing stays open or mapped. Later passes map just the parts that they need.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from typemerge._base.errors import InputError, Malformed, faults_in
from typemerge._base.files import Buffer, InputFile, nameable, open_input
from typemerge._base.text import counted, some
from typemerge.codeview.references import (
    C13_SIGNATURE,
    OLD_SIGNATURES,
    PrecompReference,
    ServerReference,
    read_end_precomp,
    read_reference,
)
from typemerge.coff import archive
from typemerge.coff._object import IMAGE_SCN_LNK_COMDAT, ObjectFile
from typemerge.coff.identify import FileKind, identify

_T = TypeVar("_T")
_LARGEST_KEPT = 4096
_TYPE_SECTIONS = (b".debug$P", b".debug$T")


class Section(NamedTuple):
    name: str
    number: int
    offset: int  # In the object.
    size: int


class Externals(NamedTuple):
    """The names of an object's external symbols."""

    defined: set[bytes]
    needed: set[bytes]
    common: set[bytes]


class InputObject:
    """One object, loose or in an archive. It becomes a module of the PDB."""

    __slots__ = (
        "content", "dwarf_only", "file", "hashes", "library", "machine", "member", "name", "notes", "offset",
        "precompiled", "records_start", "reference", "size", "symbols", "types",
    )  # fmt: skip

    def __init__(self, file: InputFile, offset: int, size: int, member: str, library: str | None = None) -> None:
        self.file = file
        self.offset = offset
        self.size = size
        self.member = member  # Its name in the archive, or its path if it is loose.
        self.library = library
        self.name = f"{library}({member})" if library else member
        self.content: Buffer | None = None  # While it is kept mapped, or if opening it would be most of the work.
        self.machine = 0
        self.types: Section | None = None  # .debug$T or .debug$P.
        self.records_start = 0  # Where in that section its own records start.
        self.hashes: Section | None = None
        self.symbols: list[Section] = []  # The .debug$S sections that are in no COMDAT.
        self.reference: ServerReference | PrecompReference | None = None
        self.precompiled: tuple[int, int] | None = None  # The signature and count that a /Yc object offers.
        self.dwarf_only = False
        self.notes: list[str] = []  # Warnings that are due if the object is used.

    @property
    def records_size(self) -> int:
        return self.types.size - self.records_start if self.types else 0

    def view(self, section: Section | None = None) -> memoryview:
        """Map one section, or the whole object."""
        offset, size = (section.offset, section.size) if section else (0, self.size)
        if self.content is not None:
            return memoryview(self.content)[offset : offset + size]
        return self.file.view(self.offset + offset, size)

    def open(self) -> ObjectFile:
        with faults_in(self.name):
            return ObjectFile(self.view())

    def externals(self) -> Externals:
        with faults_in(self.name):
            return Externals(*self.open().externals())

    def type_views(self) -> tuple[memoryview, memoryview | None]:
        """Its own type records and its .debug$H."""
        with self.kept_mapped():
            return self.view(self.types)[self.records_start :], self.hashes and self.view(self.hashes)

    @contextmanager
    def kept_mapped(self) -> Iterator[None]:
        """Meanwhile one mapping serves all views. Opening a file is slow on Windows."""
        before, self.content = self.content, self.view()
        try:
            yield
        finally:
            self.content = before


class Scan:
    """What the inputs turned out to be, in the order in which they were given."""

    def __init__(self, keeps_small: bool = False) -> None:
        self.keeps_small = keeps_small
        self.objects: list[InputObject] = []
        self.pdbs: list[InputFile] = []
        self.unusable: list[tuple[InputObject, InputError]] = []  # Members, which matter only if they are used.
        self.imports: list[InputObject] = []  # Members that describe a DLL's exports and carry no debug info.
        self.files: list[str] = []  # All that were read.

    def add(self, other: "Scan") -> None:
        self.objects += other.objects
        self.pdbs += other.pdbs
        self.unusable += other.unusable
        self.imports += other.imports
        self.files += other.files


def scan_inputs(
    paths: Iterable[str],
    every_member: bool = True,
    keep_small: bool = False,
    on_open: Callable[[str, memoryview], None] | None = None,
) -> Scan:
    """With `every_member`, an archive member that cannot be used is an error at once.

    `keep_small` is not for a job that rewrites its inputs, which must notice if one has changed since.
    """
    scan = Scan(keep_small)
    for path in paths:
        file, data = open_input(path)
        scan.files.append(path)
        if on_open:
            on_open(path, data)
        kind = identify(data)
        if kind is FileKind.ARCHIVE:
            _scan_archive(scan, file, data)
            if every_member and scan.unusable:
                raise scan.unusable[0][1]
        elif kind is FileKind.PDB:
            scan.pdbs.append(file)
        else:
            _scan_object(scan, InputObject(file, 0, file.size, path), data, kind)
    return scan


def warn_of_missing_types(warn: Callable[[str], None], objects: Sequence[InputObject], records: int) -> None:
    """`records` is the number that all inputs gave together."""
    if dwarf := [obj.name for obj in objects if obj.dwarf_only]:
        warn(
            f"{some(dwarf)}: only DWARF debug info in {counted(len(dwarf), 'object')}, which a PDB cannot hold;"
            " compile with -gcodeview"
        )
    elif not records and not any(obj.reference for obj in objects):
        warn("no input holds CodeView types; compile with /Z7 or /Zi, or with clang's -gcodeview")


def thin_member_path(library: str, member: str) -> str:
    return os.path.join(os.path.dirname(library), nameable(member).replace("\\", "/"))


def _scan_archive(scan: Scan, file: InputFile, data: memoryview) -> None:
    with faults_in(file.path):
        members = [member for member in archive.members(data) if not member.special]
    thin = archive.is_thin(data)
    for member in members:
        obj = InputObject(file, member.offset, member.size, member.name, file.path)
        try:
            content = _open_thin_member(scan, obj) if thin else data[member.offset : member.offset + member.size]
            _scan_object(scan, obj, content, identify(content))
        except InputError as error:
            scan.unusable.append((obj, error.detached()))


def _open_thin_member(scan: Scan, obj: InputObject) -> memoryview:
    path = thin_member_path(obj.file.path, obj.member)
    try:
        file, data = open_input(path)
    except InputError as error:
        raise InputError(f"{obj.name}: the thin archive's member cannot be read: {error}") from None
    obj.file, obj.offset, obj.size = file, 0, file.size
    scan.files.append(path)
    return data


def _scan_object(scan: Scan, obj: InputObject, data: memoryview, kind: FileKind) -> None:
    if kind in (FileKind.IMPORT, FileKind.RESOURCE):
        scan.imports.append(obj)
        return
    if kind is not FileKind.OBJECT:
        advice = " inside an archive; pass it by itself" if kind in (FileKind.ARCHIVE, FileKind.PDB) else ""
        raise InputError(f"{obj.name}: the file is {kind.value}{advice}")
    with faults_in(obj.name):
        coff = ObjectFile(data)
        obj.machine = coff.machine
        _find_sections(obj, coff)
        if obj.types is None:
            if obj.library and coff.find(b".idata$"):
                scan.imports.append(obj)
                return
            obj.dwarf_only = coff.has_dwarf()
    if obj.types:
        _read_dependency(obj, obj.types, data[obj.types.offset : obj.types.offset + obj.types.size])
    if scan.keeps_small and obj.size <= _LARGEST_KEPT:
        obj.content = bytes(data)
    scan.objects.append(obj)


def _find_sections(obj: InputObject, coff: ObjectFile) -> None:
    sections = coff.find(b".debug$", IMAGE_SCN_LNK_COMDAT)
    for name, number, offset, size in sections:
        if name == b".debug$S":
            obj.symbols.append(Section(".debug$S", number, offset, size))
        elif name == b".debug$H":
            obj.hashes = obj.hashes or Section(".debug$H", number, offset, size)
    type_sections = []
    # No compiler puts types in a COMDAT, so a second walk over the sections is kept for objects that seem to have none.
    for name, number, offset, size in [s for s in sections if s[0] in _TYPE_SECTIONS] or coff.find(b".debug$T"):
        head = coff.data[offset : offset + min(size, len(C13_SIGNATURE) + 1)]
        if head[: len(C13_SIGNATURE)] in OLD_SIGNATURES:
            obj.notes[:] = ["its types are in the format of Visual C++ 6 or earlier, and are left out"]
        elif size and head != C13_SIGNATURE:
            type_sections.append(Section(name.decode(), number, offset, size))
    if type_sections:
        obj.types = min(type_sections)  # As in lld: .debug$P before .debug$T, and then the first.
    if obj.types and len(type_sections) > 1:
        obj.notes.append(f"has {len(type_sections)} type sections; only section {obj.types.number} is merged")


def _read_dependency(obj: InputObject, section: Section, data: memoryview) -> None:
    skipped = len(C13_SIGNATURE)
    if data[:skipped] != C13_SIGNATURE:
        signature = int.from_bytes(data[:skipped], "little")
        cause = f"the signature is {signature:#x}, and only that of Visual C++ 7 and later, 0x4, can be read"
        cause = cause if len(data) >= skipped else "the signature is cut short"
        raise Malformed(0, cause).within(obj.name, section.name)
    with faults_in(obj.name, section.name, skipped):
        obj.reference, start = read_reference(data[skipped:])
        obj.records_start = skipped + start
        if section.name == ".debug$P" and obj.reference is None:
            obj.precompiled = read_end_precomp(data[skipped:])


def distinct(objs: Sequence[InputObject]) -> list[InputObject]:
    """A linker reads a file once, however often it is named."""
    return first_of_each(objs, lambda obj: (obj.file.identity, obj.offset))


def first_of_each(values: Iterable[_T], key: Callable[[_T], object]) -> list[_T]:
    first: dict[object, _T] = {}
    for value in values:
        first.setdefault(key(value), value)
    return list(first.values())
