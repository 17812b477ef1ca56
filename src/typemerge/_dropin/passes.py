"""The link's passes beside the running linker. They take long to import, so this is loaded once it is at work."""

import errno
import os
import re
import shutil
from collections.abc import Callable, Iterator
from functools import partial

from typemerge._base.errors import BlockedOutputError, InputError, OutputError
from typemerge._base.outputs import Outputs
from typemerge._base.session import Session
from typemerge._base.text import decode, encode
from typemerge._base.warning_kinds import Notice, WarningKind
from typemerge._dropin.linker_kind import RESERVING_OBJECT, LinkerKind
from typemerge._dropin.running import Run, is_bus_error, is_crash
from typemerge._inputs.objects import scan_inputs
from typemerge._inputs.paths import InputPaths
from typemerge._link.context import Context, Incremental
from typemerge._link.driver import run_link
from typemerge._link.linker_protocol import Linker
from typemerge._link.options import LinkOptions
from typemerge._merge.digest_sources import DigestSources
from typemerge._placement.report import LoadReport
from typemerge.coff.image import Image
from typemerge.coff.stamp import Stamp
from typemerge.ghash.hashers import AUTO

_MISSING_TYPES = "4099"  # The linkers' number for that warning.
_MEMBER = re.compile(r" ([^ (]+\.\w+)\(([^()]+)\)$")


class _LinkerFailed(Exception):
    pass


class _FallbackSession(Session):
    """Nearly every warning makes the link fall back, since the linker may do better and otherwise warns itself."""

    def __init__(self, kind: LinkerKind) -> None:
        super().__init__(kind.line.number("threads") if kind.lld_version else None)
        self.outputs.replaces_links = True
        self._dropped = {WarningKind.DUPLICATE_DEFINITION}  # The linker has warned of it.
        self._shown = {WarningKind.LARGE_PAGES}
        if _MISSING_TYPES in kind.line.words("ignore"):
            self._dropped |= {WarningKind.MISSING_TYPES, WarningKind.MISSING_LIBRARY_TYPES}
        elif not kind.is_fatal(_MISSING_TYPES):
            # Libraries often come without their type servers. That must not cost every link twice.
            self._shown.add(WarningKind.MISSING_LIBRARY_TYPES)

    def warn(self, message: str) -> None:
        notice = message if isinstance(message, Notice) else Notice(WarningKind.OTHER, message)
        text = notice.removesuffix(notice.option_hint)
        if notice.kind in self._shown:
            super().warn(text)
        elif notice.kind not in self._dropped:
            raise InputError(text)


class Passes(Linker):
    """Writes the PDB for one run of the linker."""

    def __init__(self, kind: LinkerKind, run: Run, may_link_again: bool) -> None:
        self._kind = kind
        self._run = run
        self._may_link_again = may_link_again
        super().__init__(_FallbackSession(kind))
        self.session.is_core_taken = run.is_at_work
        self.incremental: Incremental | None = None

    def run(self, options: LinkOptions) -> None:
        kind, session = self._kind, self.session
        session.will_write(None if kind.linked_image == kind.image else kind.image)
        try:
            with session.job("link"):
                context = Context(session, options, self, DigestSources(AUTO, None, kind.believes_debug_h))
                context.scan_files = partial(scan_inputs, keep_small=True, on_open=kind.look_at)
                run_link(context)
                self.incremental = context.incremental
        except _LinkerFailed:
            with Outputs() as outputs:
                outputs.replaces_links = True
                kind.stage_side_outputs(outputs)
                outputs.commit()

    def named_inputs(self) -> InputPaths:
        return InputPaths(self._kind.named_inputs(), [])

    def wait(self, meanwhile: Callable[[], None]) -> None:
        self._kind.check()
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

    def members_so_far(self) -> Iterator[tuple[str, str]]:
        """Either linker's log names a member, as `util.lib(a.obj)`, only once it has loaded it."""
        for text in self._run.follow(0 if self._kind.lld_version is None else 1):
            lines = (decode(line) for line in text.splitlines() if line.endswith(b")"))
            yield from ((found[1], found[2]) for found in map(_MEMBER.search, lines) if found)

    def other_inputs(self) -> list[str]:
        return self._kind.other_inputs()

    def load_report(self) -> LoadReport:
        line, files = self._kind.line, self._kind.files
        reorders_code = any(map(line.values, ("order", "call-graph-ordering-file")))
        whole = [path for name in self._kind.whole_libraries for path in files.matches(name)]
        return LoadReport(self._kind.load_order(), files.lazy_objects(), whole, reorders_code, self._kind.removed())

    def plan_stamp(self, image: Image, pdb_path: str) -> Stamp:
        return self._kind.plan_stamp(image, pdb_path)._replace(destination=self._kind.image)

    def report_odd_subsection(self, message: str) -> None:
        if self._kind.lld_version is not None:  # lld warns of it, but only as it writes a PDB.
            raise InputError(message)

    def report_no_types(self, message: str) -> None:
        """Linkers say nothing of objects without CodeView, and every MinGW link has some."""

    def _is_disk_full(self, status: int) -> bool:
        """lld writes the image through a mapping, where a full disk is a signal. It then frees the space again."""
        if not is_bus_error(status):
            return encode(os.strerror(errno.ENOSPC)).lower() in self._run.err.lower()
        return shutil.disk_usage(self._kind.scratch).free < sum(map(os.path.getsize, self._kind.named_inputs()))
