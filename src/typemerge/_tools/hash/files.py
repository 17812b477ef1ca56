"""What the modes of `typemerge hash` share: an input file, cut into parts that are worked on side by side."""

from abc import ABC, abstractmethod
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

from typemerge._base.errors import faults_in
from typemerge._base.files import InputFile, open_input
from typemerge._base.text import counted, some
from typemerge._inputs.objects import InputObject, scan_inputs
from typemerge._inputs.pieces import pieces_of
from typemerge._tools.hash.result import HashedInput, Status
from typemerge.codeview._kinds import FIRST_INDEX
from typemerge.codeview._types import TypeRecords
from typemerge.codeview.references import ServerReference
from typemerge.coff import archive
from typemerge.coff.identify import FileKind, identify
from typemerge.ghash.hashed import Base, Digests, read_records

Mode: TypeAlias = Literal["add", "check", "strip"]
Verdict: TypeAlias = tuple[Status, str]

NO_HASHES = "no stored hashes"
IRREGULAR = "records that need reordering or repair"

_Product = TypeVar("_Product")


class Part(NamedTuple):
    """An object, a member of an archive, or a PDB."""

    name: str
    obj: InputObject | None = None  # None for a PDB.
    member: archive.Member | None = None
    foreign: bool = False  # It is no COFF object.
    counted: bool = True  # Members that describe imports are copied, and not reported.


class ScannedFile(NamedTuple):
    file: InputFile
    kind: FileKind
    thin: bool
    parts: list[Part]


class FileWork(ABC, Generic[_Product]):
    """One mode's work on one file. The methods raise `TypemergeError`, and then `abandon` is called."""

    def __init__(self, scanned: ScannedFile, mode: Mode) -> None:
        self.scanned = scanned
        self.path = scanned.file.path
        self.mode = mode
        # How far it has come.
        self.inputs: list[HashedInput] = []
        self.error: str | None = None
        self.changed: str | None = None

    @abstractmethod
    def examine(self, part: Part) -> tuple[Verdict, _Product | None]:
        """Runs beside the same call for other parts."""

    @abstractmethod
    def collect(self, part: Part, product: _Product) -> None:
        """Runs in the order of the parts."""

    @abstractmethod
    def finish(self) -> str | None:
        """Return the path of the file that was written or deleted, if any."""

    @abstractmethod
    def abandon(self) -> None:
        """Leave no trace of unfinished work."""


def scan_file(path: str) -> ScannedFile:
    file, data = open_input(path)
    kind = identify(data)
    if kind is FileKind.PDB:
        return ScannedFile(file, kind, False, [Part(path)])
    if kind in (FileKind.LTCG, FileKind.BITCODE):
        return ScannedFile(file, kind, False, [Part(path, InputObject(file, 0, file.size, path), foreign=True)])
    scan = scan_inputs([path], every_member=False)
    imports = set(scan.imports) if kind is FileKind.ARCHIVE else ()
    parts = []
    for obj, member, unusable in pieces_of(data, scan):
        if unusable and identify(obj.view()) is FileKind.OBJECT:
            raise unusable
        parts.append(Part(obj.name, obj, member, foreign=bool(unusable), counted=obj not in imports))
    return ScannedFile(file, kind, archive.is_thin(data), parts)


def why_no_records(part: Part) -> str | None:
    """Why an object holds nothing to hash, if that is so."""
    assert part.obj is not None
    if part.foreign:
        return "no COFF code (/GL, -flto or data)"
    if isinstance(part.obj.reference, ServerReference):
        return "types in a type server (/Zi)"
    return None if part.obj.types else "no type records"


def faults_in_types(obj: InputObject) -> faults_in:
    assert obj.types is not None
    return faults_in(obj.name, obj.types.name, obj.records_start)


def records_of(obj: InputObject, base: Base | None = None) -> TypeRecords:
    return read_records(obj.view(obj.types)[obj.records_start :], base)


def compare(holder: str, stored: Digests, computed: Digests, first_index: int = FIRST_INDEX) -> Verdict:
    old, new, width = bytes(stored.values), bytes(computed.values), stored.hasher.width
    if old == new:
        return "current", ""
    stale = [at // width for at in range(0, len(new), width) if old[at : at + width] != new[at : at + width]]
    records = some([f"{first_index + number:#x}" for number in stale], 8)
    return "stale", f"{holder} has {counted(len(stale), 'stale digest')}, of record{'s' * (len(stale) > 1)} {records}"
