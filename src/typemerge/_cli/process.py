"""What both console scripts do around their work: messages, signals, and turning failures into an exit status."""

from __future__ import annotations

import _thread
import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from typemerge._base.errors import TypemergeError, UsageError, describe
from typemerge._base.text import printable

TYPE_CHECKING = False  # `typing` would slow every link that the drop-in passes on.
if TYPE_CHECKING:
    from typing import Any, NoReturn

INTERRUPTED = 130


def report(level: str, message: str) -> None:
    with suppress(OSError):  # A terminal that has hung up, or a pipe with no reader.
        print(f"typemerge: {level}: {printable(message)}", file=sys.stderr)


def exit_status(work: Callable[[], int]) -> int:
    """Run `work`. Whatever goes wrong becomes one line."""
    try:
        status = work()
        sys.stdout.flush()
        return status
    except TypemergeError as error:
        report("error", str(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        report("error", "interrupted")
        return INTERRUPTED
    except MemoryError:
        report("error", "out of memory")
    except OSError as error:
        # Python would try to flush the same bytes again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        # Windows reports a closed pipe as an invalid argument.
        if not isinstance(error, BrokenPipeError) and (error.errno, error.filename) != (errno.EINVAL, None):
            report("error", f"{error.filename}: {describe(error)}" if error.filename else describe(error))
    return 1


def run_process(main: Callable[[], int]) -> NoReturn:
    _open_closed_streams()
    # A build system stops a command with SIGTERM, and a closed terminal with SIGHUP. Temporary files must go then too.
    _handle_signals(_interrupt)
    sys.unraisablehook = _interrupt_again
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A pipe's code page may lack a name's script.
    # A job makes an object or two for each input and hardly any garbage, so frequent collections only cost time.
    gc.set_threshold(1_000_000)
    # Freeing a large block raises glibc's dynamic mmap and trim thresholds, so one input's pages serve the next.
    bytes(16 << 20)
    status = main()
    _handle_signals(signal.SIG_IGN)  # What is left is the clean-up.
    gc.freeze()  # Or Python would search all of it once more as it exits.
    sys.exit(status)


def _interrupt(number: int, frame: object) -> None:
    _handle_signals(signal.SIG_IGN)  # A second signal must not cut the clean-up short.
    raise KeyboardInterrupt


def _interrupt_again(unraisable: Any) -> None:
    """Python would print a traceback and go on if the signal came while it was freeing an object."""
    if issubclass(unraisable.exc_type, KeyboardInterrupt):
        _handle_signals(_interrupt)
        _thread.start_new_thread(_thread.interrupt_main, ())  # From this thread it would be raised in here.
    else:
        sys.__unraisablehook__(unraisable)


def _handle_signals(handler: Any) -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, handler)


def _open_closed_streams() -> None:
    """Else the next file that is opened would take a closed stream's descriptor, and get a linker's messages."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = open(os.devnull, mode)  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)
