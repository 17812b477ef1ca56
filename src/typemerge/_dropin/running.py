"""The real linker, as a process."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from typemerge._base.errors import InputError, describe
from typemerge._request import ENVIRONMENT_ARGUMENTS, RealLinker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

_LONGEST_COMMAND = 8000  # cmd.exe's limit, should the linker be a script.
_CRASH_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGTRAP")
_POLL_SECONDS = 0.005
_WINDOWS_EXCEPTIONS = 0x80000000  # A process that dies of one exits with its code.
_STATUS_IN_PAGE_ERROR = 0xC0000006
_JOB_ACCOUNTING, _ACTIVE_PROCESSES = 1, 10  # A class of information about a job, and a place among its 12 words.


class Run:
    """One run of the linker. If its messages are held back, `out` and `err` have them after `wait`."""

    def __init__(self, process: subprocess.Popen[bytes], held: Sequence[IO[bytes]]) -> None:
        self.out = self.err = b""
        self.duration_ns = 0
        self._process = process
        self._held = held
        self._started = time.perf_counter_ns()
        if held:  # This thread is busy meanwhile, and would time the linker's end late.
            with suppress(RuntimeError):
                threading.Thread(target=self._note_end, daemon=True).start()

    def wait(self) -> int:
        """The exit status. A signal becomes the status that a shell would give."""
        status = self._note_end()
        if self._held:
            self.out, self.err = map(_read_back, self._held)
            self._held = ()
        return 128 - status if status < 0 else status

    def follow(self, stream: int) -> Iterator[bytes]:
        """The whole lines that are held back, as they come, until the linker has ended. `stream` is 0 for `out`."""
        with _reader_of(self._held[stream]) as read:
            offset = 0
            while self._process.poll() in (None, 0):
                is_last, text = not self.is_at_work(), read(offset)
                yield (lines := text[: text.rfind(b"\n") + 1])
                offset += len(lines)
                if is_last:
                    return
                time.sleep(0 if lines else _POLL_SECONDS)

    def is_at_work(self) -> bool:
        return self._process.poll() is None

    def _note_end(self) -> int:
        status = self._process.wait()
        self.duration_ns = self.duration_ns or time.perf_counter_ns() - self._started
        return status


class Runner:
    """Starts the linker, and keeps the runs that were links."""

    def __init__(self, linker: RealLinker, flavor: list[str]) -> None:
        self.linker = linker
        self.flavor = flavor  # The first arguments that make lld be lld-link.
        self.links: list[Run] = []

    def link_as_given(self, arguments: Sequence[str]) -> int:
        with self._start(arguments, self.linker.environment(), hold=False) as run:
            self.links.append(run)
            return run.wait()

    @contextmanager
    def link(self, arguments: Sequence[str], without: tuple[str, ...], hold: bool) -> Iterator[Run]:
        """`without` are the variables whose arguments are among these already."""
        with self._start([*self.flavor, *arguments], self.linker.environment(without), hold) as run:
            self.links.append(run)
            yield run

    def ask(self, arguments: Sequence[str]) -> Run:
        """Run it for what it prints."""
        with self._start(arguments, self.linker.environment(without=ENVIRONMENT_ARGUMENTS), hold=True) as run:
            run.wait()
            return run

    @contextmanager
    def _start(self, arguments: Sequence[str], environment: dict[str, str], hold: bool) -> Iterator[Run]:
        path = self.linker.path
        sys.stderr.flush()
        with ExitStack() as files:
            try:
                held = [files.enter_context(_message_file()) for _ in range(2 if hold else 0)]
                out, err = held or (None, None)
                tree = files.enter_context(closing(_ProcessTree())) if os.name == "nt" and hold else None
                process = subprocess.Popen([path, *arguments], env=environment, stdout=out, stderr=err)
            except OSError as error:
                raise InputError(f"{path}: cannot run the linker: {describe(error)}") from error
            try:
                if tree:
                    tree.add(process)
                yield Run(process, held)
            finally:
                if tree and process.poll() is None:
                    tree.stop()
                # Not `kill`: when asked to stop, lld removes the temporary file that it writes the image to.
                process.terminate()
                process.wait()


class _ProcessTree:
    """A job object of Windows. link.exe starts a second link.exe when it meets a /GL object, and both must stop."""

    def __init__(self) -> None:
        import ctypes

        self._kernel32 = ctypes.windll.kernel32  # type: ignore[attr-defined, unused-ignore]
        self._job = self._kernel32.CreateJobObjectW(None, None)
        self._accounts = (ctypes.c_uint32 * 12)()

    def add(self, process: subprocess.Popen[bytes]) -> None:
        self._kernel32.AssignProcessToJobObject(self._job, int(process._handle))  # type: ignore[attr-defined]

    def stop(self) -> None:
        """They take a moment to let go of their files, and a job cannot be waited for."""
        self._kernel32.TerminateJobObject(self._job, 1)
        ask, accounts = self._kernel32.QueryInformationJobObject, self._accounts
        for _ in range(500):
            if not (ask(self._job, _JOB_ACCOUNTING, accounts, 4 * len(accounts), None) and accounts[_ACTIVE_PROCESSES]):
                break
            time.sleep(0.01)

    def close(self) -> None:
        self._kernel32.CloseHandle(self._job)


def _message_file() -> IO[bytes]:
    """A pipe would be kept open by a helper that outlives the linker. A file in memory survives a full disk."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            return open(os.memfd_create("messages"), "w+b")
    import tempfile

    return tempfile.TemporaryFile()


@contextmanager
def _reader_of(file: IO[bytes]) -> Iterator[Callable[[int], bytes]]:
    """It reads from an offset to the end. The file's own position must not move, since the linker writes there."""
    if sys.platform == "win32":
        with open(os.open(file.name, os.O_RDONLY | os.O_BINARY | os.O_TEMPORARY), "rb") as own:
            yield lambda offset: (own.seek(offset), own.read())[1]
    else:
        yield lambda offset: os.pread(file.fileno(), os.fstat(file.fileno()).st_size - offset, offset)


def _read_back(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()


def is_long(arguments: Sequence[str]) -> bool:
    return sum(len(argument) + 3 for argument in arguments) > _LONGEST_COMMAND


def is_crash(status: int) -> bool:
    signals = {128 + getattr(signal, name) for name in _CRASH_SIGNALS if hasattr(signal, name)}
    return status >= _WINDOWS_EXCEPTIONS if os.name == "nt" else status in signals


def is_bus_error(status: int) -> bool:
    return status == (_STATUS_IN_PAGE_ERROR if sys.platform == "win32" else 128 + signal.SIGBUS)


def replay(out: bytes, err: bytes) -> None:
    for text, stream in ((out, sys.stdout), (err, sys.stderr)):
        with suppress(OSError):  # The link is over, whether or not anyone listens.
            stream.buffer.write(text)
            stream.flush()
