"""What the work on sections and on sidecars shares: its steps, reading an object's records, and judging hashes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal, NamedTuple, TypeAlias

from typemerge._base.errors import TypemergeError, faults_in
from typemerge._base.files import Buffer
from typemerge._base.pipeline import Task
from typemerge._base.text import counted, some
from typemerge._inputs.objects import InputObject
from typemerge._tools.pieces import Item, Piece, Source
from typemerge.codeview._kinds import FIRST_INDEX
from typemerge.codeview._types import TypeRecords
from typemerge.codeview.references import ServerReference
from typemerge.coff.identify import FileKind
from typemerge.ghash.hashed import Base, Digests, read_records

Mode: TypeAlias = Literal["add", "check", "strip"]
Status: TypeAlias = Literal["hashed", "stripped", "current", "stale", "skipped"]
Verdict: TypeAlias = tuple[Status, str]

STEPS = ("hash", "collect", "write")
NO_HASHES: Verdict = "skipped", "no stored hashes"
IRREGULAR: Verdict = "skipped", "records that need reordering or repair"


class HashedInput(NamedTuple):
    """What became of one object, archive member or PDB."""

    name: str
    status: Status
    reason: str  # What a skipped input has, or what is wrong with stale hashes.


class FileWork(ABC):
    """The work on one file, which succeeds or fails by itself."""

    def __init__(self, source: Source, mode: Mode) -> None:
        self.source = source
        self.path = source.file.path
        self.mode = mode
        self.unfinished = ExitStack()  # Closing it leaves no trace of unfinished work.
        # How far it has come.
        self.inputs: list[HashedInput] = []
        self.errors: list[str] = []  # The first ends the work.
        self.changed: str | None = None

    @abstractmethod
    def examine(self, piece: Piece) -> tuple[Verdict, Buffer | None]:
        """Runs beside the same call for other pieces. New contents for the piece go on to `collect`."""

    def collect(self, piece: Piece, content: Buffer) -> None:  # noqa: B027
        """Runs in the order of the pieces."""

    @abstractmethod
    def finish(self) -> str | None:
        """Return the path of the file that was written or deleted, if any."""

    def why_no_records(self, piece: Piece) -> str | None:
        """Why a piece holds nothing to hash, if that is so."""
        if piece.unusable or self.source.kind in (FileKind.LTCG, FileKind.BITCODE):
            return "no COFF code (/GL, -flto or data)"
        if isinstance(piece.obj.reference, ServerReference):
            return "types in a type server (/Zi)"
        return None if piece.obj.types or self.source.kind is FileKind.PDB else "no type records"

    def take_steps(self, item: Item) -> Task:
        piece, verdict, content = item.piece, None, None
        failures: list[str] = []  # They wait for the ordered step, so that the earliest piece's is reported.
        if piece and not self.errors:
            with noting_error(failures):
                verdict, content = self.examine(piece)
        yield
        self.errors += failures
        if piece and verdict and not self.errors:
            if not piece.is_import:
                self.inputs.append(HashedInput(item.name, *verdict))
            if content is not None:
                with noting_error(self.errors):
                    self.collect(piece, content)
        del content
        yield
        if item.is_last:
            with self.unfinished, noting_error(self.errors):
                self.changed = None if self.errors else self.finish()


@contextmanager
def noting_error(errors: list[str]) -> Iterator[None]:
    """A failure ends only the block."""
    try:
        yield
    except TypemergeError as error:
        errors.append(str(error))


@contextmanager
def records_of(obj: InputObject, base: Base | None = None) -> Iterator[TypeRecords]:
    """A fault within the block is placed in the object's type section."""
    assert obj.types is not None
    with faults_in(obj.name, obj.types.name, obj.records_start):
        yield read_records(obj.view(obj.types)[obj.records_start :], base)


def compare(holder: str, stored: Digests, computed: Digests, first_index: int = FIRST_INDEX) -> Verdict:
    old, new, width = bytes(stored.values), bytes(computed.values), stored.hasher.width
    if old == new:
        return "current", ""
    stale = [at // width for at in range(0, len(new), width) if old[at : at + width] != new[at : at + width]]
    records = some([f"{first_index + number:#x}" for number in stale], 8)
    return "stale", f"{holder} has {counted(len(stale), 'stale digest')}, of record{'s' * (len(stale) > 1)} {records}"
