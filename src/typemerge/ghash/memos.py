"""Gives the threads that hash a memo each; see `_memo`."""

from __future__ import annotations

from threading import get_ident

from typemerge.ghash._memo import DigestMemo
from typemerge.ghash.hashers import Hasher

# Bounds their memory. The more threads there are, the more they wait for numbering and not for hashing.
_MOST_MEMOS = 4


class Memos:
    def __init__(self) -> None:
        self._memos: dict[tuple[int, Hasher, bool], DigestMemo] = {}

    def own(self, hasher: Hasher, fold_shapes: bool) -> DigestMemo | None:
        """The calling thread's, unless there are too many."""
        key = get_ident(), hasher, fold_shapes
        if key not in self._memos and len(self._memos) < _MOST_MEMOS:
            self._memos[key] = DigestMemo()
        return self._memos.get(key)

    def clear(self) -> None:
        self._memos.clear()
