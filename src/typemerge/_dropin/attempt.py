"""The link with our PDB: the linker writes only the image, and we write the PDB meanwhile and afterwards.

The linker's messages, and lld's outputs, are held back until it is known that no fallback is needed.
"""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from typemerge._base.errors import BlockedOutputError, InputError, OutputError, TypemergeError, describe
from typemerge._base.outputs import Outputs, write_file
from typemerge._base.session import Session
from typemerge._base.text import decode, encode
from typemerge._base.warning_kinds import Notice, WarningKind, kind_of
from typemerge._dropin.abilities import abilities_of
from typemerge._dropin.command_files import CommandFiles
from typemerge._dropin.link_exe import LinkExe
from typemerge._dropin.linker_kind import RESERVING_OBJECT, LinkerKind
from typemerge._dropin.lld import Lld
from typemerge._dropin.options import link_options, number_of
from typemerge._dropin.running import Run, Runner, is_bus_error, is_crash
from typemerge._link.options import LinkOptions
from typemerge._placement.report import LayoutMismatch, LoadReport
from typemerge._request import LinkExeCommand
from typemerge.coff.image import Image
from typemerge.coff.stamp import Stamp, reserving_object

if TYPE_CHECKING:  # The passes take long to import, so that is done only once the linker is at work.
    from typemerge._inputs.objects import InputObject
    from typemerge._inputs.paths import InputPaths
    from typemerge._link.context import Incremental

_MISSING_TYPES = "4099"  # The linkers' number for that warning.


def kind_of_linker(files: CommandFiles, image: str, runner: Runner, flavor: Sequence[str]) -> LinkerKind:
    if isinstance(files.line, LinkExeCommand):
        return LinkExe(files, image)
    return Lld(files, image, runner.linker, abilities_of(runner, flavor))


class _LinkerFailed(Exception):
    pass


class _FallbackSession(Session):
    """Nearly every warning makes the link fall back, since the linker may do better and otherwise warns itself."""

    def __init__(self, kind: LinkerKind) -> None:
        super().__init__(None if "threads" in kind.unknown_options else number_of(kind.line, "threads"))
        self.outputs.replaces_links = True
        self._dropped = {WarningKind.DUPLICATE_DEFINITION}  # The linker has warned of it.
        self._shown = {WarningKind.LARGE_PAGES}
        if _MISSING_TYPES in kind.line.words("ignore"):
            self._dropped |= {WarningKind.MISSING_TYPES, WarningKind.MISSING_LIBRARY_TYPES}
        elif not kind.is_fatal(_MISSING_TYPES):
            # Libraries often come without their type servers. That must not cost every link twice.
            self._shown.add(WarningKind.MISSING_LIBRARY_TYPES)

    def warn(self, message: str) -> None:
        text = message.removesuffix(message.option_hint) if isinstance(message, Notice) else message
        if kind_of(message) in self._shown:
            super().warn(text)
        elif kind_of(message) not in self._dropped:
            raise InputError(text)


class Attempt:
    """Runs the linker and the link's passes side by side. The passes call it through the `Linker` protocol."""

    def __init__(self, kind: LinkerKind, runner: Runner, flavor: Sequence[str], may_link_again: bool) -> None:
        self._may_link_again = may_link_again
        self._kind = kind
        self._runner = runner
        self._flavor = flavor
        self._options: LinkOptions
        self._run: Run
        self.session: Session
        self.incremental: Incremental | None = None

    def run(self) -> tuple[int, bytes, bytes]:
        """Return the linker's status and what it printed, or raise `TypemergeError` with the reason to fall back."""
        kind = self._kind
        with ExitStack() as cleanup:
            try:
                status = self._link(cleanup)
            except KeyboardInterrupt:
                failure: BaseException = KeyboardInterrupt()
            except (TypemergeError, OSError) as error:
                text = str(error)
                if isinstance(error, OSError):
                    text = f"{error.filename or kind.image}: {describe(error)}"
                is_final = isinstance(error, BlockedOutputError) or getattr(error, "errno", None) == errno.ENOSPC
                own = LayoutMismatch if isinstance(error, LayoutMismatch) else InputError
                failure = (BlockedOutputError if is_final else own)(decode(kind.with_real_names(encode(text))))
            else:
                out, err = map(kind.with_real_names, kind.messages(self._run))
                return status, out, err
            # A traceback keeps files mapped, which Windows could not remove. So the clean-up runs without one.
        raise failure

    def _link(self, cleanup: ExitStack) -> int:
        kind = self._kind
        self.session = _FallbackSession(kind)
        kind.prepare(cleanup)
        self._options = options = link_options(kind)
        self.session.will_write(None if kind.linked_image == kind.image else kind.image)
        reserving = os.path.join(kind.scratch, RESERVING_OBJECT)
        # Linkers put the record behind the program's own constants, so these keep their addresses.
        section = b".buildid" if kind.line.values("lldmingw") else b".rdata$zzzdbg"
        write_file(reserving, reserving_object(options.recorded_path, section))
        arguments = [*self._flavor, *kind.arguments(reserving)]
        with self._runner.link(arguments, kind.variables_in_arguments, hold=True) as self._run:
            self.session.is_core_taken = self._run.is_at_work
            try:
                self._write_pdb()
                kind.conclude()
            except _LinkerFailed:
                with Outputs() as outputs:
                    outputs.replaces_links = True
                    kind.stage_side_outputs(outputs)
                    outputs.commit()
            return self._run.wait()

    def _write_pdb(self) -> None:
        from typemerge._link.context import Context
        from typemerge._link.driver import run_link
        from typemerge._merge.digest_sources import DigestSources
        from typemerge.ghash.hashers import AUTO

        with self.session.job("link"):
            context = Context(self.session, self._options, self, DigestSources(AUTO, None, self._kind.believes_debug_h))
            run_link(context)
            self.incremental = context.incremental

    def named_inputs(self) -> InputPaths:
        from typemerge._inputs.paths import InputPaths

        return InputPaths(self._kind.named_inputs(), [])

    def wait(self, objects: Sequence[InputObject], meanwhile: Callable[[], None]) -> None:
        self._kind.check(objects)
        meanwhile()
        with self.session.phase("wait for linker"):
            status = self._run.wait()
        if status and self._is_disk_full(status):
            raise BlockedOutputError(f"{self._kind.image}: cannot write: no space left on device")
        self._kind.finish(self._run, failed=bool(status))
        if is_crash(status):
            raise InputError(f"the linker crashed with status {status} when it was asked for no PDB")
        if status and encode(RESERVING_OBJECT) in b"".join(self._kind.messages(self._run)):
            raise OutputError("the linker rejects the object that reserves space for the debug record")
        if status and self._may_link_again and self._kind.would_write_pdb_despite(self._run):
            raise InputError("the linker failed as it wrote the image")
        if status:
            raise _LinkerFailed
        self._kind.stage_side_outputs(self.session.outputs)

    def other_inputs(self) -> list[str]:
        return self._kind.other_inputs()

    def load_report(self) -> LoadReport:
        line, files = self._kind.line, self._kind.files
        reorders_code = any(map(line.values, ("order", "call-graph-ordering-file")))
        whole = [path for name in self._kind.whole_libraries for path in files.matches(name)]
        return LoadReport(self._kind.load_order(), files.lazy_objects(), whole, reorders_code, self._kind.removed())

    def plan_stamp(self, image: Image, pdb_path: str) -> Stamp:
        return self._kind.plan_stamp(image, pdb_path)._replace(destination=self._kind.image)

    def report_gap(self, message: str) -> None:
        """With the linker at hand, its own PDB is better than one with something missing."""
        raise InputError(message)

    def report_no_types(self, message: str) -> None:
        """Linkers say nothing of objects without CodeView, and every MinGW link has some."""

    def _is_disk_full(self, status: int) -> bool:
        """lld writes the image through a mapping, where a full disk is a signal. It then frees the space again."""
        if not is_bus_error(status):
            return encode(os.strerror(errno.ENOSPC)).lower() in self._run.err.lower()
        return shutil.disk_usage(self._kind.scratch).free < sum(map(os.path.getsize, self._kind.named_inputs()))
