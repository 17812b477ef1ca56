"""What one run of a job carries through its passes: threads, timing, warnings and progress."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from operator import attrgetter
from typing import Any, NamedTuple, Protocol, TypeVar

from typemerge._base.errors import InputError, TypemergeError
from typemerge._base.files import InputFile, StrPath, open_input
from typemerge._base.outputs import Outputs, refuse_overwriting, write_file
from typemerge._base.pipeline import Task, core_count, run_tasks, worker_count
from typemerge._base.spans import TRACE_OPENING, Timeline, chrome_trace
from typemerge._base.text import json_text, printable

# With less work per input than this, threads spend longer passing the GIL around than they save.
_LEAST_BYTES_FOR_THREADS = 32 * 1024
# Enough input under way to keep the others busy through a long ordered step, such as one that grows a table.
_BYTES_AHEAD = 48 << 20


class _Named(Protocol):
    @property
    def name(self) -> str: ...


_Item = TypeVar("_Item", bound=_Named)


class NamedTask(NamedTuple):
    """One of several different tasks that run side by side."""

    name: str
    task: Task

    @classmethod
    def of(cls, name: str, work: Callable[..., object], *arguments: object) -> "NamedTask":
        """One that has only a free step."""

        def task() -> Task:
            work(*arguments)
            yield from ()

        return cls(name, task())


class Session:
    """One run of a job. It times the passes, runs their tasks on threads, and keeps outputs apart from inputs."""

    def __init__(
        self,
        jobs: int | None = None,
        strict: bool = False,
        on_warning: Callable[[str], None] | None = None,
        on_progress: Callable[[str, int, int], None] | None = None,
    ) -> None:
        self.jobs = worker_count(jobs)
        self.is_core_taken: Callable[[], bool] = lambda: False  # By another process, which the job will wait for.
        self.timeline = Timeline()
        self.phase = self.timeline.phase
        self.outputs = Outputs()
        self.resources = ExitStack()  # Closed before the commit, as Windows cannot replace an open file.
        self.warnings: list[str] = []
        self.files_read: dict[str, None] = {}
        self._outputs: list[str] = []
        self._trace: str | None = None  # Until it is written.
        self._strict = strict
        self._on_warning = on_warning
        self._on_progress = on_progress

    @contextmanager
    def job(self, name: str, time_trace: StrPath | None = None) -> Iterator[None]:
        """The outermost phase. The trace is written whether or not the job succeeds."""
        if time_trace is not None:
            self._trace = os.fspath(time_trace)
            self._outputs.append(self._trace)
        try:
            with self.outputs, self.resources, self.phase(name):
                yield
        except BaseException:
            # A failure may come before all inputs are known, so only an earlier trace is safe to replace.
            with suppress(TypemergeError):
                refuse_overwriting(self._outputs, ())
                if self._trace is not None and _is_trace_or_absent(self._trace):
                    write_file(self._trace, chrome_trace(self.timeline.spans()))
            raise
        if self._trace is not None:
            write_file(self._trace, chrome_trace(self.timeline.spans()))

    def commit(self, last_step: Callable[[], None] | None = None) -> None:
        """Put all staged outputs in place, and with them the trace of the job so far."""
        self.resources.close()
        if self._trace is not None:
            self.timeline.stop()
            self.outputs.write(self._trace, chrome_trace(self.timeline.spans()))
        self.outputs.commit(last_step)
        self._trace = None

    def stage_json(self, path: StrPath | None, report: Callable[[], object]) -> None:
        if path is not None:
            self.outputs.write(os.fspath(path), json_text(report()).encode())

    def outcome(self) -> dict[str, Any]:
        """The fields that every `JobResult` has."""
        return {"files_read": tuple(self.files_read), "warnings": tuple(self.warnings)}

    def stage_depfile(self, path: StrPath | None, target: str) -> None:
        if path is not None:
            from typemerge._base.depfile import pack_depfile

            self.outputs.write(os.fspath(path), pack_depfile(os.fspath(path), target, self.files_read, self.warn))

    def will_write(self, *outputs: StrPath | None) -> None:
        """Note the files, and refuse to go on if two are the same or one is also an input."""
        self._outputs += [os.fspath(path) for path in outputs if path is not None]
        refuse_overwriting(self._outputs, self.files_read)

    def has_read(self, inputs: Iterable[str], opened: Iterable[InputFile] = ()) -> None:
        """Note the files, and refuse to go on if one of them is also an output."""
        new = dict.fromkeys(path for path in inputs if path not in self.files_read)
        refuse_overwriting(self._outputs, new, opened)
        self.files_read.update(new)

    def warn(self, message: str) -> None:
        """Call this from the job's thread or from an ordered step, so that warnings keep their order."""
        if self._strict:
            raise InputError(f"{message} (an error because of --strict)")
        self.warnings.append(printable(str(message)))
        if self._on_warning:
            self._on_warning(self.warnings[-1])

    def run(
        self,
        phase: str,
        items: Sequence[_Item],
        task: Callable[[_Item], Task],
        steps: Sequence[str],
        size: int,
        ahead: int = 0,
    ) -> None:
        """Run `task` on every item as a phase of its own; see `pipeline`. `size` is the bytes that they will read."""
        if not items:
            return

        def start(number: int) -> Task:
            if self._on_progress:
                self._on_progress(phase, number, len(items))
            return task(items[number])

        # One spare thread covers another's wait for the disk. More only queue for the GIL and evict each other's data.
        jobs = min(self.jobs, core_count() + 1) if size >= _LEAST_BYTES_FOR_THREADS * len(items) else 1
        with self.phase(phase):
            log = self.timeline.step_log([item.name for item in items], steps)
            ahead = ahead or _BYTES_AHEAD * len(items) // max(size, 1)
            run_tasks(start, len(items), jobs, log, ahead, self.is_core_taken)

    def each(self, phase: str, items: Sequence[_Item], work: Callable[[_Item], object], step: str, size: int) -> None:
        """As `run`, for work that has only a free step."""
        self.run(phase, items, lambda item: NamedTask.of(item.name, work, item).task, [step], size)

    def run_side_by_side(self, phase: str, tasks: Sequence[NamedTask], steps: Sequence[str], size: int) -> None:
        """Put the longest first. A task that waits for its ordered step does not keep the later ones from starting."""
        try:
            self.run(phase, tasks, attrgetter("task"), steps, size, ahead=len(tasks))
        finally:
            for named in tasks:  # After a failure, one that never began must not keep its files mapped.
                named.task.close()


def _is_trace_or_absent(path: str) -> bool:
    return not os.path.exists(path) or open_input(path)[1][: len(TRACE_OPENING)] in (b"", TRACE_OPENING.encode())
