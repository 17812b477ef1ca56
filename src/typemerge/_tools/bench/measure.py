"""Runs commands as fresh processes, in alternation. It takes the totals that the operating system counted, and the
phases of a command that is one of ours, of this version or another.
"""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO

from typemerge._base.errors import InputError, TypemergeError, describe
from typemerge._base.text import base_name, decode
from typemerge._response import split_arguments
from typemerge._tools.bench.series import Run, Series, parent_of

# -P keeps a module in the working folder from standing in for one of ours.
TYPEMERGE = (sys.executable, "-P", "-m", "typemerge")

_MOST_OUTPUT = 64 * 1024
_PATIENCE = 5  # Seconds that a command gets to clean up when it is stopped.
# What `typemerge-link /time` prints. The time of a phase ends under "wall ms", and that of a step further right.
_TABLE = re.compile(r"^(phase +wall ms) +thread ms\r?\n((?:.* [\d,]+\.\d\r?\n)+)", re.M)
_ROW = re.compile(r"( *)(\S.*?) +([\d,]+\.\d)")
_LLDS_TABLE = re.compile(r"^(.*: +\d+ ms \( *[\d.]+%\)|-{50})\r?\n", re.M)


class CommandFailed(TypemergeError):
    def __init__(self, command: "Command", status: int) -> None:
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
        self.is_drop_in = is_drop_in(words)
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
            words = asking_for_phases(self._words, report)
            try:
                status, wall_ns, cpu_ns, peak_bytes = run_counted(self._program, words, log, self._timeout)
            except subprocess.TimeoutExpired:
                raise TypemergeError(f"{self.name}: stopped after {self._timeout:g} seconds") from None
            except OSError as error:
                raise TypemergeError(f"{self.name}: cannot be run: {describe(error)}") from error
            log.seek(max(log.seek(0, os.SEEK_END) - _MOST_OUTPUT, 0))
            printed = decode(log.read())
            self.output = without_time_tables(printed) if self.is_drop_in else printed
            if status not in self._statuses:
                raise CommandFailed(self, status)
            run = Run(wall_ns, cpu_ns, peak_bytes, printed_phases(printed) if self.is_drop_in else {})
            self.series.runs.append(with_reported_phases(run._replace(warmup=warmup), report))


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


def _names(word: str, program: str) -> bool:
    """Not so in `-fuse-ld=bin/typemerge-link`, which is a compiler's option."""
    return not word.startswith("-") and "=" not in word and base_name(word).lower() in (program, f"{program}.exe")


def is_drop_in(words: Sequence[str]) -> bool:
    return any(_names(word, "typemerge-link") for word in words)


def asking_for_phases(words: Sequence[str], report: str) -> list[str]:
    """`typemerge link` is to write them to `report`, and `typemerge-link` to print them."""
    for at, word in enumerate(words[1:], 1):
        if word == "link" and _names(words[at - 1], "typemerge"):
            return [*words[: at + 1], f"--json={report}", *words[at + 1 :]]
    return [*words, "/time"] if is_drop_in(words) else list(words)


def with_reported_phases(run: Run, report: str) -> Run:
    phases: Counter[str] = Counter()
    steps: Counter[str] = Counter()
    # A command that wrote no report, or one of another version, is still timed as a whole.
    with suppress(OSError, ValueError, LookupError, TypeError), open(report, "rb") as file:
        link = json.load(file)
        for row in link["phases"]:
            if row["wall_ns"] is None:
                steps[row["name"]] += int(row["thread_ns"])
            else:
                phases[row["name"]] += int(row["wall_ns"])
        return run._replace(phases=dict(phases), steps=dict(steps), threads=int(link["jobs"]))
    return run


def printed_phases(output: str) -> dict[str, int]:
    """Steps are left out, since the table does not say on how many threads they ran."""
    phases: Counter[str] = Counter()
    path: list[str] = []
    if table := _TABLE.search(output):
        for line in table[2].splitlines():
            if len(line) == len(table[1]) and (row := _ROW.fullmatch(line)):
                path[len(row[1]) // 2 :] = [row[2]]
                phases["/".join(path)] += round(float(row[3].replace(",", "")) * 1e6)
    # The times are rounded, which can make a phase's parts add up to more than it, as in a run that is rejected.
    for name in reversed(phases):
        phases[name] = max(phases[name], sum(ns for part, ns in phases.items() if parent_of(part) == name))
    return dict(phases)


def without_time_tables(output: str) -> str:
    return _LLDS_TABLE.sub("", _TABLE.sub("", output))
