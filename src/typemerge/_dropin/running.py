"""The real linker, as a process."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from typemerge._base.errors import InputError, describe
from typemerge._base.text import encode
from typemerge._dropin.command_line import ENVIRONMENT_ARGUMENTS
from typemerge._dropin.program import Program
from typemerge._inputs.response import quote_argument

_LONGEST_COMMAND = 8000  # cmd.exe's limit, should the linker be a script.
_CRASH_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGTRAP")
_WINDOWS_EXCEPTIONS = 0x80000000  # A process that dies of one exits with its code.


class Run:
    """One run of the linker. If its messages are held back, `out` and `err` have them once it has ended."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.out = self.err = b""
        self.duration_ns = 0
        self._process = process
        self._started = time.perf_counter_ns()
        # Pipes need no room on a disk, but someone must empty them while we are busy.
        self._reader: threading.Thread | None = None
        if process.stdout:
            with suppress(RuntimeError):  # With no thread to be had, a talkative linker waits for us.
                reader = threading.Thread(target=self._finish, daemon=True)
                reader.start()
                self._reader = reader

    def wait(self) -> int:
        """The exit status. A signal becomes the status that a shell would give."""
        if self._reader:
            while self._reader.is_alive():
                self._reader.join(0.5)  # On Windows, Ctrl-C does not end a wait that has no limit.
        elif not self.duration_ns:
            self._finish()
        status = self._process.wait()
        return 128 - status if status < 0 else status

    def _finish(self) -> None:
        out, err = self._process.communicate()
        self.out, self.err = out or b"", err or b""
        self.duration_ns = time.perf_counter_ns() - self._started


class Runner:
    """Starts the linker, and keeps the runs that were links."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.links: list[Run] = []

    def link_as_given(self, arguments: Sequence[str]) -> int:
        with self._start(arguments, self.program.environment(), None) as run:
            self.links.append(run)
            return run.wait()

    @contextmanager
    def link(self, flavor: Sequence[str], arguments: Sequence[str], scratch: str, hold: bool) -> Iterator[Run]:
        """Start it on arguments that already include those from the environment and from response files."""
        if is_long(arguments):
            text = "\n".join(map(quote_argument, arguments))
            with open(os.path.join(scratch, "arguments.rsp"), "wb") as file:
                file.write(text.encode("utf-16", "surrogatepass") if self.program.is_microsofts else encode(text))
            arguments = [f"@{file.name}"]
        environment = self.program.environment(without=ENVIRONMENT_ARGUMENTS)
        with self._start([*flavor, *arguments], environment, subprocess.PIPE if hold else None) as run:
            self.links.append(run)
            yield run

    def ask(self, arguments: Sequence[str]) -> Run:
        """Run it for what it prints."""
        with self._start(arguments, self.program.environment(without=ENVIRONMENT_ARGUMENTS), subprocess.PIPE) as run:
            run.wait()
            return run

    @contextmanager
    def _start(self, arguments: Sequence[str], environment: dict[str, str], output: int | None) -> Iterator[Run]:
        path = self.program.path
        sys.stderr.flush()
        try:
            process = subprocess.Popen([path, *arguments], env=environment, stdout=output, stderr=output)
        except OSError as error:
            raise InputError(f"{path}: cannot run the linker: {describe(error)}") from error
        run = None
        try:
            yield (run := Run(process))
        finally:
            # Not `kill`: when asked to stop, lld removes the temporary file that it writes the image to.
            process.terminate()
            (run or process).wait()


def is_long(arguments: Sequence[str]) -> bool:
    return sum(len(argument) + 3 for argument in arguments) > _LONGEST_COMMAND


def is_crash(status: int) -> bool:
    signals = {128 + getattr(signal, name) for name in _CRASH_SIGNALS if hasattr(signal, name)}
    return status >= _WINDOWS_EXCEPTIONS if os.name == "nt" else status in signals


def replay(out: bytes, err: bytes) -> None:
    for text, stream in ((out, sys.stdout), (err, sys.stderr)):
        with suppress(OSError):  # The link is over, whether or not anyone listens.
            stream.buffer.write(text)
            stream.flush()
