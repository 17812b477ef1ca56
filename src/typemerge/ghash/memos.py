"""Lends each thread that hashes a memo of earlier records; see `_memo`."""

from __future__ import annotations

from typemerge.ghash._memo import DigestMemo
from typemerge.ghash.hashers import Hasher

# Each takes up to 8 times the bytes of the largest input. More threads than this wait for numbering, not for hashing.
_MOST_LENT = 8


class Memos:
    def __init__(self) -> None:
        self._idle: dict[tuple[Hasher, bool], list[DigestMemo]] = {}

    def take(self, hasher: Hasher, fold_shapes: bool) -> DigestMemo | None:
        if (hasher, fold_shapes) not in self._idle:
            self._idle.setdefault((hasher, fold_shapes), [DigestMemo() for _ in range(_MOST_LENT)])
        try:
            return self._idle[hasher, fold_shapes].pop()
        except IndexError:
            return None

    def give_back(self, hasher: Hasher, fold_shapes: bool, memo: DigestMemo) -> None:
        self._idle[hasher, fold_shapes].append(memo)

    def clear(self) -> None:
        self._idle.clear()
