"""One run of the drop-in: the attempt with our PDB, the fallback to the linker's, and the record of which it was."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress

from typemerge._base.errors import BlockedOutputError, InputError, TypemergeError, describe
from typemerge._base.locks import lock
from typemerge._dropin.command_files import CommandFiles, gnu_values
from typemerge._dropin.running import Runner, replay
from typemerge._request import CommandLine, Request

TYPE_CHECKING = False  # A link that is passed on and logged needs no `typing`, nor what is imported further down.
if TYPE_CHECKING:
    from typemerge._base.spans import Total
    from typemerge._dropin.linker_kind import LinkerKind

_LOG_VERSION = 1


class DropIn:
    """`report` takes a level and a message. `on_time` gets the link's phases if /time was given."""

    def __init__(
        self, request: Request, report: Callable[[str, str], None], on_time: Callable[[list[Total]], None]
    ) -> None:
        self._request = request
        self._report = report
        self._on_time = on_time
        self._files = CommandFiles(request.line)
        self._runner = Runner(request.linker, request.linker.flavor("link") if request.mingw else request.flavor)
        # For the log: who wrote the PDB, why and how.
        self._facts: dict[str, object] = dict.fromkeys(("pdb_by", "reason", "addresses", "why_a_map", "incremental"))

    def run(self) -> int:
        """Return the exit status."""
        started, status = time.perf_counter_ns(), None
        try:
            status = self._link()
            return status
        except TypemergeError as error:
            self._facts["reason"], status = self._facts["reason"] or str(error), 1
            raise
        finally:
            if self._request.log:
                self._log(self._request.log, status, time.perf_counter_ns() - started)

    def _link(self) -> int:
        request = self._request
        if request.is_passed_on:
            return self._pass_on(request.why_the_linkers)
        self._refuse_a_pdb_over_an_input()
        try:
            return self._attempt()
        except BlockedOutputError:
            raise
        except TypemergeError as error:
            reason = self._facts["reason"] = str(error)
        if request.must_not_fall_back:
            raise InputError(f"{reason} (an error because of TYPEMERGE_FALLBACK=error)")
        from typemerge._dropin.fallback import fall_back

        status = fall_back(request, self._files, self._runner)
        if status == 0:  # A link that fails has its own messages, and no PDB to explain.
            self._facts["pdb_by"] = "linker"
            self._report("note", f"{request.linker.name} writes the PDB itself: {reason}")
        return status

    def _pass_on(self, why_not_ours: str | None) -> int:
        """`why_not_ours` is None if the command asks for no PDB."""
        self._facts["reason"] = why_not_ours or "no PDB was asked for"
        status = self._runner.link_as_given(self._request.as_given)
        self._facts["pdb_by"] = "linker" if why_not_ours and status == 0 else None
        return status

    def _attempt(self) -> int:
        from typemerge._dropin.attempt import attempt
        from typemerge._placement.report import LayoutMismatch

        request, said = self._request, [b"", b""]
        if request.unreadable:
            raise request.unreadable
        if request.mingw:
            from typemerge._dropin.mingw import translate

            arguments, *said = translate(self._runner, request.flavor, request.gnu_arguments)
            request.line = CommandLine(arguments)
            self._files = CommandFiles(request.line)
        if not request.line.wants_pdb:
            return self._pass_on(None)
        if not (image := self._files.images[0]):
            raise InputError("no /out names the image")
        if not (kind := self._kind_of_linker(image)).writes_pdb:
            return self._pass_on(None)
        while True:
            try:
                run, passes = attempt(kind, self._runner, request)
                break
            except LayoutMismatch as mismatch:  # A link with a map cannot raise it.
                kind = self._kind_of_linker(image)
                kind.why_a_map = str(mismatch)
        out, err = map(kind.with_real_names, kind.messages(run))
        replay(said[0] + out, said[1] + err)
        if status := run.wait():
            self._facts["reason"] = "the linker failed"
            return status
        self._facts.update(
            pdb_by="typemerge", addresses="map" if kind.why_a_map else "computed", why_a_map=kind.why_a_map
        )
        self._facts["incremental"] = passes.incremental and passes.incremental._asdict()
        for warning in passes.session.warnings:
            self._report("warning", warning)
        if request.line.is_on("time"):
            self._on_time(passes.session.timeline.totals())
        return status

    def _kind_of_linker(self, image: str) -> LinkerKind:
        if self._request.linker.is_microsofts:
            from typemerge._dropin.link_exe import LinkExe

            return LinkExe(self._files, image)
        from typemerge._dropin.lld import Lld

        return Lld(self._files, image, self._runner)

    def _refuse_a_pdb_over_an_input(self) -> None:
        """A fallback would overwrite the input. An input that is itself a PDB, as /Zi's is, may be replaced."""
        from typemerge._base.outputs import refuse_overwriting

        if (pdb := self._request.line.last("pdb")) and not pdb.lower().endswith(".pdb") and os.path.isfile(pdb):
            refuse_overwriting([pdb], self._files.files_read())

    def _log(self, path: str, status: int | None, wall_ns: int) -> None:
        """Add one line of JSON to TYPEMERGE_LOG."""
        import json

        image = self._files.images[0] or next(reversed(gnu_values(self._request.gnu_arguments, "-o")), None)
        links = self._runner.links
        entry = {
            "version": _LOG_VERSION,
            "image": image and os.path.abspath(image),
            **self._facts,
            "status": status,
            "linker": self._request.linker.path,
            "links": len(links),
            "wall_ns": wall_ns,
            "linker_ns": sum(run.duration_ns for run in links),
        }
        try:
            with open(path, "ab", buffering=0) as file:
                # POSIX appends one write as a whole, though not over NFS. Windows seeks first and then writes.
                if os.path.isfile(path):
                    with suppress(OSError):
                        lock(file.fileno())
                file.write(json.dumps(entry).encode() + b"\n")
        except OSError as error:
            self._report("warning", f"{path}: cannot add to TYPEMERGE_LOG: {describe(error)}")
