"""The scheduler's promises: ordered steps keep their order, and the earliest failure is the one reported."""

import gc
import random
import sys
import threading
import time

import pytest

from typemerge._base import pipeline
from typemerge._base.pipeline import run_tasks


@pytest.mark.parametrize("jobs", [1, 2, 7])
def test_ordered_steps_run_in_input_order(jobs):
    first, second, log = [], [], []

    def task(number):
        time.sleep(random.Random(number).random() / 1000)
        if number % 5 == 0:
            return
        yield
        first.append(number)
        yield
        time.sleep(random.Random(-number).random() / 1000)
        yield
        second.append(number)

    run_tasks(task, 100, jobs, log)
    assert first == second == [number for number in range(100) if number % 5]
    assert len(log) == 80 * 4 + 20


def test_free_steps_run_side_by_side():
    both = threading.Barrier(2, timeout=30)
    arrivals = []

    def task(number):
        arrivals.append(both.wait())
        yield

    run_tasks(task, 2, 2, [])
    assert sorted(arrivals) == [0, 1]


def test_a_taken_core_is_left_alone_to_the_end(monkeypatch):
    monkeypatch.setattr(pipeline, "core_count", lambda: 3)
    both, log = threading.Barrier(2, timeout=30), []

    def task(number):
        both.wait()
        time.sleep(0.001)
        yield

    run_tasks(task, 40, 4, log, is_core_taken=lambda: True)
    assert {worker for *_, worker in log} == {0, 1}


def test_a_core_that_falls_free_is_used(monkeypatch):
    monkeypatch.setattr(pipeline, "core_count", lambda: 2)
    freed, both, log = threading.Event(), threading.Barrier(2, timeout=30), []

    def task(number):
        if number >= 10:
            freed.set()
            both.wait()
        time.sleep(0.001)
        yield

    run_tasks(task, 12, 2, log, is_core_taken=lambda: not freed.is_set())
    assert {worker for number, *_, worker in log if number < 10} == {0}
    assert {worker for number, *_, worker in log if number >= 10} == {0, 1}


def test_the_earliest_failure_wins_even_if_it_comes_last():
    later_failed = threading.Event()

    def task(number):
        if number == 2:
            later_failed.set()
            raise ValueError(number)
        later_failed.wait(30)
        yield
        if number == 1:
            raise ValueError(number)

    with pytest.raises(ValueError, match=r"^1$"):
        run_tasks(task, 50, 3, [])


@pytest.mark.parametrize("calls", range(60, 90))
def test_an_interrupt_at_the_start_of_any_function_ends_all_threads(calls):
    """That is where Python looks for signals."""
    caught = []

    def interrupt(frame, event, argument):
        nonlocal calls
        if (calls := calls - 1) == 0:
            raise KeyboardInterrupt

    def task(number):
        time.sleep(0.0001)
        yield

    def caller():
        gc.disable()  # A collection runs the finalizers of other tests' objects, and Python drops what those raise.
        sys.settrace(interrupt)
        try:
            run_tasks(task, 10**9, 3, [])  # So many that the other threads cannot finish them first.
        except KeyboardInterrupt:
            caught.append(True)
        finally:
            gc.enable()

    thread = threading.Thread(target=caller, daemon=True)
    thread.start()
    thread.join(30)
    assert caught
