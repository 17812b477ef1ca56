"""Lends memos to the threads that hash; see `_memo`."""

from __future__ import annotations

from collections.abc import Callable
from itertools import cycle
from threading import Lock
from typing import TypeVar

from typemerge._base.pipeline import worker_count
from typemerge.ghash._memo import DigestMemo
from typemerge.ghash.hashers import Hasher

# Bounds their memory. Hashing with a memo is so small a part of a link that this many serve any number of threads.
_MOST_MEMOS = 4

_Result = TypeVar("_Result")


class Memos:
    """A few memos for all threads. A thread that finds none free waits, which costs less than hashing without one.

    Each memo learns only from the inputs that it sees, so there are no more than can be at work at once.
    """

    def __init__(self) -> None:
        self._locks = [Lock() for _ in range(min(worker_count(None), _MOST_MEMOS))]
        self._queues = cycle(self._locks)
        self._memos: dict[tuple[Lock, Hasher, bool], DigestMemo] = {}

    def lend(self, hasher: Hasher, fold_shapes: bool, work: Callable[[DigestMemo], _Result]) -> _Result:
        """No context manager of our own, which Ctrl-C could leave open while other threads wait."""
        lock = next((lock for lock in self._locks if not lock.locked()), None) or next(self._queues)
        with lock:
            if (key := (lock, hasher, fold_shapes)) not in self._memos:
                self._memos[key] = DigestMemo()
            return work(self._memos[key])

    def clear(self) -> None:
        self._memos.clear()
