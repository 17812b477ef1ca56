"""Runs one task per input on several threads, with chosen steps in input order.

A task is a generator. Its `yield`s cut it into steps, which are by turns free and ordered:

    def task(obj):
        digests = hash(obj)    # free: runs beside any other step
        yield
        number(digests)         # ordered: runs after this step of every earlier task, and before that of any later
        yield
        copy(obj)              # free

Whatever decides the output belongs in an ordered step; then the output cannot depend on the number of threads.
A worker never waits for its turn. It puts the task aside and takes the oldest one that can go on.
"""

import os
import threading
from collections.abc import Callable, Generator, Sequence
from queue import SimpleQueue
from time import perf_counter_ns, sleep
from typing import TypeAlias

from typemerge._base.errors import UsageError
from typemerge._base.spans import StepTime

Task: TypeAlias = Generator[None, None, None]

# Each task under way may hold a few descriptors, and `ulimit -n 256` must be enough.
_MOST_UNDER_WAY = 64
_POLL_SECONDS = 0.005


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def worker_count(jobs: int | None) -> int:
    if jobs is None:
        return core_count()
    if jobs < 1:
        raise UsageError(f"the number of jobs must be at least 1, not {jobs}")
    return jobs


def run_tasks(
    start: Callable[[int], Task],
    count: int,
    jobs: int,
    log: list[StepTime],
    ahead: int = 0,
    is_core_taken: Callable[[], bool] = lambda: False,
) -> None:
    """Run `start(0)` to `start(count - 1)`. If several fail, the earliest one's exception is raised.

    Four tasks for each worker may be under way at once, or `ahead` if that is more. While `is_core_taken`, the workers
    leave one core to another process.
    """
    workers = min(jobs, count, _MOST_UNDER_WAY)
    if workers > 1:
        _Scheduler(start, count, workers, min(max(4 * workers, ahead), _MOST_UNDER_WAY), log, is_core_taken).run()
        return
    for number in range(count):
        step, began = 0, perf_counter_ns()
        try:
            for _ in start(number):
                ended = perf_counter_ns()
                log.append((number, step, began, ended, 0))
                step, began = step + 1, ended
        finally:
            log.append((number, step, began, perf_counter_ns(), 0))


class _Progress:
    """A task that is under way, and the step that it takes next."""

    __slots__ = ("number", "running", "step", "task")

    def __init__(self, number: int, task: Task) -> None:
        self.number = number
        self.task = task
        self.step = 0
        self.running = False


class _Scheduler:
    """Hands steps to the workers, of which the calling thread is the first.

    Ctrl-C can strike that thread inside any Python code. `threading.Condition` is such code, and would then keep its
    lock for ever, so only a plain lock and a `SimpleQueue` are used. Starting a thread still takes a `Condition`, so
    the workers are daemons: one that is stuck there does not keep the process alive.
    """

    def __init__(
        self,
        start: Callable[[int], Task],
        count: int,
        workers: int,
        window: int,
        log: list[StepTime],
        is_core_taken: Callable[[], bool],
    ) -> None:
        self._start = start
        self._end = count  # Lowered by a failure: no task from here on takes another step.
        self._workers = workers
        self._window = window
        self._log = log
        self._is_core_taken = is_core_taken
        self._next = 0
        self._under_way: list[_Progress] = []
        self._lock = threading.Lock()
        self._idle = 0  # The workers that wait for a call.
        self._calls: SimpleQueue[None] = SimpleQueue()
        self._failure: BaseException | None = None

    def run(self) -> None:
        threads: list[threading.Thread] = []
        try:
            self._start_threads(threads)
            self._work(0)
        finally:
            self._stop()
            for thread in threads:
                if thread.is_alive():  # One that has yet to start finds nothing to do.
                    thread.join()
            for progress in self._under_way:
                progress.task.close()
        if self._failure is not None:
            raise self._failure

    def _start_threads(self, threads: list[threading.Thread]) -> None:
        """If the system refuses a thread, memory is probably short, so most of those that did start end again."""
        with self._lock:  # None begins to work before their number is settled.
            for worker in range(1, self._workers):
                threads.append(threading.Thread(target=self._work, args=(worker,), daemon=True))
                try:
                    threads[-1].start()
                except (RuntimeError, MemoryError):
                    threads.pop()
                    self._workers = max(worker // 4, 1)
                    break
        for thread in threads[self._workers - 1 :]:
            thread.join()

    def _work(self, worker: int) -> None:
        try:
            # The last workers start only when the other process has ended, or never if the tasks end first.
            is_spare = worker >= max(core_count() - 1, 1)
            while is_spare and worker < self._workers and self._end and self._is_core_taken():
                sleep(_POLL_SECONDS)
            while progress := self._take(worker):
                self._step(progress, worker)
        except BaseException as error:  # From `start`, or one that stops all tasks at once, such as SystemExit.
            self._stop(error)

    def _stop(self, failure: BaseException | None = None) -> None:
        with self._lock:
            self._end, self._failure = 0, failure or self._failure
            for _ in range(self._workers):
                self._calls.put(None)

    def _step(self, progress: _Progress, worker: int) -> None:
        began, failure = perf_counter_ns(), None
        try:
            finished = next(progress.task, True)
        except Exception as error:
            finished, failure = True, error
        finally:
            self._log.append((progress.number, progress.step, began, perf_counter_ns(), worker))
        with self._lock:
            if failure is not None and progress.number < self._end:
                self._end, self._failure = progress.number, failure
            if finished:
                self._under_way.remove(progress)
            progress.step += 1
            progress.running = False

    def _take(self, worker: int) -> _Progress | None:
        """A worker that finds a step, or finds that all is done, calls one idle worker to look too."""
        while True:
            with self._lock:
                if worker >= self._workers:
                    return None
                wanted = self._under_way
                if wanted and wanted[-1].number >= self._end:
                    wanted = [progress for progress in wanted if progress.number < self._end]
                chosen = _oldest_ready(wanted) or self._begin_next()
                if chosen or not wanted:
                    if self._idle:
                        self._idle -= 1
                        self._calls.put(None)
                    if chosen:
                        chosen.running = True
                    return chosen
                self._idle += 1
            self._calls.get()

    def _begin_next(self) -> _Progress | None:
        if self._next >= self._end or len(self._under_way) >= self._window:
            return None
        self._under_way.append(_Progress(self._next, self._start(self._next)))
        self._next += 1
        return self._under_way[-1]


def _oldest_ready(under_way: Sequence[_Progress]) -> _Progress | None:
    """Ordered steps go first, because everything behind them waits."""
    free = None
    slowest = None  # The lowest step that an earlier task has yet to finish.
    for progress in under_way:
        if not progress.running:
            if progress.step % 2 == 0:
                free = free or progress
            elif slowest is None or slowest > progress.step:
                return progress
        slowest = progress.step if slowest is None else min(slowest, progress.step)
    return free
