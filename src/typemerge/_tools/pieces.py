"""What `hash` and `pack` share: they cut inputs into pieces, rewrite those side by side, and put them together."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import BinaryIO, NamedTuple

from typemerge._base.errors import InputError, faults_in
from typemerge._base.files import Buffer, InputFile
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._inputs.objects import InputObject, Scan
from typemerge.coff import archive
from typemerge.coff.archive_writer import ArchiveWriter
from typemerge.coff.identify import FileKind, identify


class Piece(NamedTuple):
    """A loose file, or a member of an archive."""

    obj: InputObject
    member: archive.Member | None = None
    unusable: InputError | None = None
    is_import: bool = False  # A member that describes a DLL's exports.


class Source(NamedTuple):
    file: InputFile
    kind: FileKind
    pieces: list[Piece]  # In the order of the file.
    thin: bool = False


class Item(NamedTuple):
    """The subject of one task."""

    name: str
    source: Source
    piece: Piece | None  # None for an archive with no members.
    is_last: bool


def cut_file(file: InputFile, data: memoryview, scan: Scan) -> Source:
    """`scan` is that of this file alone."""
    unusable, imports = dict(scan.unusable), set(scan.imports)
    objs = [*scan.objects, *scan.imports, *unusable]
    if (kind := identify(data)) is not FileKind.ARCHIVE:
        return Source(file, kind, [Piece(obj) for obj in objs])
    thin = archive.is_thin(data)
    for obj, error in unusable.items():
        if thin and obj.file.path == obj.library:  # The member's own file could not be opened.
            raise error
    placed = {obj.member if thin else obj.offset: obj for obj in objs}
    members = [(placed[m.name if thin else m.offset], m) for m in archive.members(data) if not m.special]
    return Source(file, kind, [Piece(obj, member, unusable.get(obj), obj in imports) for obj, member in members], thin)


def run_on_pieces(
    session: Session, phase: str, sources: Iterable[Source], task: Callable[[Item], Task], steps: Sequence[str]
) -> None:
    items = [
        Item(piece.obj.name if piece else source.file.path, source, piece, number >= len(source.pieces))
        for source in sources
        for number, piece in enumerate(source.pieces or [None], 1)
    ]
    session.run(phase, items, task, steps, sum(item.piece.obj.size for item in items if item.piece))


class Copy:
    """A file with new contents for some of its pieces. `create` is called only when there is something to write.

    With `embed`, a thin archive becomes an ordinary one, and then every piece must be replaced.
    """

    def __init__(self, source: Source, create: Callable[[], BinaryIO], embed: bool) -> None:
        self.is_changed = False
        self._source = source
        self._file = cache(create)
        self._embed = embed
        self._archive: ArchiveWriter | None = None
        self._content: Buffer | None = None

    def replace(self, piece: Piece, content: Buffer) -> None:
        """Call this in the order of the pieces."""
        self.is_changed = True
        if piece.member is None:
            self._content = content
            return
        with faults_in(self._source.file.path):
            self._writer().replace(piece.member, content)

    def finish(self) -> None:
        with faults_in(self._source.file.path):
            if self._archive or self._source.thin:
                self._writer().finish()
            else:
                self._file().write(self._content or self._source.file.view())
        self.release()
        self._file().close()

    def release(self) -> None:
        """Let go of the contents and of the input's mapping."""
        self._archive = self._content = None

    def _writer(self) -> ArchiveWriter:
        self._archive = self._archive or ArchiveWriter(self._file(), self._source.file.view(), self._embed)
        return self._archive
