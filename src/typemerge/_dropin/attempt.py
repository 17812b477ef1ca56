"""The link with our PDB: the linker writes only the image, and we write the PDB meanwhile and afterwards.

The linker's messages, and lld's outputs, are held back until it is known that no fallback is needed.
Nothing overlaps with the time before the linker starts, so only what decides its command is done and imported first.
"""

import errno
import os
from contextlib import ExitStack
from typing import TYPE_CHECKING

from typemerge._base.errors import BlockedOutputError, InputError, TypemergeError, describe
from typemerge._base.outputs import writing_to
from typemerge._base.text import decode, encode
from typemerge._dropin.linker_kind import RESERVING_OBJECT, LinkerKind
from typemerge._dropin.running import Run, Runner
from typemerge._placement.report import LayoutMismatch
from typemerge._request import Request
from typemerge.coff.stamp import reserving_object

if TYPE_CHECKING:
    from typemerge._dropin.passes import Passes


def attempt(kind: LinkerKind, runner: Runner, request: Request) -> tuple[Run, "Passes"]:
    """Both have ended on return. Raises `TypemergeError` with the reason to fall back."""
    with ExitStack() as cleanup:
        try:
            return _link(kind, runner, request, cleanup)
        except KeyboardInterrupt:
            failure: BaseException = KeyboardInterrupt()
        except (TypemergeError, OSError) as error:
            text = f"{error.filename or kind.image}: {describe(error)}" if isinstance(error, OSError) else str(error)
            is_final = isinstance(error, BlockedOutputError) or getattr(error, "errno", None) == errno.ENOSPC
            own = LayoutMismatch if isinstance(error, LayoutMismatch) else InputError
            failure = (BlockedOutputError if is_final else own)(decode(kind.with_real_names(encode(text))))
        # A traceback keeps files mapped, which Windows could not remove. So the clean-up runs without one.
    raise failure


def _link(kind: LinkerKind, runner: Runner, request: Request, cleanup: ExitStack) -> tuple[Run, "Passes"]:
    kind.prepare(cleanup)
    # By default not under /Brepro, since the bytes of an incremental PDB depend on the links before it.
    by_default = kind.line.is_on("incremental") and not kind.line.values("brepro")
    options = kind.link_options(incremental=request.incremental == "1" if request.incremental else by_default)
    reserving = os.path.join(kind.scratch, RESERVING_OBJECT)
    # Linkers put the record behind the program's own constants, so these keep their addresses.
    section = b".buildid" if kind.line.values("lldmingw") else b".rdata$zzzdbg"
    with writing_to(reserving), open(reserving, "wb") as file:
        file.write(reserving_object(options.recorded_path, section))
    with runner.link(kind.arguments(reserving), kind.variables_in_arguments, hold=True) as run:
        from typemerge._dropin.passes import Passes

        passes = Passes(kind, run, may_link_again=not request.must_not_fall_back)
        passes.run(options)
        if not run.wait():
            kind.conclude()
    return run, passes
