"""Lends memos to the threads that hash; see `_memo`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Semaphore

from typemerge._base.pipeline import worker_count
from typemerge.ghash._memo import DigestMemo
from typemerge.ghash.hashers import Hasher

# Bounds their memory. Hashing with a memo is so small a part of a link that this many serve any number of threads.
_MOST_MEMOS = 4


class Memos:
    """A few memos for all threads. A thread that finds none free waits, which costs less than hashing without one.

    Each memo learns only from the inputs that it sees, so there are no more than can be at work at once.
    """

    def __init__(self) -> None:
        self._turns = Semaphore(min(worker_count(None), _MOST_MEMOS))
        self._free: dict[tuple[Hasher, bool], list[DigestMemo]] = {}

    @contextmanager
    def borrow(self, hasher: Hasher, fold_shapes: bool) -> Iterator[DigestMemo]:
        with self._turns:
            free = self._free.setdefault((hasher, fold_shapes), [])
            try:
                memo = free.pop()
            except IndexError:
                memo = DigestMemo()
            try:
                yield memo
            finally:
                free.append(memo)

    def clear(self) -> None:
        self._free.clear()
