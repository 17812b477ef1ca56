"""Names and writes the copies. Objects are rewritten side by side, and enter their archives in order."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from typemerge._base.files import InputFile, file_identity, open_input
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._inputs.objects import Scan, first_of_each, scan_inputs
from typemerge._inputs.servers import Server
from typemerge._tools.pack.objects import Outcome, Packer
from typemerge._tools.pack.staging import Staging
from typemerge._tools.pieces import Copy, Item, Source, cut_file, run_on_pieces

_STEPS = ("renumber", "add to archive", "write")


class Unpacked(NamedTuple):
    """An object that keeps its own types."""

    name: str
    reason: str


class Copies:
    """Any input but a PDB gets a copy. A file that is given twice gets one, as linkers read it once."""

    def __init__(self, session: Session, stage: Staging, paths: Sequence[str], reserved_names: Iterable[str]) -> None:
        self.scan = Scan()
        self.packed = 0
        self.unpacked: list[Unpacked] = []
        self.servers: dict[str, Server] = {}  # Those that such objects still need, by their names in the pack.
        self._session = session
        self._stage = stage
        self._open = ExitStack()
        self._sources: list[Source] = []
        for path in first_of_each(paths, lambda path: file_identity(path) or path):
            file, data = open_input(path)
            scan = scan_inputs([path], every_member=False)
            self.scan.add(scan)
            if not scan.pdbs:
                self._sources.append(cut_file(file, data, scan))
        self.names = _output_names([os.path.basename(source.file.path) for source in self._sources], reserved_names)

    def write(self, packer: Packer) -> None:
        copies = {
            source.file: self._begin(source, name) for source, name in zip(self._sources, self.names, strict=True)
        }
        with self._open:
            run_on_pieces(self._session, "write copies", self._sources, partial(self._copy, packer, copies), _STEPS)
        for name, server in self.servers.items():
            Path(self._stage.new(name)).write_bytes(server.file.view())

    def _begin(self, source: Source, name: str) -> Copy:
        return Copy(source, lambda: self._open.enter_context(open(self._stage.new(name), "xb")), embed=True)

    def _copy(self, packer: Packer, copies: dict[InputFile, Copy], item: Item) -> Task:
        outcome = item.piece and packer.rewrite(item.piece)
        yield
        if item.piece and outcome:
            self._note(item.name, outcome)
            copies[item.source.file].replace(item.piece, outcome.data)
        del outcome
        yield
        if item.is_last:
            copies[item.source.file].finish()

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


def _output_names(wanted: Sequence[str], reserved: Iterable[str]) -> list[str]:
    """The first input of a name keeps it; later ones get -2, -3 and so on. As on Windows, case makes no difference."""
    given = {name.casefold() for name in reserved}
    spoken_for = given | {name.casefold() for name in wanted}
    numbers = {name: count(2) for name in spoken_for}
    names = []
    for name in wanted:
        if name.casefold() in given:
            stem, extension = os.path.splitext(name)
            numbered = (f"{stem}-{number}{extension}" for number in numbers[name.casefold()])
            name = next(other for other in numbered if other.casefold() not in spoken_for)
            spoken_for.add(name.casefold())
        given.add(name.casefold())
        names.append(name)
    return names
