"""What one run of a job carries through its passes: threads, timing, warnings and progress."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Protocol, TypeVar

from typemerge._base.errors import InputError, TypemergeError
from typemerge._base.files import StrPath, open_input, refuse_overwriting, write_file
from typemerge._base.pipeline import Task, run_tasks, worker_count
from typemerge._base.spans import Timeline
from typemerge._base.text import printable
from typemerge._base.trace import OPENING, chrome_trace

# With less work per input than this, threads spend longer passing the GIL around than they save.
_LEAST_BYTES_FOR_THREADS = 32 * 1024
# Enough input under way to keep the others busy through a long ordered step, such as one that grows a table.
_BYTES_AHEAD = 48 << 20


class _Named(Protocol):
    @property
    def name(self) -> str: ...


_Item = TypeVar("_Item", bound=_Named)


class Session:
    def __init__(
        self,
        jobs: int | None = None,
        strict: bool = False,
        on_warning: Callable[[str], None] | None = None,
        on_progress: Callable[[str, int, int], None] | None = None,
    ) -> None:
        self.jobs = worker_count(jobs)
        self.timeline = Timeline()
        self.phase = self.timeline.phase
        self.warnings: list[str] = []
        self.files_read: dict[str, None] = {}
        self._outputs: list[str] = []
        self._strict = strict
        self._on_warning = on_warning
        self._on_progress = on_progress

    @contextmanager
    def job(self, name: str, time_trace: StrPath | None = None) -> Iterator[None]:
        """The outermost phase. The trace is written at its end, whether or not the job succeeded."""
        trace = [] if time_trace is None else [os.fspath(time_trace)]
        self._outputs += trace
        try:
            with self.phase(name):
                yield
        except BaseException:
            # A failure may come before all inputs are known, so only an earlier trace is safe to replace.
            with suppress(TypemergeError):
                refuse_overwriting(self._outputs, ())
                self._write_trace([path for path in trace if _is_trace_or_absent(path)])
            raise
        self._write_trace(trace)

    def will_write(self, *outputs: str) -> None:
        self._outputs += outputs
        refuse_overwriting(self._outputs, self.files_read)

    def has_read(self, inputs: Iterable[str]) -> None:
        """Note the files, and refuse to go on if one of them is also an output."""
        new = dict.fromkeys(path for path in inputs if path not in self.files_read)
        refuse_overwriting(self._outputs, new)
        self.files_read.update(new)

    def _write_trace(self, paths: Iterable[str]) -> None:
        for path in paths:
            write_file(path, chrome_trace(self.timeline.spans()))

    def warn(self, message: str) -> None:
        """Call this from the job's thread or from an ordered step, so that warnings keep their order."""
        if self._strict:
            raise InputError(f"{message} (an error because of --strict)")
        self.warnings.append(printable(message))
        if self._on_warning:
            self._on_warning(self.warnings[-1])

    def run(
        self, phase: str, items: Sequence[_Item], task: Callable[[_Item], Task], steps: Sequence[str], size: int
    ) -> None:
        """Run `task` on every item as a phase of its own; see `pipeline`. `size` is the bytes that they will read."""
        if not items:
            return

        def start(number: int) -> Task:
            if self._on_progress:
                self._on_progress(phase, number, len(items))
            return task(items[number])

        jobs = self.jobs if size >= _LEAST_BYTES_FOR_THREADS * len(items) else 1
        with self.phase(phase):
            log = self.timeline.step_log([item.name for item in items], steps)
            run_tasks(start, len(items), jobs, log, ahead=_BYTES_AHEAD * len(items) // max(size, 1))


def _is_trace_or_absent(path: str) -> bool:
    return not os.path.exists(path) or open_input(path)[1][: len(OPENING)] in (b"", OPENING.encode())
