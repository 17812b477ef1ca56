"""What both console scripts do around their work: messages, signals, and turning failures into an exit status."""

from __future__ import annotations

import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from typemerge._base.errors import TypemergeError, UsageError, describe
from typemerge._base.text import printable

INTERRUPTED = 130


def report(level: str, message: str) -> None:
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
    # A build system stops its commands with SIGTERM, and temporary files must go then too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A pipe's code page may lack a name's script.
    # A job makes an object or two for each input and hardly any garbage, so frequent collections only cost time.
    gc.set_threshold(100_000)
    # Freeing a large block raises glibc's dynamic mmap and trim thresholds, so one input's pages serve the next.
    bytes(16 << 20)
    status = main()
    gc.freeze()  # Or Python would search all of it once more as it exits.
    sys.exit(status)
