"""Runs commands as fresh processes, in alternation, and takes the totals that the operating system counted."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO

from typemerge._base.errors import InputError, TypemergeError, describe
from typemerge._base.text import decode
from typemerge._response import split_arguments
from typemerge._tools.bench import phases
from typemerge._tools.bench.series import Run, Series

# -P keeps a module in the working folder from standing in for one of ours.
TYPEMERGE = (sys.executable, "-P", "-m", "typemerge")

_MOST_OUTPUT = 64 * 1024
_PATIENCE = 5  # Seconds that a command gets to clean up when it is stopped.


class CommandFailed(TypemergeError):
    def __init__(self, command: Command, status: int) -> None:
        self.command = command
        self.status = status
        lines = [line for line in command.output.splitlines() if line.strip()]
        self.last_words = next((line for line in lines if ": error" in line), lines[-1] if lines else "")
        ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        super().__init__(f"{command.name}: {ending}{f': {self.last_words[:500]}' if lines else ''}")


class Command:
    """A command line and the runs that it has had. No shell is involved."""

    def __init__(
        self,
        words: Sequence[str],
        *,
        shown: str | None = None,
        before: Callable[[], object] | None = None,
        statuses: Sequence[int] = (0,),
        timeout: float | None = None,
    ) -> None:
        """`before` prepares each run, and is not timed. An exit status outside `statuses` is an error."""
        program = shutil.which(words[0])
        if program is None:
            raise InputError(f"{words[0]}: no such program")
        self.name = words[0]
        self.is_drop_in = phases.is_drop_in(words)
        self.series = Series(shown or join_command(words), os.cpu_count() or 1, [])
        self.output = ""  # The end of what the last run printed.
        self._program = program
        self._words = list(words)
        self._before = before
        self._statuses = statuses
        self._timeout = timeout

    def run(self, warmup: bool = False) -> None:
        if self._before:
            self._before()
        with tempfile.TemporaryDirectory(prefix="typemerge-") as scratch, tempfile.TemporaryFile() as log:
            report = os.path.join(scratch, "link.json")
            words = phases.asking_for_phases(self._words, report)
            try:
                status, *figures = run_counted(self._program, words, log, self._timeout)
            except subprocess.TimeoutExpired:
                raise TypemergeError(f"{self.name}: stopped after {self._timeout:g} seconds") from None
            except OSError as error:
                raise TypemergeError(f"{self.name}: cannot be run: {describe(error)}") from error
            log.seek(max(log.seek(0, os.SEEK_END) - _MOST_OUTPUT, 0))
            printed = decode(log.read())
            self.output = phases.without_time_tables(printed) if self.is_drop_in else printed
            if status not in self._statuses:
                raise CommandFailed(self, status)
            wall_ns, cpu_ns, peak_bytes = figures
            run = Run(wall_ns, cpu_ns, peak_bytes, phases.printed_phases(printed) if self.is_drop_in else {})
            self.series.runs.append(phases.with_reported_phases(run._replace(warmup=warmup), report))


def alternate(
    commands: Sequence[Command], runs: int, warmup: int = 0, on_progress: Callable[[str, int, int], None] | None = None
) -> None:
    """Give each command more runs, by turns. Every other round goes backwards, so that none gains by its place."""
    for number in range(warmup + runs):
        if on_progress:
            on_progress("runs", number, warmup + runs)
        for command in reversed(commands) if len(commands[0].series.runs) % 2 else commands:
            command.run(warmup=number < warmup)


def split_command(line: str) -> list[str]:
    """Split by the quoting rules of this system."""
    return split_arguments(line) if os.name == "nt" else shlex.split(line)


def join_command(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


if sys.platform == "win32":
    from typemerge._tools.bench.windows import run_counted
else:

    def run_counted(
        program: str, arguments: Sequence[str], log: IO[bytes], timeout: float | None
    ) -> tuple[int, int, int, int]:
        """Return the exit status, wall time, CPU time, and the peak resident size of the largest process."""
        script = os.path.join(os.path.dirname(__file__), "launcher.py")
        words = [sys.executable, "-I", "-S", script, program, *arguments]
        with subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, process_group=0
        ) as launcher:
            try:
                figures = launcher.communicate(timeout=timeout)[0]
            except BaseException:
                _stop_group(launcher)
                raise
        if launcher.returncode:
            raise OSError("the process that measures it was stopped")
        status, wall_ns, cpu_ns, peak_bytes = map(int, figures.split())
        return status, wall_ns, cpu_ns, peak_bytes

    def _stop_group(launcher: subprocess.Popen[bytes]) -> None:
        """The launcher outlasts SIGTERM, and ends when the command has."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(launcher.pid, signal.SIGTERM)
            try:
                launcher.wait(_PATIENCE)
            except subprocess.TimeoutExpired:
                os.killpg(launcher.pid, signal.SIGKILL)
