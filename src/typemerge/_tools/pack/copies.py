"""Writes the copies. Objects are rewritten side by side, and enter their archives in order."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from typemerge._base.errors import faults_in
from typemerge._base.files import Buffer
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._inputs.pieces import Piece
from typemerge._inputs.servers import Server
from typemerge._tools.pack.objects import Outcome, Packer
from typemerge._tools.pack.sources import Source
from typemerge._tools.pack.staging import Staging
from typemerge.coff.archive_writer import ArchiveWriter

_STEPS = ("renumber", "add to archive", "write")


class Unpacked(NamedTuple):
    """An object that keeps its own types."""

    name: str
    reason: str


class _Item(NamedTuple):
    source: Source
    piece: Piece | None  # None ends an archive.

    @property
    def name(self) -> str:
        return self.piece.obj.name if self.piece else self.source.file.path


class Copies:
    def __init__(self, session: Session, stage: Staging, packer: Packer) -> None:
        self.packed = 0
        self.unpacked: list[Unpacked] = []
        self.servers: dict[str, Server] = {}  # Those that such objects still need, by their names in the pack.
        self._session = session
        self._stage = stage
        self._packer = packer
        self._open = ExitStack()
        self._archive: ArchiveWriter | None = None

    def write(self, sources: Sequence[Source]) -> None:
        items = [_Item(s, piece) for s in sources for piece in [*s.pieces, *([None] if s.is_archive else [])]]
        size = sum(piece.obj.size for _, piece in items if piece)
        with self._open:
            self._session.run("write copies", items, self._copy, _STEPS, size)
        for name, server in self.servers.items():
            Path(self._stage.new(name)).write_bytes(server.file.view())

    def _copy(self, item: _Item) -> Task:
        source, piece = item
        if piece is None:
            yield
            self._add_to_archive(source, None, b"")
            return
        if piece.unusable:
            why_not = str(piece.unusable).removeprefix(f"{item.name}: ")
            outcome = Outcome(piece.obj.view(), why_not=why_not, warn=True)
        else:
            outcome = self._packer.rewrite(piece.obj)
        yield
        self._note(item.name, outcome)
        if source.is_archive:
            self._add_to_archive(source, piece, outcome.data)
        else:
            yield
            Path(self._stage.new(source.output)).write_bytes(outcome.data)

    def _note(self, name: str, outcome: Outcome) -> None:
        self.packed += outcome.packed
        if outcome.why_not:
            self.unpacked.append(Unpacked(name, outcome.why_not))
        consequence = "copied as it is"
        if outcome.server:
            server, new_name = outcome.server
            self.servers[new_name] = server
            consequence = f"it keeps its type server, which is copied as {new_name}"
        if outcome.warn:
            self._session.warn(f"{name}: {outcome.why_not}; {consequence}")

    def _add_to_archive(self, source: Source, piece: Piece | None, data: Buffer) -> None:
        with faults_in(source.file.path):
            if self._archive is None:
                file = self._open.enter_context(open(self._stage.new(source.output), "xb"))  # noqa: SIM115
                self._archive = ArchiveWriter(file, source.file.view(), embed=True)
            if piece and piece.member:
                self._archive.replace(piece.member, data)
            else:
                self._archive.finish()
                self._archive = None
                self._open.close()
