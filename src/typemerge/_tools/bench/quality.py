"""How well a hasher's digests tell distinct records apart, beside what random numbers would do."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from typemerge._base.files import Buffer
from typemerge.ghash.hashers import KEY_WIDTH

KEY_BITS = 8 * KEY_WIDTH
_MOST_LOAD = 0.7  # Keys for each slot, as in a usual table with open addressing.

Keys: TypeAlias = NDArray[np.uint64]


class Collisions(NamedTuple):
    bits: int
    found: int  # Distinct records that would be taken for an earlier one.
    expected: float


def table_keys(digests: Buffer, width: int) -> Keys:
    """As the table takes them: the first eight bytes, little-endian, and zeros where there are fewer."""
    rows = np.frombuffer(digests, np.uint8).reshape(-1, width)[:, :KEY_WIDTH]
    padded = np.zeros((len(rows), KEY_WIDTH), np.uint8)
    padded[:, : rows.shape[1]] = rows
    return padded.view("<u8").ravel()


def count_collisions(streams: Sequence[Keys], bits: int) -> Collisions:
    """Among the low `bits` of the keys. The table keeps the streams apart, so each is counted by itself."""
    found = 0
    for keys in streams:
        cut = np.sort(keys & np.uint64((1 << bits) - 1))
        found += int(np.count_nonzero(cut[1:] == cut[:-1]))
    return Collisions(bits, found, sum(_expected(len(keys), 1 << bits) for keys in streams))


def _expected(draws: int, values: int) -> float:
    """The draws less the distinct values expected among them."""
    if draws < values / 1e6:  # The exact form would lose all its digits.
        return draws * (draws - 1) / (2 * values) if draws else 0.0
    return draws + values * math.expm1(draws * math.log1p(-1 / values))


def unevenness(streams: Sequence[Keys], width: int) -> float:
    """Chi-squared per degree of freedom over the slots of a table that holds the keys: about 1 if they are random.

    The slot is taken from the low bits and from the high bits, and the worse counts.
    """
    keys = np.concatenate(streams)
    bits = max(math.ceil(math.log2(len(keys) / _MOST_LOAD)), 1)
    high = keys >> np.uint64(max(8 * min(width, KEY_WIDTH) - bits, 0))
    low = keys & np.uint64((1 << bits) - 1)
    fills = (np.bincount(slots.astype(np.intp), minlength=1 << bits) for slots in (low, high))
    return max(float(fill.var(ddof=1) / fill.mean()) for fill in fills)
