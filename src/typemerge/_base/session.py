"""What one run of a job carries through its passes: threads, timing, warnings and progress."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from typemerge._base.errors import InputError
from typemerge._base.pipeline import Task, run_tasks, worker_count
from typemerge._base.spans import Timeline
from typemerge._base.text import printable

# With less work per input than this, threads spend longer passing the GIL around than they save.
_LEAST_BYTES_FOR_THREADS = 32 * 1024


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
        self._strict = strict
        self._on_warning = on_warning
        self._on_progress = on_progress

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
            run_tasks(start, len(items), jobs, self.timeline.step_log([item.name for item in items], steps))
