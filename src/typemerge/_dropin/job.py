"""Runs the linker with a map and no PDB, writes the PDB meanwhile and afterwards, and stamps the image.

If the PDB cannot be built exactly, the first image is removed and the linker runs again as the user asked. The first
run's messages are held back until that is known, so that none is shown twice.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from typemerge._base.errors import InputError, TypemergeError, UsageError
from typemerge._base.files import open_input
from typemerge._base.outputs import Temporary, refuse_overwriting, write_file
from typemerge._base.session import Session
from typemerge._base.text import base_name, decode
from typemerge._dropin.command_line import CommandLine
from typemerge._dropin.linker import Linker, exit_status_of
from typemerge._dropin.options import link_options, number_of
from typemerge._inputs.paths import InputPaths
from typemerge.coff.identify import FileKind, identify
from typemerge.coff.image import DebugRecord, Image
from typemerge.coff.stamp import Stamp, plan_stamp, reserving_object

Report = Callable[[str, str], None]  # Takes a level and a message.

# With these the linker's own command line, or its own PDB, is part of the result.
_NEED_THE_LINKER = ("linkrepro", "reproduce", "rsp-quoting")
_OUR_FLAGS_UNKNOWN = re.compile(rb"/debug: unknown option|linkreprofullpathrsp")


class _LinkerFailed(Exception):
    pass


def drop_in(arguments: Sequence[str], report: Report, on_time: Callable[[Session], None]) -> int:
    """Return the exit status. `on_time` gets the finished link if /time was given."""
    with _scratch_folder() as scratch:
        linker = Linker(scratch)
        try:
            line = CommandLine(arguments)
        except InputError:
            return linker.run_as_given(arguments)  # It has its own words for a bad response file.
        if not line.wants_pdb:
            return linker.run_as_given(arguments)
        # Refused, not left to the linker, which would overwrite it. A compiler's PDB is the linker's to replace.
        if (pdb := line.last("pdb")) and not pdb.lower().endswith(".pdb"):
            refuse_overwriting([pdb], [*line.inputs(), *line.values("natvis"), *line.values("def")])
        try:
            return _Attempt(line, linker, scratch).run(report, on_time)
        except TypemergeError as error:
            report("note", f"{base_name(linker.path)} writes the PDB itself: {error}")
        if linker.is_microsofts:
            return linker.run_as_given(arguments)
        if (stripped := line.last("pdbstripped")) and _is_stripped_pdb(stripped):
            _remove(stripped)  # lld writes none, and an old one would not match.
        if not line.values("sourcelink"):
            return linker.run_as_given(arguments)
        with linker.start(line.with_source_links_as_streams()) as process:
            return exit_status_of(process)


@contextmanager
def _scratch_folder() -> Iterator[str]:
    scratch = Temporary(tempfile.gettempdir())
    try:
        os.mkdir(scratch.path, 0o700)
        yield scratch.path
    finally:
        scratch.remove()


class _Attempt:
    """The link with our PDB. To the link's passes it is the `Linker`."""

    def __init__(self, line: CommandLine, linker: Linker, scratch: str) -> None:
        for option in (*_NEED_THE_LINKER, *(("profile",) if linker.is_microsofts else ())):
            if line.values(option):
                raise UsageError(f"/{option} needs that")
        if not (image := line.image):
            raise UsageError("no /out names the image")
        self._line = line
        self._linker = linker
        self._scratch = scratch
        self._image = image
        self._input_list = line.last("linkreprofullpathrsp") or os.path.join(scratch, "inputs.rsp")
        self._options = link_options(line, image, scratch)
        self._session = Session(number_of(line, "threads"))
        self._process: subprocess.Popen[bytes]

    def run(self, report: Report, on_time: Callable[[Session], None]) -> int:
        line, before = self._line, _state_of(self._image)
        session = self._session
        complete = False
        with tempfile.TemporaryFile(dir=self._scratch) as out, tempfile.TemporaryFile(dir=self._scratch) as err:
            try:
                with self._linker.start(self._linker_arguments(), out, err) as self._process:
                    self._write_pdb(session)
                complete = not (session.warnings and line.is_on("wx"))
            except _LinkerFailed:
                err.seek(0)
                if _OUR_FLAGS_UNKNOWN.search(err.read()):
                    raise UsageError("typemerge needs lld 22 or later") from None
                _replay(out, err)
                return exit_status_of(self._process)
            finally:
                if not complete and _state_of(self._image) != before:
                    _remove(self._image)
            _replay(out, err)
        for warning in session.warnings:
            report("warning" if complete else "error", warning)
        if line.is_on("time"):
            on_time(session)
        return 0 if complete else 1

    def named_inputs(self) -> InputPaths:
        return InputPaths(_without_images(self._line.inputs()), [])

    def wait(self, meanwhile: Callable[[], None]) -> None:
        meanwhile()
        with self._session.phase("wait for linker"):
            if self._process.wait():
                raise _LinkerFailed

    def identity(self, image: Image) -> DebugRecord | None:
        """A linker that writes no PDB derives its GUID from the image alone, which a moved line does not change."""
        return None

    def plan_stamp(self, image: Image, pdb_path: str) -> Stamp:
        return plan_stamp(image, pdb_path, reserved=True)

    def report_gap(self, message: str) -> None:
        """With the linker at hand, its own PDB is better than one with something missing."""
        raise InputError(message)

    def report_no_types(self, message: str) -> None:
        """Linkers say nothing of objects without CodeView, and every MinGW link has some."""

    def other_inputs(self, libraries: Collection[str]) -> list[str]:
        if self._linker.is_microsofts:
            return [path for name in libraries if (path := self._line.find(f"{name}.lib"))]
        # One quoted path on each line, with no escapes, some behind the option that brought it in.
        with open(self._input_list, "rb") as file:
            listed = [line[1:-1] for line in map(decode, file.read().splitlines())]
        paths = (re.sub("^/(wholearchive|defaultlib):", "", entry) for entry in listed)
        return _without_images(path for path in paths if not os.path.abspath(path).startswith(self._scratch))

    def lazy_objects(self) -> list[str]:
        return self._line.lazy_inputs()

    def _linker_arguments(self) -> list[str]:
        assert self._options.pdb_alt_path
        room = os.path.join(self._scratch, "typemerge-room.obj")
        write_file(room, reserving_object(self._options.pdb_alt_path))
        ours = [room] if self._line.values("map") else [room, f"/map:{self._options.map}"]
        if self._linker.is_microsofts:
            return [*self._line.for_link_exe(), *ours]
        colour = ["--color-diagnostics"] if sys.stderr.isatty() and os.name != "nt" else []
        return [*colour, *self._line.for_lld(), *ours, f"/linkreprofullpathrsp:{self._input_list}"]

    def _write_pdb(self, session: Session) -> None:
        # Imported only now, while the linker is at work.
        from typemerge._link.context import Context
        from typemerge._link.driver import run_link
        from typemerge._merge.digest_sources import DigestSources
        from typemerge.ghash.hashers import AUTO

        with session.job("link"):
            run_link(Context(session, self._options, self, DigestSources(AUTO)))


def _without_images(paths: Iterable[str]) -> list[str]:
    """For MinGW, lld takes a DLL in place of its import library."""
    return [p for p in paths if p.lower().endswith((".obj", ".o")) or identify(open_input(p)[1]) is not FileKind.IMAGE]


def _is_stripped_pdb(path: str) -> bool:
    from typemerge.pdb import dbi, dbi_reader, reader

    try:
        stream = reader.PdbReader(path, open_input(path)[1]).parse(dbi.STREAM, "DBI", dbi_reader.read_dbi)
    except InputError:
        return False
    return bool(stream and stream.header.flags & dbi.FLAG_STRIPPED)


def _replay(out: IO[bytes], err: IO[bytes]) -> None:
    for held, stream in ((out, sys.stdout), (err, sys.stderr)):
        held.seek(0)
        shutil.copyfileobj(held, stream.buffer)
        stream.flush()


def _state_of(path: str) -> tuple[int, int, int] | None:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_mtime_ns, status.st_size
    return None


def _remove(path: str) -> None:
    if os.path.isfile(path):
        with suppress(OSError):
            os.unlink(path)
