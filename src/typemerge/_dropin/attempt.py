"""The link with our PDB: the linker writes only the image, and we write the PDB meanwhile and afterwards.

The linker's messages, and lld's outputs, are held back until it is known that no fallback is needed.
Nothing overlaps with the time before the linker starts, so only what decides its command is done and imported first.
"""

import errno
import os
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from typemerge._base.errors import BlockedOutputError, InputError, TypemergeError, describe
from typemerge._base.outputs import writing_to
from typemerge._base.text import decode, encode
from typemerge._dropin.linker_kind import RESERVING_OBJECT, LinkerKind
from typemerge._dropin.options import link_options
from typemerge._dropin.running import Runner
from typemerge._placement.report import LayoutMismatch
from typemerge.coff.stamp import reserving_object

if TYPE_CHECKING:
    from typemerge._dropin.passes import Passes


class Outcome(NamedTuple):
    """The linker's status, what it would have printed for the user's own command, and the finished passes."""

    status: int
    out: bytes
    err: bytes
    passes: "Passes"


def attempt(kind: LinkerKind, runner: Runner, may_link_again: bool) -> Outcome:
    """Raises `TypemergeError` with the reason to fall back."""
    with ExitStack() as cleanup:
        try:
            return _link(kind, runner, may_link_again, cleanup)
        except KeyboardInterrupt:
            failure: BaseException = KeyboardInterrupt()
        except (TypemergeError, OSError) as error:
            text = f"{error.filename or kind.image}: {describe(error)}" if isinstance(error, OSError) else str(error)
            is_final = isinstance(error, BlockedOutputError) or getattr(error, "errno", None) == errno.ENOSPC
            own = LayoutMismatch if isinstance(error, LayoutMismatch) else InputError
            failure = (BlockedOutputError if is_final else own)(decode(kind.with_real_names(encode(text))))
        # A traceback keeps files mapped, which Windows could not remove. So the clean-up runs without one.
    raise failure


def _link(kind: LinkerKind, runner: Runner, may_link_again: bool, cleanup: ExitStack) -> Outcome:
    kind.prepare(cleanup)
    options = link_options(kind)
    reserving = os.path.join(kind.scratch, RESERVING_OBJECT)
    # Linkers put the record behind the program's own constants, so these keep their addresses.
    section = b".buildid" if kind.line.values("lldmingw") else b".rdata$zzzdbg"
    with writing_to(reserving), open(reserving, "wb") as file:
        file.write(reserving_object(options.recorded_path, section))
    with runner.link(kind.arguments(reserving), kind.variables_in_arguments, hold=True) as run:
        from typemerge._dropin.passes import Passes

        passes = Passes(kind, run, may_link_again)
        passes.run(options)
        if not (status := run.wait()):
            kind.conclude()
    out, err = map(kind.with_real_names, kind.messages(run))
    return Outcome(status, out, err, passes)
